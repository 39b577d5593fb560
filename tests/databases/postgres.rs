//! PostgreSQL as a source.

use std::process::Stdio;

use serde_json::json;

use super::stored;
use crate::support::{Postgres, Sandbox, counts};

const EVERY_TYPE: &str = "create type mood as enum ('calm'); create type pair as (a int, b text);
    create table item (id int primary key, b boolean, s smallint, l bigint, r real, d double precision,
        fixed numeric(38, 10), free numeric, wide numeric(60, 2), day date, clock time, naive timestamp,
        zoned timestamptz, bytes bytea, code char(4), note text, u uuid, doc jsonb, grid int[][], m mood,
        p pair, span interval, net inet, cash money, during int4range, bits varbit, local timetz)";
const ORDINARY: &str = r#"insert into item (id) values (0); insert into item values (1, true, -32768,
    9223372036854775807, 0.1, 1e-300, -9999999999999999999999999999.9999999999, 1.25, 1e50, '0001-01-01',
    '23:59:59.999999', '1969-12-31 23:59:59.999999', '9999-12-31 00:00+00', '\x00ff', 'ab', E'é\n"\\',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1.0]}', '{{1,NULL},{3,4}}', 'calm', '(1,"x y")',
    '1 year -2 days', '10.0.0.1/8', 12.34, '[1,5)', '101', '10:00+05:30')"#;
const EXTREME: &str = "insert into item (id, r, d, fixed, free, day, clock, naive, zoned) values
    (2, 'NaN', '-Infinity', 'NaN', 'Infinity', '0044-03-15 BC', '24:00', '294276-01-01', 'infinity')";

#[test]
fn every_type_arrives_without_loss() {
    let (sandbox, [source, copy]) =
        (Sandbox::new(), [(); 2].map(|()| Postgres::shared().database()));
    [&source, &copy].iter().for_each(|database| database.execute(EVERY_TYPE));
    let sync = |warehouse: &str| {
        counts(&sandbox.json(&["sync", &source.url, warehouse])["tables"]["item"])
    };
    for (rows, inserted) in [(ORDINARY, 2), (EXTREME, 1)] {
        source.execute(rows);
        assert_eq!(sync(&copy.url), [inserted, 0, 0]);
        assert_eq!(copy.rows("select * from item"), source.rows("select * from item"));
        assert_eq!(sync(&copy.url), [0, 0, 0]);
    }
    source.execute("delete from item where id = 2");
    assert_eq!(sync("warehouse"), [2, 0, 0]);
    let sql = "select arrow_typeof(fixed) fixed, arrow_typeof(day) day, free * 4 = 5 free, grid from item where id = 1";
    let expected = json!({"fixed": "Decimal128(38, 10)", "day": "Date32", "free": true, "grid": "{{1,NULL},{3,4}}"});
    assert_eq!(stored(&sandbox, sql), expected);
}

#[test]
fn diff_and_levels_take_tables_and_queries() {
    let (sandbox, database) = (Sandbox::new(), Postgres::shared().database());
    database.execute(
        "create schema stock; create table shelf (id int primary key, name text);
         create table stock.box (id int primary key, shelf int references shelf);
         insert into shelf values (1, 'top'), (2, 'low')",
    );
    sandbox.write("shelf.csv", "id,name\n1,top\n3,new\n");
    let at = |fragment: &str| format!("{}#{fragment}", database.url);
    assert_eq!(counts(&sandbox.json(&["diff", &at("shelf"), "shelf.csv"])), [1, 0, 1]);
    let query = at("select id, upper(name) as name from shelf where name <> '@#?' -- all\n;");
    assert_eq!(counts(&sandbox.json(&["diff", &at("Shelf"), &query])), [0, 2, 0]);
    assert_eq!(
        sandbox.json(&["levels", &database.url])["levels"],
        json!([["shelf"], ["stock.box"]])
    );

    let refused = |fragment: &str, words| {
        sandbox.run(&["diff", &at(fragment), "shelf.csv", "-k", "id"]).refused(words)
    };
    refused("shelv", &["shelv", "did you mean `shelf`"]);
    refused("select 1 as id, 2 as id", &["two columns"]);
    refused("with gone as (delete from shelf returning *) select * from gone", &["the query"]);
    assert_eq!(database.rows("select count(*) from shelf"), ["2"]);
}

#[test]
fn ranges_of_every_table_share_one_snapshot() {
    let (sandbox, database) = (Sandbox::new(), Postgres::shared().database());
    // One row a page makes a table that is read in ranges, and updates move rows between them.
    database.execute(
        "create table account (id int primary key, balance int, pad text) with (fillfactor = 10);
         insert into account select n, 0, repeat('x', 500) from generate_series(1, 2500) n;
         create table total (id int primary key, balance int); insert into total values (1, 0);
         create table stop ()",
    );
    let deposits = "do $$ begin while not exists (select from stop) loop
        update account set balance = balance + 1 where id in (1, 1200, 2500);
        update total set balance = balance + 3; commit; perform pg_sleep(0.005); end loop; end $$";
    let mut writer = database.psql(deposits).stdout(Stdio::null()).spawn().unwrap();
    let synced = sandbox.run(&["sync", &database.url, "warehouse", "--except", "stop"]);
    database.execute("insert into stop default values");
    assert!(writer.wait().unwrap().success());
    synced.success();
    let sql = "select count(*) n, sum(balance) = (select balance from total) agree, sum(balance) > 0 moved from account";
    assert_eq!(stored(&sandbox, sql), json!({"n": 2500, "agree": true, "moved": true}));
}

#[test]
fn a_value_outside_its_type_does_not_turn_its_column_into_text() {
    let (sandbox, source) = (Sandbox::new(), Postgres::shared().database());
    for (kind, values) in [
        ("timestamptz", ["'2031-01-15 08:00+02'", "'infinity'", "infinity"]),
        ("numeric(6, 2)", ["5.5", "'NaN'", "NaN"]),
        ("time", ["'10:00:00.5'", "'24:00'", "24:00:00"]),
    ] {
        let usual = values[0];
        source.execute(&format!(
            "drop table if exists item; create table item (id int primary key, v {kind});
             insert into item values (1, {usual}), (2, null)"
        ));
        let set =
            |value: &str| source.execute(&format!("update item set v = {value} where id = 2"));
        super::an_odd_value_is_refused_until_it_stands_for_null(&sandbox, &source.url, set, values);
    }
}
