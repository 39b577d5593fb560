//! Events in each warehouse: how they are stored, and those that a plan cannot take.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Postgres, S3, Sandbox};
use crate::warehouse::files_below;

const PLAN: &str = "
name: live
source: .
nodes:
  orders: {op: events, stream: orders, columns: {number: integer, product: text, qty: integer}}
  product: {op: read}
  priced: {op: lookup, input: [orders, product], on: [product]}
  each: {op: function, input: priced, set: {share: price / qty}}
tables:
  sale: {input: each, key: number}
";

struct Shop {
    sandbox: Sandbox,
    warehouse: String,
}

impl Shop {
    fn new(warehouse: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("plan.yaml", PLAN);
        sandbox.write("product.csv", "product,price\ntea,6\n");
        Self { sandbox, warehouse: warehouse.to_owned() }
    }

    fn push(&self, orders: &[(&str, u32, &str, u32)]) {
        let line = |&(id, number, product, qty): &(&str, u32, &str, u32)| {
            json!({"id": id, "number": number, "product": product, "qty": qty}).to_string() + "\n"
        };
        self.sandbox.write("events.jsonl", orders.iter().map(line).collect::<String>());
        let push = ["push", "plan.yaml", "orders", "events.jsonl", "--warehouse", &self.warehouse];
        self.sandbox.json(&push);
    }

    fn run(&self) -> Finished {
        self.sandbox.run(&["run", "plan.yaml", "--json", "--warehouse", &self.warehouse])
    }

    fn notes(&self) -> Vec<String> {
        serde_json::from_value(self.run().json()["tables"]["sale"]["notes"].take()).unwrap()
    }

    fn sold(&self, flags: &[&str]) -> Value {
        let sql = "select string_agg(cast(number as text), ' ' order by number) as sold from sale";
        let answer = self.sandbox.json(&[&["query", &self.warehouse, sql], flags].concat());
        answer["rows"][0]["sold"].clone()
    }
}

#[test]
fn an_event_that_fails_is_set_aside_reported_and_taken_once_it_passes() {
    let database = Postgres::shared().database();
    for warehouse in ["out", &database.url] {
        let shop = Shop::new(warehouse);
        shop.push(&[("a", 1, "tea", 1), ("odd", 2, "mate", 1), ("c", 3, "tea", 2)]);
        let notes = shop.notes();
        let [note] = &notes[..] else { panic!("{notes:?}") };
        assert!(note.contains("event `odd`") && note.contains("product = mate"), "{note}");
        assert_eq!(shop.sold(&[]), "1 3");
        let ledger = shop.sandbox.json(&["ledger", warehouse]);
        assert_eq!(ledger["runs"][0]["tables"]["sale"]["notes"], json!(notes));

        shop.push(&[("d", 4, "tea", 1)]);
        assert_eq!(shop.sold(&["--live", "plan.yaml"]), "1 3 4");
        assert_eq!(shop.notes(), notes);
        shop.sandbox.write("product.csv", "product,price\ntea,6\nmate,8\n");
        assert_eq!(shop.notes(), [""; 0]);
        assert_eq!(shop.sold(&[]), "1 2 3 4");

        // An event that a run has taken is never dropped: now the export is at fault.
        shop.sandbox.write("product.csv", "product,price\ntea,6\n");
        shop.push(&[("e", 5, "tea", 1)]);
        shop.run().refused(&["node `priced`", "product = mate"]);
        assert_eq!(shop.sold(&[]), "1 2 3 4");
        let left = files_below(shop.sandbox.root());
        assert!(!left.iter().any(|path| path.contains("scratch/")), "{left:?}");
    }
}

#[test]
fn whatever_an_event_breaks_the_others_load() {
    let shop = Shop::new("out");
    shop.push(&[("a", 1, "tea", 1)]);
    shop.notes();
    shop.push(&[("none", 2, "tea", 0), ("again", 1, "tea", 2), ("d", 4, "tea", 1)]);
    let notes = shop.notes();
    let [zero, twice] = &notes[..] else { panic!("{notes:?}") };
    assert!(zero.contains("event `none`") && zero.contains("zero"), "{zero}");
    assert!(twice.contains("event `again`") && twice.contains("duplicate key"), "{twice}");
    assert_eq!(shop.sold(&[]), "1 4");

    shop.sandbox.write("plan.yaml", PLAN.replace("price / qty", "'price / nullif(qty, 0)'"));
    assert_eq!(shop.notes().len(), 1);
    assert_eq!(shop.sold(&[]), "1 2 4");
    // A mistake in the plan is no event's fault.
    shop.push(&[("e", 5, "tea", 1)]);
    shop.sandbox.write("plan.yaml", PLAN.replace("/ qty", "/ qyt"));
    shop.run().refused(&["node `each`", "qyt"]);
}

#[test]
fn pushes_that_race_or_are_killed_while_they_merge_count_once() {
    let (database, s3) = (Postgres::shared().database(), S3::shared());
    for warehouse in ["out", &database.url, &s3.bucket()] {
        let mut shop = Shop::new(warehouse);
        s3.env().into_iter().for_each(|(name, value)| shop.sandbox.set(name, value));
        let push = |number: u32| {
            let file = format!("{number}.jsonl");
            let order = json!({"id": number, "number": number, "product": "tea", "qty": 1});
            shop.sandbox.write(&file, order.to_string());
            shop.sandbox.command(&["push", "plan.yaml", "orders", &file, "--warehouse", warehouse])
        };
        (1..=7).for_each(|number| assert!(push(number).output().unwrap().status.success()));
        // The eighth push is the first to merge. Each kill comes one step later.
        for step in ["1", "2", "3"] {
            let killed = push(8).env("LOCKSTEP_CRASH_AT", step).output().unwrap();
            assert_eq!(killed.status.code(), Some(137));
        }
        shop.notes();
        assert_eq!(shop.sold(&[]), "1 2 3 4 5 6 7 8");

        std::thread::scope(|scope| {
            // Each writer also repeats some of its neighbour's events.
            let writers = [7, 15, 23].map(|first| Vec::from_iter((first..first + 10).map(push)));
            for pushes in writers {
                let succeeds = |mut push: Command| assert!(push.output().unwrap().status.success());
                scope.spawn(move || pushes.into_iter().for_each(succeeds));
            }
        });
        shop.notes();
        let all: Vec<_> = (1..=32).map(|number| number.to_string()).collect();
        assert_eq!(shop.sold(&[]), all.join(" "));
    }
    let kept = "select (select count(*) from _lockstep.events) < 16,
        (select count(*) from _lockstep.merged_events) between 1 and 4";
    assert_eq!(database.rows(kept), ["t|t"]);
}
