//! Pushed events, from the acknowledgement to the view.

use serde_json::{Value, json};

use super::rows;
use crate::cluster::harness::{LOCKSTEP, Node, eventually};
use crate::support::{Finished, Postgres, Sandbox};

const PLAN: &str = "
name: live
warehouse: out
objectives: {freshness: 5s}
nodes:
  orders: {op: events, stream: orders, columns: {product: text, amount: 'decimal(9,2)'}}
  total: {op: aggregate, input: orders, by: [product], set: {orders: count(*)}}
tables:
  sold: {input: total, key: product}
";
const SOLD: &str = "select sum(orders) as n from sold";

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("plan.yaml", PLAN);
    sandbox
}

fn push(sandbox: &Sandbox, lines: &str, flags: &[&str]) -> Finished {
    sandbox.write("events.jsonl", lines);
    sandbox.run(&[&["push", "plan.yaml", "orders", "events.jsonl"], flags].concat())
}

fn order(id: u64) -> String {
    format!("{}\n", json!({"id": id, "product": "a secret tea", "amount": 2.5}))
}

#[test]
fn a_pushed_event_shows_in_the_view_within_five_seconds_also_after_a_restart() {
    let sandbox = shop();
    let mut coordinator = Node::server(&sandbox, "coordinator", &[]);
    let (url, address) = (coordinator.url.clone(), coordinator.address().to_owned());
    let (_worker, cluster) = (Node::worker(&sandbox, &url, &[]), ["--coordinator", &url]);
    let call = |words: &[&str]| sandbox.json(&[words, &cluster].concat());
    push(&sandbox, &order(1), &cluster).refused(&["no plan called `live`"]);
    call(&["schedule", "add", "plan.yaml"]);
    coordinator.wait_for("run ended");

    let mut pushed = 0;
    for restarts in [false, true] {
        // The run measures its own freshness. Other tests may starve one run, but not three.
        let is_in_time = (0..3).any(|_| {
            pushed += 1;
            push(&sandbox, &(order(1) + &order(pushed)), &cluster).success();
            if restarts {
                coordinator.signal("KILL");
                eventually(String::new, || !coordinator.is_running());
                coordinator =
                    Node::start(&sandbox, &[LOCKSTEP, "coordinator", "--listen", &address]);
            }
            let mut newest = Value::Null;
            eventually(
                || coordinator.log(),
                || {
                    std::thread::sleep(std::time::Duration::from_millis(200));
                    let is_taken =
                        call(&["schedule", "list"])["schedules"][0]["events_since"].is_null();
                    newest = call(&["cluster", "list"])["runs"][0].take();
                    is_taken && newest["state"] == "succeeded"
                },
            );
            assert_eq!(rows(&sandbox, "out", SOLD), json!([{"n": pushed}]));
            println!("restarted: {restarts}; {}", newest["objectives"][0]);
            newest["objectives"][0]["state"] == "met"
        });
        assert!(is_in_time);
    }
    push(&sandbox, r#"{"id": 9, "amount": "much"}"#, &cluster).refused(&["event `9`", "`much`"]);
    for file in ["state/coordinator.db", "state/coordinator.db-wal"] {
        let state = std::fs::read(sandbox.path(file)).unwrap();
        assert!(!String::from_utf8_lossy(&state).contains("a secret tea"));
    }
}

#[test]
fn a_live_query_includes_events_in_flight_and_each_counts_once() {
    let database = Postgres::shared().database();
    for warehouse in ["out", &database.url] {
        let (sandbox, flags) = (shop(), ["--warehouse", warehouse]);
        push(&sandbox, &(order(1) + &order(2)), &flags).success();
        sandbox.json(&[&["run", "plan.yaml"][..], &flags].concat());
        push(&sandbox, &(order(2) + &order(3) + &order(3)), &flags).success();
        let live = sandbox.json(&["query", warehouse, SOLD, "--live", "plan.yaml"]);
        assert_eq!(live["rows"], json!([{"n": 3}]));
        assert_eq!(rows(&sandbox, warehouse, SOLD), json!([{"n": 2}]));
    }
}

#[test]
fn an_event_that_no_run_could_read_is_refused_with_its_whole_batch() {
    let sandbox = shop();
    for (line, words) in [
        (r#"{"id": 2, "amount": 1.234}"#, "column `amount`: `1.234`"),
        (r#"{"id": 2, "prodcut": "tea"}"#, "no column `prodcut`"),
        (r#"{"id": 2, "product": "a", "Product": "b"}"#, "twice"),
        (r#"{"product": "tea"}"#, "line 2: the event has no `id`"),
        (r#"{"id": ""}"#, "its own id"),
        ("[1]", "line 2: this is no JSON object"),
    ] {
        push(&sandbox, &format!("{}{line}\n", order(1)), &[]).refused(&[words]);
    }
    sandbox.run(&["push", "plan.yaml", "ordres"]).refused(&["its streams are: orders"]);
    assert!(!sandbox.path("out").exists());
}
