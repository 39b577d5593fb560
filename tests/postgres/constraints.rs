//! Tables that the user made, with every constraint on.

use super::{night, site};
use crate::support::counts;

#[test]
fn a_cycle_loads_changes_and_is_undone() {
    let (site, database) = site(
        "create table depot (id int primary key, main_dock int not null);
         create table dock (id int primary key, depot int not null references depot on delete restrict,
            next int references dock on delete cascade);
         alter table depot add foreign key (main_dock) references dock on delete restrict",
        "depot: {}, dock: {}",
    );
    let first =
        [("depot", "id,main_dock\n1,10\n2,20\n"), ("dock", "id,depot,next\n10,1,20\n20,2,10\n")];
    night(&site, 1, &first).success();
    let second =
        [("depot", "id,main_dock\n2,30\n3,20\n"), ("dock", "id,depot,next\n20,3,30\n30,2,20\n")];
    night(&site, 2, &second).success();
    assert_eq!(database.rows("select * from dock"), ["20|3|30", "30|2|20"]);
    site.undo().success();
    assert_eq!(database.rows("select * from dock"), ["10|1|20", "20|2|10"]);
    assert_eq!(database.rows("select * from depot"), ["1|10", "2|20"]);
}

#[test]
fn rows_trade_unique_values() {
    let columns = [
        ("text unique", ["a", "b", "c"]),
        ("varchar(4) not null unique", ["a", "b", "c"]),
        ("int not null unique", ["1", "2", "3"]),
        ("date not null unique", ["2020-01-01", "2020-01-02", "2020-01-03"]),
        ("int not null unique deferrable", ["1", "2", "3"]),
        ("text not null); create unique index on bin (lower(slot)", ["a", "b", "c"]),
        // No spare value passes the check, so these rows are deleted and inserted again.
        ("int not null unique check (slot <= 3)", ["1", "2", "3"]),
    ];
    for (column, [a, b, c]) in columns {
        let ddl = format!(
            "create table bin (id int primary key, note text, slot {column});
             create table box (id int primary key, bin int references bin)"
        );
        let (site, database) = site(&ddl, "bin: {}");
        night(&site, 1, &[("bin", &format!("id,slot\n1,{a}\n2,{b}\n3,{c}\n"))]).success();
        database.execute("insert into box values (7, 1); update bin set note = 'kept'");
        night(&site, 2, &[("bin", &format!("id,slot\n1,{b}\n2,{c}\n3,{a}\n"))]).success();
        let rotated = [format!("1|kept|{b}"), format!("2|kept|{c}"), format!("3|kept|{a}")];
        assert_eq!(database.rows("select * from bin"), rotated, "{column}");
        let clash = format!("id,slot\n1,{a}\n2,{a}\n3,{b}\n");
        night(&site, 3, &[("bin", &clash)]).refused(&["slot", a]);
        assert_eq!(database.rows("select * from bin"), rotated, "{column}");
    }
}

#[test]
fn a_swap_never_deletes_rows_that_others_cascade_from() {
    let (site, database) = site(
        "create table bin (id int primary key, slot int not null unique check (slot <= 2));
         create table box (id int primary key, bin int references bin on delete cascade)",
        "bin: {}",
    );
    night(&site, 1, &[("bin", "id,slot\n1,1\n2,2\n")]).success();
    database.execute("insert into box values (7, 1)");
    night(&site, 2, &[("bin", "id,slot\n1,2\n2,1\n")]).refused(&["slot", "DEFERRABLE"]);
    assert_eq!(database.rows("select * from box"), ["7|1"]);
}

#[test]
fn a_cascade_to_another_table_is_refused() {
    for action in ["on delete cascade", "on delete set null", "on update cascade"] {
        let ddl = format!(
            "create table shelf (id int primary key, code text unique);
             create table label (id int primary key, code text references shelf (code) {action})"
        );
        let (site, database) = site(&ddl, "shelf: {}");
        night(&site, 1, &[("shelf", "id,code\n1,north\n2,south\n3,east\n")]).success();
        database.execute("insert into label values (7, 'north')");
        let renamed = if action.contains("update") { "1,west\n" } else { "" };
        let export = format!("id,code\n{renamed}2,south\n3,east\n");
        night(&site, 2, &[("shelf", &export)]).refused(&["cascade", "label", "north"]);
        assert_eq!(database.rows("select * from label"), ["7|north"]);
        night(&site, 2, &[("shelf", "id,code\n1,north\n2,south\n")]).success();
    }
}

