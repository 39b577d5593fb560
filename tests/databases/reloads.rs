//! A table that is emptied and filled again while it is read never looks empty.

use std::process::Stdio;

use crate::support::{Database, MariaDb, Postgres, Sandbox, counts};

const PRICES: &str = "create table price (id int, p int);
    create table parted (id int, p int) partition by list (id); create table part partition of parted default;
    create table spare (id int, p int); insert into price values (1, 7); insert into parted values (1, 7);
    create view inner_view as table price; create view outer_view as table inner_view;
    create materialized view kept as table price;
    create function prices() returns setof price language plpgsql as 'begin return query table price; end'";

/// Waits until some session is waiting for a lock.
const UNTIL_READ: &str = "do $$ begin for tries in 1..6000 loop
    exit when exists (select from pg_locks where pg_backend_pid() = any(pg_blocking_pids(pid)));
    perform pg_sleep(0.01); end loop; end $$";

/// Reads `rows` while `owner` is in the middle of a `reload`, and expects the reloaded row.
fn assert_read_after(
    sandbox: &Sandbox,
    source: &Database,
    owner: &Database,
    rows: &str,
    reload: &str,
) {
    let started = "select pg_advisory_xact_lock(1)";
    let mut writer = owner.psql(&format!("{reload}; {started}; {UNTIL_READ}"));
    let mut writer = writer.stdout(Stdio::null()).spawn().unwrap();
    while source.rows("select pg_try_advisory_xact_lock(1)") == ["t"] {
        assert!(writer.try_wait().unwrap().is_none(), "{reload}");
    }
    sandbox.write("new.csv", "id,p\n1,8\n");
    let report = sandbox.json(&["diff", "new.csv", &format!("{}#{rows}", source.url), "-k", "id"]);
    assert_eq!(counts(&report), [0, 0, 0], "{rows}: {reload}");
    assert!(writer.wait().unwrap().success());
}

#[test]
fn a_postgres_view_or_query_waits_for_a_reload() {
    let refill = |table: &str| format!("truncate {table}; insert into {table} values (1, 8)");
    let swap = "insert into spare values (1, 8); alter table price rename to old; alter table spare rename to price";
    let exchange = "insert into spare values (1, 8); alter table parted detach partition part;
        alter table parted attach partition spare default";
    for (rows, reload) in [
        ("outer_view", refill("price")),
        ("select * from outer_view", refill("price")),
        ("select * from prices()", refill("price")),
        ("select * from parted", refill("part")),
        ("select * from parted", exchange.to_owned()),
        ("select * from parted", "alter table parted alter p type bigint using 8".to_owned()),
        ("select * from price", swap.to_owned()),
        (
            "select * from price",
            "drop table price cascade; create table price as select 1 id, 8 p".to_owned(),
        ),
        ("kept", "update price set p = 8; refresh materialized view kept".to_owned()),
    ] {
        let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
        source.execute(PRICES);
        assert_read_after(&sandbox, &source, &source, rows, &reload);
    }
}

#[test]
fn a_postgres_table_that_cannot_be_locked_is_read_again() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    source.as_admin().execute(&format!("{PRICES}; grant select (id, p) on price to loader"));
    let reload = "truncate price; insert into price values (1, 8)";
    assert_read_after(&sandbox, &source, &source.as_admin(), "price", reload);
}

#[test]
fn a_mysql_table_is_not_swapped_for_one_that_the_snapshot_cannot_see() {
    let (sandbox, source) = (Sandbox::new(), MariaDb::start());
    source.execute(
        "create table item (id int primary key); insert into item values (1);
         create table price (id int primary key); insert into price values (1); create table spare like price",
    );
    let until = |condition: &str| {
        format!(
            "delimiter //\nfor tries in 1..6000 do if not ({condition}) then do sleep(0.01); end if; end for//
             delimiter ;\n"
        )
    };
    // The first table's row takes the snapshot, and then waits at the gate while the second is swapped.
    let is_waiting =
        until("exists (select 1 from information_schema.processlist where state = 'User lock')");
    let mut writer = source.spawn(&format!(
        "do get_lock('gate', 60);\n{is_waiting} insert into spare values (1);
         set lock_wait_timeout = 1; rename table price to old, spare to price"
    ));
    source.execute(&until("is_used_lock('gate') is not null"));
    let tables = "item: {key: [id], query: \"select id, get_lock('gate', 60 * id) as passed from item\"}, price: {}";
    let plan =
        format!("name: p\nsource: {}\nwarehouse: warehouse\ntables: {{{tables}}}", source.url);
    sandbox.write("plan.yaml", plan);
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["price"]), [1, 0, 0]);
    writer.wait().unwrap();
}
