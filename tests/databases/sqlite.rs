//! SQLite as a source. Python's own SQLite writes the files.

use serde_json::json;

use crate::support::{Postgres, Sandbox, counts, output_of, python};

pub fn execute(sandbox: &Sandbox, sql: &str) {
    let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    output_of(python().args(["-c", script]).arg(sandbox.path("shop.db")).arg(sql));
}

#[test]
fn columns_take_the_type_that_holds_their_values() {
    let (sandbox, warehouse) = (Sandbox::new(), Postgres::shared().database());
    execute(
        &sandbox,
        "create table Shelf (code text not null unique); insert into shelf values ('007');
         create table item (id integer primary key, shelf text references shelf (code), flag boolean,
            price numeric(10, 2), at datetime, loose, mixed integer, big, raw blob, broken text);
         insert into item values (1, '007', 1, 0.99, '2020-01-01 10:00:00', 1, 1, 9007199254740993, x'00', 'a'),
            (2, null, 0, 5, null, 2.5, 'n/a', 0.5, 'b', cast(x'ff' as text))",
    );
    assert_eq!(sandbox.json(&["levels", "shop.db"])["levels"], json!([["Shelf"], ["item"]]));
    let sync =
        || counts(&sandbox.json(&["sync", "sqlite:shop.db", &warehouse.url])["tables"]["item"]);
    assert_eq!(sync(), [2, 0, 0]);
    let rows = [
        r"1|007|t|0.99|2020-01-01 10:00:00|1|1|9007199254740993.0|\x00|\x61",
        r"2||f|5.00||2.5|n/a|0.5|\x62|\xff",
    ];
    assert_eq!(warehouse.rows("select * from item"), rows);
    assert_eq!(sync(), [0, 0, 0]);
}

#[test]
fn one_plan_reads_several_sources() {
    let (sandbox, database) = (Sandbox::new(), Postgres::shared().database());
    database.execute("create table shelf (id int primary key); insert into shelf values (1)");
    execute(
        &sandbox,
        "create table box (id integer primary key, shelf int); insert into box values (7, 1), (8, 2)",
    );
    let plan = |condition: &str| {
        let query = format!(
            "{{source: shop.db, query: 'select * from box where {condition}', key: [id], references: {{shelf: shelf}}}}"
        );
        let plan = format!(
            "name: both\nsource: {}\nwarehouse: warehouse\ntables: {{shelf: {{}}, box: {query}}}",
            database.url
        );
        sandbox.write("plan.yaml", plan);
        sandbox.run(&["run", "plan.yaml", "--json"])
    };
    plan("true").refused(&["box", "shelf = 2"]);
    assert_eq!(counts(&plan("id = 7").json()["tables"]["box"]), [1, 0, 0]);
}

#[test]
fn bad_files_and_statements_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "absent.db"]).refused(&["absent.db", "check the path"]);
    assert!(!sandbox.path("absent.db").exists());
    sandbox.write("text.db", "id,name\n".repeat(100));
    sandbox.run(&["init", "text.db"]).refused(&["text.db", "not a database"]);
    execute(&sandbox, "create table item (id integer primary key); insert into item values (1)");
    let writing = "shop.db#with one as (select 1) delete from item returning id";
    sandbox.run(&["diff", "shop.db#item", writing]).refused(&["readonly"]);
    sandbox.run(&["diff", "shop.db", "shop.db#item", "-k", "id"]).refused(&["#TABLE"]);
}

#[test]
fn a_value_outside_its_type_does_not_turn_its_column_into_text() {
    let sandbox = Sandbox::new();
    for (kind, values) in [
        ("real", ["5.0", "'n/a'", "n/a"]),
        ("boolean", ["1", "'maybe'", "maybe"]),
        ("date", ["'2031-01-15'", "'soon'", "soon"]),
        ("", ["7", "'n/a'", "n/a"]),
    ] {
        let usual = values[0];
        execute(
            &sandbox,
            &format!(
                "drop table if exists item; create table item (id int primary key, v {kind});
             insert into item values (1, {usual}), (2, null)"
            ),
        );
        let set =
            |value: &str| execute(&sandbox, &format!("update item set v = {value} where id = 2"));
        super::an_odd_value_is_refused_until_it_stands_for_null(&sandbox, "shop.db", set, values);
    }
}