#[test]
fn a_new_child_is_not_lost_to_the_cascade_of_a_replaced_parent() {
    let (site, database) = site(
        "create table shelf (id int primary key, code text unique);
         create table label (id int primary key, code text references shelf (code) on delete cascade)",
        "shelf: {}, label: {}",
    );
    night(&site, 1, &[("shelf", "id,code\n1,a\n2,b\n"), ("label", "id,code\n")]).success();
    let replaced = [("shelf", "id,code\n3,a\n2,b\n"), ("label", "id,code\n7,a\n")];
    night(&site, 2, &replaced).refused(&["cascade", "label"]);
    assert_eq!(database.rows("select id from shelf"), ["1", "2"]);
}

#[test]
fn identity_generated_and_unsupplied_columns() {
    let (site, database) = site(
        "create table item (id int generated always as identity primary key, qty int,
            twice int generated always as (qty * 2) stored, note text default 'night', n serial)",
        "item: {}",
    );
    assert_eq!(site.load(1, "id,qty,twice\n1,2,0\n40,3,0\n"), [2, 0, 0]);
    database.execute("update item set note = 'by hand'; insert into item (qty) values (9)");
    assert_eq!(database.rows("select max(id) from item"), ["41"]);
    assert_eq!(site.load(2, "id,qty,twice\n1,5,0\n40,3,0\n"), [0, 1, 1]);
    assert_eq!(database.rows("select id, twice, note from item"), ["1|10|by hand", "40|6|by hand"]);
    site.undo().success();
    assert_eq!(
        database.rows("select id, twice, note, n from item where qty = 9"),
        ["41|18|night|3"]
    );
}

#[test]
fn partitioned_tables_in_several_schemas() {
    let (site, database) = site(
        "create schema stock; create table stock.shop (id int primary key);
         create table stock.count (id int not null, shop int references stock.shop) partition by list (shop);
         create table stock.first partition of stock.count for values in (1);
         create table stock.others partition of stock.count default",
        "stock.count: {key: [id]}, stock.shop: {}, audit.visit: {key: [id]}",
    );
    site.export("stock.shop", "id\n1\n2\n");
    night(&site, 1, &[("stock.count", "id,shop\n7,1\n8,2\n"), ("audit.visit", "id\n5\n")])
        .success();
    let report = night(&site, 2, &[("stock.count", "id,shop\n7,2\n8,1\n")]).json();
    assert_eq!(counts(&report["tables"]["stock.count"]), [0, 2, 0]);
    assert_eq!(
        database.rows("select tableoid::regclass, id from stock.count"),
        ["stock.first|8", "stock.others|7"]
    );
    assert_eq!(database.rows("select * from audit.visit"), ["5"]);
}

#[test]
fn a_violated_constraint_leaves_every_table_as_it_was() {
    let (site, database) = site(
        "create table item (id int primary key, qty int not null check (qty >= 0))",
        "item: {}, shelf: {key: [id]}",
    );
    site.export("shelf", "id\n1\n");
    night(&site, 1, &[("item", "id,qty\n1,-5\n")]).refused(&["item_qty_check", "-5"]);
    night(&site, 1, &[("item", "id,qty\n1,5\n2,\n")])
        .refused(&["item", "qty", "id = 2", "NOT NULL"]);
    night(&site, 1, &[("item", "id,qty,size\n1,5,L\n")]).refused(&["item", "size", "ignore"]);
    assert_eq!(database.rows("select count(*), to_regclass('shelf') from item"), ["0|"]);
    assert_eq!(site.load(1, "id,qty\n1,5\n"), [1, 0, 0]);
}

#[test]
fn a_trigger_that_skips_rows_is_noticed() {
    let (site, database) = site(
        "create table item (id int primary key);
         create function skip() returns trigger language plpgsql as 'begin return null; end';
         create trigger skip before insert on item for each row when (new.id = 2) execute function skip()",
        "item: {}",
    );
    night(&site, 1, &[("item", "id\n1\n2\n")]).refused(&["item", "trigger"]);
    assert_eq!(database.rows("select count(*) from item"), ["0"]);
}

#[test]
fn history_in_a_table_that_the_user_made() {
    let (site, database) = site(
        "create table item (sk bigint generated always as identity unique, id int, tier text,
            note text default 'none', _valid_from timestamptz, _valid_to timestamptz,
            primary key (id, _valid_from));
         insert into item values (default, 1, 'a', 'by hand', '2030-01-01', null)",
        "item: {history: all, surrogate_key: sk}",
    );
    assert_eq!(site.load(1, "id,tier\n1,b\n2,c\n"), [1, 1, 0]);
    let versions = database.rows("select sk, id, tier, note, _valid_to::date from item");
    assert_eq!(versions, ["1|1|a|by hand|2031-01-01", "2|1|b|by hand|", "3|2|c|none|"]);
}
