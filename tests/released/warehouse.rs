//! A released warehouse takes another night, and gives it back.

use serde_json::json;

use super::{copy, rows, unpacked};
use crate::support::{Postgres, Sandbox, counts, output_of};
use crate::warehouse::erasure::holders;

const TABLES: [&str; 5] = ["city", "customer", "product", "reading", "revenue"];
const CUSTOMERS: &str = "select id, email, previous_email, tier, city_id, \
    _valid_from, _valid_to, _deleted_at from customer";
/// With the first, a load cleans up all that it may. With the second, every run can be undone.
const RETENTIONS: [&str; 2] = ["7 days", "1000 years"];

#[test]
fn a_delta_warehouse_loads_a_night_and_undoes_it() {
    for retention in RETENTIONS {
        load_and_undo(unpacked("delta"), "warehouse", retention);
    }
}

#[test]
fn a_postgres_warehouse_loads_a_night_and_undoes_it() {
    for retention in RETENTIONS {
        let (sandbox, warehouse) = restored();
        load_and_undo(sandbox, &warehouse, retention);
    }
}

fn restored() -> (Sandbox, String) {
    let (sandbox, database) = (unpacked("postgres"), Postgres::shared().database());
    let mut restore = database.psql(r"\set ON_ERROR_STOP on");
    output_of(restore.arg("-f").arg(sandbox.path("dump.sql")));
    std::fs::remove_file(sandbox.path("dump.sql")).unwrap();
    (sandbox, database.url)
}

#[test]
fn a_released_warehouse_feeds_a_job_and_forgets_a_person() {
    for (mut sandbox, warehouse) in [(unpacked("delta"), "warehouse".to_owned()), restored()] {
        sandbox.set("LOCKSTEP_RETENTION", RETENTIONS[1]);
        deliver_night3(&sandbox);
        std::fs::remove_file(sandbox.path("orders.jsonl")).unwrap();
        let feed = sandbox.json(&["changes", &warehouse, "customer", "--stored", "--since", "0"]);
        let [inserted, _, deleted] = counts(&feed);
        assert_eq!(inserted - deleted, 6);

        let on_plan =
            |words: &[&str]| sandbox.json(&[words, &["--warehouse", &warehouse]].concat());
        let holders = || holders(&sandbox, &warehouse, &["cy@", "jam"]);
        assert_ne!(holders(), [""; 0]);
        on_plan(&["erase", "plan.yaml", "city", "--key", "id=3", "--cascade"]);
        on_plan(&["erase", "plan.yaml", "revenue", "--key", "product=jam"]);
        assert_eq!(holders(), [""; 0]);
        on_plan(&["undo", "plan.yaml"]);
        on_plan(&["run", "plan.yaml", "--as-of", "2024-03-04"]);
        assert_eq!(holders(), [""; 0]);
    }
}

/// Slots night 3 in between the two that the release loaded, takes the first out, and undoes both.
fn repair(sandbox: &Sandbox, warehouse: &str) {
    let on_plan = |command: &str, more: &[&str]| {
        sandbox.json(&[&[command, "plan.yaml", "--warehouse", warehouse], more].concat())
    };
    let tiers = "select tier, city_id, _valid_from, _valid_to from customer where id = 1";
    on_plan("run", &["--as-of", "2024-03-01T12:00:00Z", "--restate"]);
    let late = "gold,4,2024-03-01T12:00:00Z,";
    assert_eq!(
        rows(sandbox, warehouse, tiers),
        [
            "basic,1,2024-03-01,2024-03-01T12:00:00Z",
            "gold,1,2024-03-02,",
            &format!("{late}2024-03-02")
        ]
    );
    on_plan("undo", &["--run", "1"]);
    assert_eq!(
        rows(sandbox, warehouse, tiers),
        ["gold,1,2024-03-02,", &format!("{late}2024-03-02")]
    );
    on_plan("undo", &[]);
    on_plan("undo", &[]);
}

