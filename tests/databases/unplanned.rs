//! `init` and `sync` on files, where keys have to be found.

use serde_json::json;

use crate::support::{Sandbox, counts};

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("exports/cities.csv", "name,id\nOslo,1\nLyon,2\n");
    sandbox.write("exports/shop.csv", "Shop ID,home_city_id,till_id\n1,2,1\n2,,9\n");
    sandbox.write("exports/till.csv", "code,id\na,1\nb,\n");
    sandbox.write("exports/stock.csv", "shop_id,item_no,qty\n1,5,10\n1,6,20\n2,5,30\n");
    sandbox
}

#[test]
fn init_proposes_only_what_holds_and_its_plan_runs() {
    let sandbox = shop();
    sandbox.run(&["init", "exports", "--out", "plan.yaml"]).success();
    let expected = "name: exports\nsource: exports\nwarehouse: warehouse\ntables:
  cities:\n    key: [id]
  shop:\n    key: [Shop ID]\n    references: {home_city_id: cities}
  stock:\n    key: [shop_id, item_no]\n    references: {shop_id: shop}
  till:\n    key: [code]\n";
    let plan = sandbox.read("plan.yaml");
    let settings = plan.split_inclusive('\n').filter(|line| !line.trim().starts_with('#'));
    assert_eq!(settings.collect::<String>(), expected);
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["stock"]), [3, 0, 0]);
    sandbox.run(&["init", "exports", "--out", "plan.yaml"]).refused(&["exists"]);
    sandbox.run(&["init", "exports", "--only", "shopp"]).refused(&["did you mean `shop`"]);
}

#[test]
fn a_duplicate_in_the_last_row_rules_a_key_out() {
    let sandbox = Sandbox::new();
    let rows: String = (0..120_000).map(|row| format!("{row},,{row}\n")).collect();
    sandbox.write("visit.csv", format!("guest_no,note,ticket_no\n{rows}0,,120000\n"));
    assert_eq!(
        sandbox.json(&["init", "visit.csv"])["tables"]["visit"]["key"],
        json!(["ticket_no"])
    );
}

#[test]
fn sync_keeps_the_key_that_it_found() {
    let sandbox = shop();
    let first = sandbox.run(&["sync", "exports", "warehouse", "--history"]);
    assert!(first.stderr.contains("stock is loaded by the key (shop_id, item_no)"), "{first:?}");
    first.success();
    sandbox.write("exports/cities.csv", "name,id\nOslo,1\nLyon,1\n");
    sandbox.run(&["sync", "exports", "warehouse", "--history"]).refused(&["duplicate", "cities"]);
}

#[test]
fn a_table_without_a_key_is_named() {
    let sandbox = shop();
    sandbox.write("exports/log.csv", "line\nsame\nsame\n");
    let proposed = sandbox.run(&["init", "exports"]);
    assert!(proposed.stderr.contains("log is keyless"), "{proposed:?}");
    assert!(proposed.stdout.contains("keyless: true"), "{proposed:?}");
    let report =
        sandbox.json(&["sync", "exports", "warehouse", "--except", "log", "--key", "stock=qty"]);
    assert_eq!(counts(&report["tables"]["stock"]), [3, 0, 0]);
    sandbox.run(&["sync", "nowhere", "warehouse"]).refused(&["nowhere", "no tables"]);
    sandbox.run(&["sync", "exports", "copy.sqlite"]).refused(&["cannot be a warehouse"]);
}
