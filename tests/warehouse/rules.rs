//! Guards, history, schema change and the audit trail, one story each.

use super::{Maker, Site};
use crate::support::counts;

pub fn guards_refuse_before_anything_changes(maker: Maker) {
    let site = Site::new(maker, "shelf: {key: [id]}, box: {key: [id], references: {shelf: shelf}}");
    let boxes = |count: u32| {
        (1..=count).fold("id,shelf\n".to_owned(), |all, id| all + &format!("{id},1\n"))
    };
    site.export("shelf", "id,name\n1,top\n644,low\n");
    site.export("box", &(boxes(30) + "31,644\n32,\n"));
    site.run(5, &[]).success();
    let everything = "select id, name from shelf union all select id, cast(shelf as text) from box";
    let before = site.lines(everything);

    site.run(4, &[]).refused(&["2031-01-04", "2031-01-05"]);
    site.export("shelf", "id,name\n1,new\n");
    site.run(6, &[]).refused(&["table box", "shelf = 644", "no parent in shelf"]);
    site.run(6, &["--dry-run"]).refused(&["644"]);
    site.export("box", &boxes(15));
    site.run(6, &[]).refused(&["table box", "17 of 32", "--allow-deletes"]);
    site.export("box", &(boxes(30) + "29,1\n"));
    site.run(6, &[]).refused(&["table box", "duplicate", "29"]);
    site.export("box", "id\n1\n");
    site.run(6, &[]).refused(&["table box", "`shelf`", "allow_missing_columns"]);
    site.export("box", &boxes(30));
    site.plan("shelf: {key: [name]}, box: {key: [id]}");
    site.run(6, &[]).refused(&["table shelf", "the key is now (name)"]);
    site.plan("shelf: {key: [id], history: [nmae]}, box: {key: [id]}");
    site.run(6, &[]).refused(&["did you mean `name`?"]);
    site.plan("shelf: {key: [id]}, box: {key: [id], max_deletes: 1}");
    site.run(6, &[]).refused(&["2 of 32"]);
    let dry = site.run(6, &["--dry-run", "--allow-deletes"]).json();
    assert_eq!(counts(&dry["tables"]["box"]), [0, 0, 2]);

    assert_eq!(site.lines(everything), before);
    site.assert_tidy();
    assert_eq!(counts(&site.run(6, &["--allow-deletes"]).json()["tables"]["box"]), [0, 0, 2]);
}

pub fn history_keeps_types_one_two_and_three(maker: Maker) {
    let site =
        Site::new(maker, "item: {key: [id], history: [tier], previous: [zone], surrogate_key: sk}");
    let all = "select id, sk, tier, zone, previous_zone, _valid_from, _valid_to from item";
    site.load(1, "id,tier,zone\n1,a,east\n");
    assert_eq!(site.load(2, "id,tier,zone\n1,a,west\n"), [0, 1, 0]);
    assert_eq!(site.lines(all), ["1|1|a|west|east|day 1|"]);
    site.load(3, "id,tier,zone\n1,b,west\n");
    site.load(3, "id,tier,zone\n1,b,west\n2,a,\n");
    assert_eq!(site.load(3, "id,tier,zone\n1,c,west\n"), [0, 1, 1]);
    assert_eq!(site.lines(all), ["1|1|a|west|east|day 1|day 3", "1|2|c|west|east|day 3|"]);

    site.plan("item: {key: [id]}");
    site.run(4, &[]).refused(&["no longer fills", "_valid_from"]);
}

pub fn history_can_start_later(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    site.load(2, "id,name\n1,cog\n2,cam\n3,rod\n");
    site.plan("item: {key: [id], history: all}");
    assert_eq!(site.load(5, "id,name\n1,cog\n2,cap\n"), [0, 1, 1]);
    assert_eq!(
        site.lines("select id, name, _valid_from, _valid_to from item"),
        ["1|cog|day 2|", "2|cam|day 2|day 5", "2|cap|day 5|", "3|rod|day 2|day 5"]
    );
}

pub fn soft_deleted_rows_stay_and_come_back(maker: Maker) {
    let site = Site::new(
        maker,
        "item: {key: [id], deletes: soft, surrogate_key: sk}, \
         log: {from: exports/item.csv, key: [id], deletes: soft, history: all}, \
         sale: {key: [id], references: {item: item}}",
    );
    site.export("sale", "id,item\n9,1\n");
    site.load(1, "id,name\n1,cog\n2,cam\n");
    let number = site.lines("select sk from item where id = 1");
    assert_eq!(site.load(2, "id,name\n2,cam\n"), [0, 0, 1]);
    assert_eq!(site.load(3, "id,name\n2,cam\n"), [0, 0, 0]);
    assert_eq!(site.lines("select id, name, _deleted_at from item"), ["1|cog|day 2", "2|cam|"]);
    assert_eq!(site.load(4, "id,name\n1,cog\n2,cam\n"), [1, 0, 0]);
    assert_eq!(site.lines("select sk from item where id = 1 and _deleted_at is null"), number);
    assert_eq!(
        site.lines("select _valid_from, _valid_to, _deleted_at from log where id = 1"),
        ["day 1|day 2|", "day 2|day 4|day 2", "day 4||"]
    );
}

