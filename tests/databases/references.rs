//! A foreign key stops a load only if the source holds its rows to exactly the parent's values.

use super::sqlite;
use crate::support::{MariaDb, Postgres, Sandbox, counts};

/// Syncs to PostgreSQL, where `shop` must arrive whole. Gives the tables that got a foreign key.
#[track_caller]
fn with_foreign_keys(sandbox: &Sandbox, source: &str) -> Vec<String> {
    let warehouse = Postgres::shared().database();
    assert_eq!(
        counts(&sandbox.json(&["sync", source, &warehouse.url])["tables"]["shop"]),
        [1, 0, 0]
    );
    warehouse.rows("select conrelid::regclass from pg_constraint where contype = 'f'")
}

const EXACT: &str = "create table land (id bigint primary key); insert into land values (1);
    create table town (id int primary key, land bigint, foreign key (land) references land (id));
    insert into town values (1, 1)";

#[test]
fn postgres_foreign_keys_that_are_loose_stop_nothing() {
    let refer = "alter table shop add foreign key (city) references city";
    let insert = |value: &str| format!("insert into shop values (7, '{value}')");
    let disable = "alter table part disable trigger all";
    for (parent, child, rest) in [
        ("text", "text)", format!("{}; {refer} not valid", insert("de"))),
        (
            "text",
            "text)",
            format!("{refer}; alter table shop disable trigger all; {}", insert("de")),
        ),
        (
            "text",
            "text) partition by list (id); create table part partition of shop default",
            format!("{refer}; {disable}; {}", insert("de")),
        ),
        ("citext", "citext)", format!("{refer}; {}", insert("US"))),
        ("text collate nocase", "text collate nocase)", format!("{refer}; {}", insert("US"))),
        ("char(2)", "char(4))", format!("{refer}; {}", insert("us"))),
        ("char(2)", "text)", format!("{refer}; {}", insert("us "))),
    ] {
        let source = Postgres::shared().database();
        source.as_admin().execute(&format!(
            "create extension citext;
             create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
             create table city (code {parent} primary key); insert into city values ('us');
             create table shop (id int primary key, city {child}; {rest}; {EXACT};
             grant select on all tables in schema public to loader"
        ));
        assert_eq!(with_foreign_keys(&Sandbox::new(), &source.url), ["town"], "{parent}, {rest}");
    }
}

#[test]
fn postgres_foreign_keys_that_are_exact_are_checked() {
    let source = Postgres::shared().database();
    source.execute(
        "create domain code as varchar(5);
         create table city (a text, b char(2), c numeric, d date, primary key (a, b, c, d));
         create table shop (id int primary key, a code, b char(2), c int, d date,
            foreign key (a, b, c, d) references city)",
    );
    let orphan = "insert into shop values (7, 'x', 'us', 1, '2020-01-01')";
    source.as_admin().execute(&format!("set session_replication_role = replica; {orphan}"));
    Sandbox::new().run(&["sync", &source.url, "warehouse"]).refused(&["shop", "city", "us"]);
}

#[test]
fn mysql_foreign_keys_match_by_collation() {
    let source = MariaDb::start();
    for (collation, value) in [("utf8mb4_general_ci", "US"), ("utf8mb4_bin", "us ")] {
        source.execute(&format!(
            "drop table if exists shop, town; drop table if exists city, land; {EXACT};
             create table city (code varchar(5) primary key) collate {collation}; insert into city values ('us');
             create table shop (id int primary key, city varchar(5), foreign key (city) references city (code))
                collate {collation}; insert into shop values (7, '{value}')"
        ));
        assert_eq!(with_foreign_keys(&Sandbox::new(), &source.url), ["town"]);
    }
}

#[test]
fn sqlite_foreign_keys_only_order_the_tables() {
    let sandbox = Sandbox::new();
    sqlite::execute(
        &sandbox,
        "create table city (id integer primary key);
         create table shop (id integer primary key, city int references city); insert into shop values (7, 99)",
    );
    assert!(with_foreign_keys(&sandbox, "shop.db").is_empty());
}
