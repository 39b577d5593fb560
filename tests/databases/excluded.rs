//! A database is not asked for excluded columns. Here, asking for one would fail.

use serde_json::json;

use super::{sqlite, stored};
use crate::support::{MariaDb, Postgres, Sandbox};

const ITEM: &str = "create table item (id int primary key, name text, secret int);
    insert into item values (1, 'nut', 7)";

/// `table` has the columns of `item`, and reading its `secret` fails with these `words`.
fn assert_not_asked(sandbox: &Sandbox, source: &str, table: &str, words: &str) {
    let run = |setting: &str| {
        let tables = format!("{table}: {{key: [id], {setting}}}");
        let plan = format!("name: p\nsource: {source}\nwarehouse: warehouse\ntables: {{{tables}}}");
        sandbox.write("plan.yaml", plan);
        sandbox.run(&["run", "plan.yaml"])
    };
    run("").refused(&[words]);
    for setting in ["exclude: [Secret]", "columns: [id, name]"] {
        run(setting).success();
        let row = stored(sandbox, &format!("select * from {table}"));
        assert_eq!(row, json!({"id": 1, "name": "nut"}), "{setting}");
    }
}

#[test]
fn a_postgres_role_needs_no_right_to_excluded_columns() {
    let source = Postgres::shared().database();
    source.as_admin().execute(&format!("{ITEM}; grant select (id, name) on item to loader"));
    assert_not_asked(&Sandbox::new(), &source.url, "item", "permission denied");
}

#[test]
fn mysql_is_not_asked_for_excluded_columns() {
    let source = MariaDb::start();
    source.execute(&format!(
        "{ITEM}; create view shown as select id, name, secret + 9223372036854775807 secret from item"
    ));
    assert_not_asked(&Sandbox::new(), &source.url, "shown", "out of range");
}

#[test]
fn sqlite_is_not_asked_for_excluded_columns() {
    let sandbox = Sandbox::new();
    let view =
        "create view shown as select id, name, abs(-9223372036854775807 - id) secret from item";
    sqlite::execute(&sandbox, &format!("{ITEM}; {view}"));
    assert_not_asked(&sandbox, "shop.db", "shown", "overflow");
}
