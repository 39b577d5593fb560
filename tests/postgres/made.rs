//! Tables that Lockstep made: their keys, and how they follow the snapshots and the plan.

use super::{night, site};
use crate::support::Database;

fn constraints(database: &Database) -> Vec<String> {
    database.rows(
        "select conrelid::regclass, pg_get_constraintdef(oid) from pg_constraint
         where connamespace = 'public'::regnamespace",
    )
}

fn types(database: &Database) -> String {
    let sql = "select string_agg(attname || ' ' || atttypid::regtype, ', ' order by attnum)
        from pg_attribute where attrelid = 'item'::regclass and attnum > 0 and not attisdropped";
    database.rows(sql).remove(0)
}

#[test]
fn keys_and_foreign_keys_follow_the_plan() {
    let linked = "shelf: {key: [id]}, box: {key: [id], references: {shelf: shelf}}";
    let (site, database) = site("select", linked);
    night(&site, 1, &[("shelf", "id\n1\n"), ("box", "id,shelf\n7,1\n")]).success();
    let keys = [
        "box|FOREIGN KEY (shelf) REFERENCES shelf(id)",
        "box|PRIMARY KEY (id)",
        "shelf|PRIMARY KEY (id)",
    ];
    assert_eq!(constraints(&database), keys);

    let as_text = "shelf: {key: [id], types: {id: text}}, box: {key: [id], types: {shelf: text}, references: {shelf: shelf}}";
    site.plan(as_text);
    night(&site, 2, &[("shelf", "id\n1\nA2\n"), ("box", "id,shelf\n7,1\n8,A2\n")]).success();
    assert_eq!(constraints(&database), keys);

    site.plan(&as_text.replacen("[id]", "[id], history: all", 1));
    night(&site, 3, &[("shelf", "id\n1\nA2\nA3\n")]).success();
    assert_eq!(
        constraints(&database),
        ["box|PRIMARY KEY (id)", "shelf|PRIMARY KEY (id, _valid_from)"]
    );

    site.undo().success();
    site.undo().success();
    assert_eq!(constraints(&database), keys);
    assert_eq!(database.rows("select *, pg_typeof(id) from shelf"), ["1|bigint"]);
}

#[test]
fn a_key_may_come_to_hold_null() {
    let (site, database) = site("select", "item: {key: [a, b]}");
    site.load(1, "a,b,v\n1,x,0\n2,x,0\n");
    assert_eq!(site.load(2, "a,b,v\n1,x,0\n2,x,0\n1,,0\n"), [1, 0, 0]);
    assert_eq!(site.load(3, "a,b,v\n1,x,0\n2,x,0\n1,,5\n"), [0, 1, 0]);
    assert_eq!(site.load(4, "a,b,v\n1,x,0\n2,x,0\n"), [0, 0, 1]);
    site.undo().success();
    assert_eq!(database.rows("select * from item where b is null"), ["1||5"]);
}

#[test]
fn a_column_of_nulls_takes_its_type_later() {
    let (site, database) = site("select", "item: {key: [id]}");
    site.load(1, "id,due\n1,\n");
    site.load(2, "id,due\n1,\n2,\n");
    assert_eq!(site.load(3, "id,due\n1,2020-02-03\n2,\n"), [0, 1, 0]);
    assert_eq!(types(&database), "id bigint, due date");
}

#[test]
fn a_column_that_becomes_text_is_stored_as_it_was_compared() {
    let (site, database) = site("select", "item: {key: [id]}");
    let values =
        "1.50,true,2020-01-01,2020-01-01 10:00:00.500,2020-01-01 10:00:00.000250+00:00,1e20";
    site.load(1, &format!("id,a,b,c,d,e,f\n1,{values}\n"));
    site.plan("item: {key: [id], types: {a: text, b: text, c: text, d: text, e: text, f: text}}");
    let texts = format!("id,a,b,c,d,e,f\n1,{values}\n2,x,x,x,x,x,x\n");
    assert_eq!(site.load(2, &texts), [1, 0, 0]);
    assert_eq!(
        database.rows("select concat_ws(',', a, b, c, d, e, f) from item where id = 1"),
        [values]
    );
    assert_eq!(site.load(3, &texts), [0, 0, 0]);
}

#[test]
fn undo_takes_back_columns_and_types() {
    let (site, database) = site("select", "item: {key: [id]}");
    site.load(1, "id,junk\nx,y\n");
    site.undo().success();
    site.load(1, "id,qty\n1,5\n");
    site.load(2, "id,qty,extra\n1,5.5,x\n");
    site.undo().success();
    assert_eq!(types(&database), "id bigint, qty bigint");
    assert_eq!(database.rows("select * from item"), ["1|5"]);
    let undone = site.rows("item", &["--run", "4"]);
    assert_eq!(undone[0].values().flatten().collect::<Vec<_>>(), ["x", "1", "5.5"]);
}

#[test]
fn an_undone_run_keeps_its_types_when_a_later_one_widens_again() {
    let (site, _) = site("select", "item: {key: [id]}");
    site.load(1, "id,qty\n1,5\n");
    site.load(2, "id,qty,extra\n1,1.5,x\n");
    site.undo().success();
    site.load(3, "id,qty,extra\n1,2.25,y\n");
    let undone = site.rows("item", &["--run", "2"]);
    assert_eq!(undone[0].values().flatten().collect::<Vec<_>>(), ["x", "1", "1.5"]);
}

#[test]
fn an_edit_by_hand_stops_undo_and_is_repaired_by_a_load() {
    let (site, database) = site("select", "item: {key: [id]}");
    site.load(1, "id,name\n1,cog\n2,cam\n");
    site.load(2, "id,name\n1,cap\n2,cam\n");
    database.execute("update item set name = 'edited'");
    site.undo().refused(&["item", "id = 1", "changed"]);
    assert_eq!(site.load(3, "id,name\n1,cap\n2,cam\n"), [0, 2, 0]);
}

#[test]
fn change_sets_expire() {
    let (mut site, database) = site("select", "item: {key: [id]}");
    site.sandbox.set("LOCKSTEP_RETENTION", "1ms");
    for day in 1..=3 {
        site.load(day, &format!("id,n\n1,{day}\n"));
    }
    let kept = database.rows("select tablename from pg_tables where schemaname = '_lockstep'");
    assert_eq!(kept, ["change_sets", "ledger"]);
    assert_eq!(database.rows("select name from _lockstep.change_sets"), ["_lockstep.changes_3_0"]);
    site.undo().success();
    site.undo().refused(&["no longer kept", "LOCKSTEP_RETENTION"]);
}

#[test]
fn a_large_change_set_stays_a_table_until_it_expires() {
    let (mut site, database) = site("select", "item: {key: [id]}");
    site.sandbox.set("LOCKSTEP_RETENTION", "1ms");
    let kept =
        || database.rows("select tablename from pg_tables where tablename like 'changes\\_%'");
    let rows: String = (0..30_000).map(|id| format!("{id},1\n")).collect();
    site.load(1, "id,n\n1,1\n");
    site.load(2, &format!("id,n\n{rows}"));
    assert_eq!(kept(), ["changes_2_0"]);
    site.undo().success();
    site.load(2, "id,n\n1,2\n");
    assert_eq!(kept(), [""; 0]);
}

#[test]
fn a_name_that_postgres_would_cut_is_refused() {
    let (site, _) = site("select", "item: {key: [id]}");
    let name = "n".repeat(64);
    night(&site, 1, &[("item", &format!("id,{name}\n1,2\n"))]).refused(&["63 bytes"]);
}
