//! A large first load goes straight into its table, and is still a run like any other.

use itertools::Itertools;

use super::site;
use crate::support::{Database, counts};
use crate::warehouse::Site;
use crate::warehouse::faults::crashes;

const ROWS: usize = 12_000;
const TOTALS: &str = "select count(*), count(distinct sk), max(sk), sum(price) from item";

fn export(first_price: &str) -> String {
    let prices = ["0.00", "10000.00", "-0.05", "", "12345678.90"];
    let rows = (1..ROWS).map(|id| format!("{id},{},2031-01-02,t{id},{}.5e3\n", prices[id % 5], id));
    format!("id,price,day,note,ratio\n0,{first_price},,,\n{}", rows.format(""))
}

fn exported() -> (Site, Database) {
    let tables = "item: {key: [id], history: all, surrogate_key: sk}, \
                  part: {key: [id], references: [{columns: [item], parent: item, parent_columns: [sk]}]}";
    let (site, database) = site("", tables);
    site.export("item", &export("1.00"));
    site.export("part", &format!("id,item\n1,{ROWS}\n"));
    (site, database)
}

#[test]
fn it_has_its_changes_its_past_and_an_undo() {
    let (site, database) = exported();
    assert_eq!(counts(&site.run(1, &[]).json()["tables"]["item"]), [ROWS as u64, 0, 0]);
    assert_eq!(
        database.rows("select relname from pg_class where relname like 'changes%'"),
        [""; 0]
    );
    let first = database.rows(TOTALS);
    assert_eq!(first, ["12000|12000|12000|29653629241.00"]);
    assert_eq!(site.load(2, &export("2.00")), [0, 1, 0]);

    let first_run = || {
        let changes = site.sandbox.json(&["changes", &site.warehouse, "item", "--run", "1"]);
        (counts(&changes), site.rows("item", &["--run", "1"]).len())
    };
    assert_eq!(first_run(), ([ROWS as u64, 0, 0], ROWS));
    site.undo().success();
    database.execute("update item set note = 'edited' where id = 7");
    site.undo().refused(&["table item", "something else has changed"]);
    database.execute("update item set note = 't7' where id = 7");
    site.undo().success();
    assert_eq!(database.rows("select count(*) from item"), ["0"]);
    assert_eq!(first_run(), ([ROWS as u64, 0, 0], ROWS));
    site.assert_tidy();
}

#[test]
fn an_erasure_is_told_from_an_edit_by_hand() {
    let (site, database) = exported();
    site.run(1, &[]).success();
    assert_eq!(site.load(2, &export("2.00")), [0, 1, 0]);
    for key in ["id=0", "id=7"] {
        site.sandbox.run(&["erase", "plan.yaml", "item", "--key", key]).success();
    }
    let changes =
        || site.sandbox.run(&["changes", &site.warehouse, "item", "--run", "1", "--json"]);
    assert_eq!(counts(&changes().json()), [ROWS as u64 - 2, 0, 0]);
    site.undo().success();

    database.execute("update item set note = 'edited' where id = 8");
    changes().refused(&["something else has changed"]);
    site.undo().refused(&["something else has changed"]);
    database.execute("update item set note = 't8' where id = 8");
    site.undo().success();
    assert_eq!(database.rows("select count(*) from item"), ["0"]);
}

#[test]
fn a_kill_or_a_refusal_leaves_no_table_or_a_whole_one() {
    let (site, database) = exported();
    let has_table = || database.rows("select to_regclass('item') is not null") == ["t"];
    site.export("item", &(export("1.00") + "7,,,,\n"));
    site.run(1, &[]).refused(&["duplicate key id = 7"]);
    site.export("item", &export("1.00").replace("t9,", "t\0,"));
    site.run(1, &["--dry-run"]).refused(&["column `note`", "NUL"]);
    site.export("item", &export("1.00"));
    for step in 1.. {
        assert!(!has_table(), "before step {step}");
        assert!(crashes(site.command(1, &[]), step));
        if has_table() {
            break;
        }
    }
    assert_eq!(counts(&site.run(1, &[]).json()["tables"]["item"]), [0, 0, 0]);
    assert_eq!(database.rows("select count(*) from item"), [ROWS.to_string()]);
    site.assert_tidy();
}
