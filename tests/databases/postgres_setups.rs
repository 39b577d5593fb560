//! PostgreSQL sources with policies, inheritance and time limits.

use serde_json::json;

use super::stored;
use crate::support::{Postgres, Sandbox, counts};

const ITEMS: &str = "create table item (id int primary key); insert into item values (1), (2), (3);
    alter table item enable row level security, force row level security";

#[test]
fn rows_that_a_policy_hides_are_refused_unless_asked_for() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    source.execute(&format!(
        "{ITEMS}; create policy few on item using (id < 3); create view shown as select * from item;
         create function items() returns setof item language plpgsql as 'begin return query table item; end'"
    ));
    sandbox.write("all.csv", "id\n1\n2\n3\n");
    for rows in ["item", "shown", "select * from item", "select * from items()"] {
        let diff = |settings: &str| {
            let location = format!("{}{settings}#{rows}", source.url);
            sandbox.run(&["diff", "all.csv", &location, "-k", "id", "--json"])
        };
        diff("").refused(&["item", "row-level security", "BYPASSRLS", "options=-crow_security=on"]);
        assert_eq!(counts(&diff("?options=-crow_security=on").json()), [0, 0, 1]);
    }
}

#[test]
fn a_policy_that_shows_the_role_every_row_stops_nothing() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    source.execute(&format!(
        "{ITEMS}; create policy few on item using (id < 3);
         create policy reader on item for select to loader using (true)"
    ));
    let sync = || sandbox.run(&["sync", &source.url, "warehouse", "--json"]);
    assert_eq!(counts(&sync().json()["tables"]["item"]), [3, 0, 0]);
    source.execute("create policy fewer on item as restrictive using (id > 1)");
    sync().refused(&["item", "row-level security"]);
}

#[test]
fn inherited_rows_are_read_once_and_partitions_with_their_table() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    source.execute(
        "create table item (id int primary key); insert into item values (1), (2);
         create table archive (primary key (id)) inherits (item); insert into archive values (1);
         create table sale (id int primary key) partition by list (id);
         create table other partition of sale default; insert into sale values (5)",
    );
    let report = sandbox.json(&["sync", &source.url, "warehouse"]);
    let inserted = ["item", "archive", "sale"].map(|table| counts(&report["tables"][table])[0]);
    assert_eq!(inserted, [2, 1, 1]);
}

#[test]
fn a_roles_time_limit_is_lifted() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    let name = source.url.rsplit('/').next().unwrap();
    source.execute(&format!("alter role loader in database {name} set statement_timeout = '5s'"));
    let query = "select 1 as id, current_setting('statement_timeout') = '0' as lifted";
    let tables = format!("item: {{key: [id], query: \"{query}\"}}");
    let plan =
        format!("name: p\nsource: {}\nwarehouse: warehouse\ntables: {{{tables}}}", source.url);
    sandbox.write("plan.yaml", plan);
    sandbox.json(&["run", "plan.yaml"]);
    assert_eq!(stored(&sandbox, "select lifted from item"), json!({"lifted": true}));
}