fn load_and_undo(mut sandbox: Sandbox, warehouse: &str, retention: &str) {
    sandbox.set("LOCKSTEP_RETENTION", retention);
    let rows = |sql: &str| rows(&sandbox, warehouse, sql);
    let everything = || TABLES.map(|table| rows(&format!("select * from {table}")));
    let on_plan = |command: &str, more: &[&str]| {
        sandbox.json(&[&[command, "plan.yaml", "--warehouse", warehouse], more].concat())
    };
    let ledger = sandbox.json(&["ledger", warehouse])["runs"].take();
    let kinds: Vec<_> = ledger.as_array().unwrap().iter().map(|it| &it["action"]["kind"]).collect();
    assert_eq!(json!(kinds), json!(["undo", "load", "load", "load"]));
    let before = everything();

    deliver_night3(&sandbox);
    on_plan("push", &["orders", "orders.jsonl"]);
    let loaded = on_plan("run", &["--as-of", "2024-03-04"]);
    assert_eq!(
        TABLES.map(|table| counts(&loaded["tables"][table])),
        [[1, 0, 1], [1, 2, 1], [1, 0, 0], [0, 1, 0], [1, 1, 0]]
    );
    assert_eq!(rows("select * from city"), ["1,Oulu", "2,Poona", "4,Graz"]);
    assert_eq!(
        rows(CUSTOMERS),
        [
            "1,ada@a.example,,basic,1,2024-03-01,2024-03-02,",
            "1,ada@a.example,,gold,1,2024-03-02,2024-03-04,",
            "1,ada@a.example,,gold,4,2024-03-04,,",
            "2,bo@c.example,bo@b.example,basic,2,2024-03-01,,",
            "3,cy@a.example,,gold,1,2024-03-04,,",
            "3,cy@a.example,,gold,3,2024-03-01,2024-03-02,",
            "3,cy@a.example,,gold,3,2024-03-02,2024-03-04,2024-03-02",
            "4,di@a.example,,basic,1,2024-03-01,2024-03-04,",
            "4,di@a.example,,basic,1,2024-03-04,,2024-03-04",
        ]
    );
    // The night that was undone took 7 and 8.
    let keys = rows("select customer_sk from customer");
    assert_eq!(keys, ["1", "10", "11", "2", "3", "4", "5", "6", "9"]);
    assert_eq!(
        rows("select * from product"),
        [
            "1,007,5.50,0.25,true,2023-01-31,08:30:00,2023-01-31T06:00:00,2023-01-31T04:00:00Z,,2024-03-01,",
            "2,A-2,19.99,1.5,false,2023-02-03,17:00:00,2023-02-03T07:15:30,2023-02-03T07:15:30Z,,2024-03-01,2024-03-02",
            "2,A-2,21.00,1.5,false,2023-02-03,17:00:00,2023-02-03T07:15:30,2023-02-03T07:15:30Z,,2024-03-02,",
            "3,,1200.00,,true,2023-05-04,,,,,2024-03-04,",
        ]
    );
    assert_eq!(rows("select count(*), sum(id * level) from reading"), ["32768,7"]);
    assert_eq!(rows("select * from revenue"), ["jam,4.00", "tea,4.25"]);

    on_plan("undo", &[]);
    assert!(everything() == before, "the undo left other rows than the release did");
    if retention == RETENTIONS[1] {
        repair(&sandbox, warehouse);
        assert!(everything() == before, "undoing the repairs left other rows than the release did");
        on_plan("undo", &[]);
        assert_eq!(rows("select * from city"), ["1,Oulu", "2,Pune", "3,Lima"]);
        assert_eq!(rows("select count(*), count(_valid_to) from customer"), ["4,0"]);
    }
}

fn deliver_night3(sandbox: &Sandbox) {
    copy(sandbox, "plan.yaml", "plan.yaml");
    for table in ["city", "customer", "product"] {
        copy(sandbox, &format!("exports/night3/{table}.csv"), &format!("exports/{table}.csv"));
    }
    let readings: String = (1..=32_768).map(|id| format!("{id},{}\n", u8::from(id == 7))).collect();
    sandbox.write("exports/reading.csv", format!("id,level\n{readings}"));
    // The first has the id of a stored event, so it does not count.
    let orders = [("o-1", 100.0), ("o-4", 0.5)]
        .map(|(id, amount)| json!({"id": id, "product": "tea", "amount": amount}).to_string());
    sandbox.write("orders.jsonl", orders.join("\n"));
}
