//! Reading a table's past: the feed of its stored changes, and its rows as of a time.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Maker, Row, Site, sorted, text};

/// What a downstream job keeps: the stored rows by key and `_valid_from`, and its last run.
#[derive(Default)]
struct Mirror {
    rows: BTreeMap<[Option<String>; 2], Row>,
    since: u64,
}

impl Mirror {
    #[track_caller]
    fn catch_up(&mut self, site: &Site) {
        let since = self.since.to_string();
        let flags = ["--stored", "--since", &since, "--out", "feed.jsonl"];
        let summary =
            site.sandbox.json(&[&["changes", &site.warehouse, "item"], &flags[..]].concat());
        self.since = summary["run"].as_u64().unwrap();
        for line in site.sandbox.read("feed.jsonl").lines() {
            let change: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
            let mut row =
                filled(change.iter().map(|(name, it)| (name.clone(), text(it))).collect());
            let (operation, _) = (row.remove("_op").flatten().unwrap(), row.remove("_run"));
            let place = ["id", "_valid_from"].map(|name| row.get(name).cloned().flatten());
            let had = match operation.as_str() {
                "delete" => self.rows.remove(&place),
                _ => self.rows.insert(place, row),
            };
            assert_eq!(had.is_none(), operation == "insert", "{line}");
        }
        let stored = sorted(site.rows("item", &[]).into_iter().map(filled));
        assert_eq!(sorted(self.rows.values().cloned()), stored);
    }
}

fn filled(mut row: Row) -> Row {
    row.retain(|_, value| value.is_some());
    row
}

pub fn the_stored_changes_replay_into_the_table(maker: Maker) {
    let (site, mut mirror) = (Site::new(maker, "item: {key: [id]}"), Mirror::default());
    site.load(1, "id,v\n1,1\n2,1\n3,1\n");
    site.load(2, "id,v\n1,2\n2,1\n4,1\n");
    mirror.catch_up(&site);
    site.plan("item: {key: [id], history: [v], deletes: soft}");
    site.load(3, "id,v,w\n1,3,\n2,1,\n");
    site.load(4, "id,v,w\n1,3,5\n2,2.5,\n4,1,\n");
    mirror.catch_up(&site);
    mirror.catch_up(&site);
    site.undo().success();
    site.plan("item: {key: [id], history: [v], deletes: soft, surrogate_key: sk}");
    site.load(5, "id,v,w\n1,3,\n2,4,\n");
    mirror.catch_up(&site);
    // A job that comes after a rename gets the earlier runs under today's names.
    site.plan(
        "item: {key: [id], history: [u], deletes: soft, surrogate_key: sk, renamed_from: {u: v}}",
    );
    site.load(6, "id,u,w\n1,5,\n2,4,\n");
    let mut mirror = Mirror::default();
    mirror.catch_up(&site);
    site.export("item", "id,u,w\n1,7,\n2,4,\n");
    site.run(4, &["--restate"]).success();
    site.sandbox.json(&["undo", "plan.yaml", "--run", "6"]);
    mirror.catch_up(&site);

    let feed = |flags: &[&str]| {
        site.sandbox.run(&[&["changes", &site.warehouse, "item", "--stored"], flags].concat())
    };
    site.sandbox.json(&["erase", "plan.yaml", "item", "--key", "id=1"]);
    let summary = feed(&["--since", "9", "--json", "--out", "feed.csv"]).json();
    assert_eq!((&summary["erasures"], &summary["inserted"]), (&json!([10]), &json!(0)));
    assert!(site.sandbox.read("feed.csv").lines().nth(1).unwrap().starts_with("10,erase,,"));
    feed(&["--since", "11"]).refused(&["has no run 11"]);
}

pub fn a_feed_with_a_gap_is_refused(maker: Maker) {
    let mut site = Site::new(maker, "item: {key: [id]}");
    site.sandbox.set("LOCKSTEP_RETENTION", "0s");
    for day in 1..=3 {
        site.load(day, &format!("id,v\n1,{day}\n"));
    }
    let feed = |since| {
        site.sandbox.run(&[
            "changes",
            &site.warehouse,
            "item",
            "--stored",
            "--since",
            since,
            "--out",
            "feed.csv",
        ])
    };
    feed("1").refused(&["run 2 is past retention", "query --run 3"]);
    assert!(!site.sandbox.path("feed.csv").exists());
    feed("2").success();
    assert_eq!(site.sandbox.read("feed.csv"), "_run,_op,id,v\n3,update,1,3\n");
    let past = ["query", &site.warehouse, "select * from item", "--as-of", "2031-01-01"];
    site.sandbox.run(&past).refused(&["item has no history of that time", "LOCKSTEP_RETENTION"]);
}

pub fn a_query_sees_every_table_as_of_a_time(maker: Maker) {
    let site = Site::new(maker, "");
    for (day, late) in [(2, "none"), (4, "none"), (6, "all"), (8, "all")] {
        site.plan(&format!("item: {{key: id, history: all}}, plain: {{key: id}}, late: {{key: id, history: {late}}}"));
        for table in ["item", "plain", "late"] {
            site.export(table, &format!("id,v\n1,{day}\n"));
        }
        site.run(day, &[]).success();
    }
    site.undo().success();
    let sql = "select v from item union all select v from plain union all select v from late";
    for (day, night) in
        [(1, None), (2, Some(2)), (3, Some(2)), (5, Some(4)), (6, Some(6)), (9, Some(6))]
    {
        let rows = site.query(sql, &["--as-of", &format!("2031-01-0{day}")]);
        assert_eq!(rows, night.map_or(Vec::new(), |v| vec![json!({"v": v}); 3]), "day {day}");
    }
    assert_eq!(site.query(sql, &["--as-of", "2031-01-09", "--run", "2"]), vec![json!({"v": 4}); 3]);
}