pub fn a_partial_snapshot_leaves_other_rows_alone(maker: Maker) {
    let plan = |covers: &str| {
        format!(
            "item: {{key: [id], where: \"{covers}\"}}, sale: {{key: [id], references: {{item: item}}}}"
        )
    };
    let site = Site::new(maker, &plan("true"));
    site.export("sale", "id,item\n9,3\n");
    site.load(1, "id,Zone\n1,east\n2,east\n3,west\n4,\n");
    site.plan(&plan("zone = 'east'"));
    assert_eq!(site.load(2, "id,Zone\n1,east\n5,east\n"), [1, 0, 1]);
    assert_eq!(site.lines("select id from item"), ["1", "3", "4", "5"]);

    site.plan(&plan("zone = 'west' or id = 1"));
    site.run(3, &[]).refused(&["table sale", "item = 3"]);
    site.plan(&plan("zome = 'west'"));
    site.run(3, &[]).refused(&["table item", "`where`", "zome"]);
    site.plan(&plan("id * 9223372036854775807 < 0"));
    site.run(3, &[]).refused(&["table item", "`where`", "overflow"]);
    site.plan(&plan("true; drop table item"));
    site.run(3, &[]).refused(&["table item", "`where`"]);
}

pub fn columns_come_widen_and_go(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all, allow_missing_columns: true}");
    site.load(1, "id,qty,due,at\n1,5,,08:30\n2,6,,09:00\n");
    assert_eq!(site.load(2, "ID,qty,due,at\n1,5,,08:30\n2,6.25,2024-02-29,09:00\n"), [0, 1, 0]);
    assert_eq!(site.load(3, "id,qty,at,grade\n1,5,08:30,\n2,6.25,09:00,B\n"), [0, 1, 0]);
    assert_eq!(
        site.lines("select id, qty, due + interval '1 day', grade, _valid_to from item"),
        ["1|5|||", "2|6.25|2024-03-01|B|", "2|6.25|2024-03-01||day 3", "2|6|||day 2"]
    );
    site.plan("item: {key: [id], history: all, types: {id: text}}");
    assert_eq!(
        site.load(4, "id,qty,at,grade\n1,5,08:30,\n2,6.25,09:00,B\nx3,1,10:00,\n"),
        [1, 0, 0]
    );
    assert_eq!(site.lines("select id from item where _valid_to is null"), ["1", "2", "x3"]);
}

pub fn the_ledger_shows_runs_and_their_changes(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    let (sandbox, warehouse) = (&site.sandbox, site.warehouse.as_str());
    sandbox.run(&["ledger", warehouse]).refused(&["has no ledger"]);
    site.load(1, "id,name\n1,cog\n2,cam\n3,rod\n");
    site.load(2, "id,name\n1,cog\n2,cap\n4,pin\n");
    site.undo().success();

    let runs = sandbox.json(&["ledger", warehouse])["runs"].take();
    assert_eq!((&runs[0]["number"], &runs[0]["action"]["entry"]), (&3.into(), &2.into()));
    assert_eq!(runs[1]["action"]["as_of"], "2031-01-02T00:00:00Z");
    assert_eq!(counts(&runs[2]["tables"]["item"]), [3, 0, 0]);
    assert!(sandbox.run(&["ledger", warehouse]).success().contains("undo of run 2"));
    assert!(sandbox.run(&["ledger", warehouse, "--run", "1"]).success().contains("item.csv"));

    let changes = sandbox.json(&["changes", warehouse, "item", "--run", "2", "--out", "out.csv"]);
    assert_eq!((counts(&changes), &changes["unchanged"]), ([1, 1, 1], &1.into()));
    let written = sandbox.read("out.csv");
    assert_eq!(
        super::sorted(written.lines()),
        ["_op,id,name", "delete,3,rod", "insert,4,pin", "update,2,cap"]
    );
    assert_eq!(site.rows("item", &["--run", "2"]).len(), 5);
    sandbox.run(&["changes", warehouse, "itme"]).refused(&["did you mean `item`?"]);
    sandbox.run(&["query", warehouse, "select 1", "--run", "9"]).refused(&["from 1 to 3"]);
}

pub fn undo_never_reuses_a_surrogate_key(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], surrogate_key: sk}");
    site.load(1, "id,name\n1,cog\n");
    site.load(5, "id,name\n1,cog\n2,cam\n");
    site.sandbox.run(&["undo", "plan.yaml", "--dry-run"]).success();
    assert_eq!(counts(&site.undo().json()["tables"]["item"]), [0, 0, 1]);
    site.load(2, "id,name\n1,cog\n3,rod\n");
    assert_eq!(site.lines("select id, sk from item"), ["1|1", "3|3"]);

    site.undo().success();
    site.undo().success();
    site.undo().refused(&["no load", "to undo"]);
    assert_eq!(site.load(1, "id,name\n1,cog\n"), [1, 0, 0]);
    assert_eq!(site.lines("select id, sk from item"), ["1|4"]);
}
