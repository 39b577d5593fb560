//! Workers share a diff, and come and go.

use std::collections::BTreeSet;

use serde_json::Value;

use super::harness::{Interrupted, LOCKSTEP, Node, many_tables};
use crate::support::{Sandbox, counts};

/// Just enough for four partitions.
const ROWS: u64 = 110_000;

fn large_table(night: u64) -> String {
    let row = |place: u64| {
        let id = place * (7919 + night * 8) % ROWS + night * 100;
        format!("{id},{}\n", id % 50 + u64::from(id.is_multiple_of(10)) * night)
    };
    format!("id,value\n{}", (0..ROWS).map(row).collect::<String>())
}

fn large_plan() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("plan.yaml", "source: .\nwarehouse: out\ntables: {item: {key: id, history: all}}");
    sandbox.write("item.csv", large_table(0));
    sandbox
}

fn digest(sandbox: &Sandbox, warehouse: &str) -> Value {
    let sql =
        "select count(*), count(_valid_to), sum(id * value), sum(id), min(_valid_to) from item";
    sandbox.json(&["query", warehouse, sql])
}

fn sharers(report: &Value) -> BTreeSet<&str> {
    let shares = report["tables"]["item"]["shares"].as_array().unwrap().iter();
    shares.filter(|it| it["partitions"] != 0).map(|it| it["worker"].as_str().unwrap()).collect()
}

#[test]
fn three_workers_share_one_diff_and_get_the_embedded_result() {
    let sandbox = large_plan();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let workers = [(); 3].map(|()| Node::worker(&sandbox, &coordinator.url, &[]));
    for (night, as_of) in [(0, "2031-01-01"), (1, "2031-01-02")] {
        sandbox.write("item.csv", large_table(night));
        let shared = Node::client(&sandbox, &coordinator.url, &["--as-of", as_of]);
        let alone = sandbox.json(&["run", "plan.yaml", "--warehouse", "alone", "--as-of", as_of]);
        let shared = shared.finish().json();
        assert_eq!(sharers(&shared), workers.iter().map(|worker| worker.url.as_str()).collect());
        let expected = [[ROWS, 0, 0], [100, (ROWS - 100) / 10, 100]][night as usize];
        assert_eq!([&shared, &alone].map(|it| counts(&it["tables"]["item"])), [expected; 2]);
    }
    assert_eq!(digest(&sandbox, "out"), digest(&sandbox, "alone"));
}

#[test]
fn a_frozen_peer_costs_one_attempt() {
    let sandbox = large_plan();
    let coordinator = Node::server(&sandbox, "coordinator", &["--worker-lease", "3s"]);
    let workers = [(); 2].map(|()| Node::worker(&sandbox, &coordinator.url, &[]));
    let client = Node::client(&sandbox, &coordinator.url, &[]);
    coordinator.wait_for("stage started|load item");
    let leads = coordinator.lines("stage started|load item")[0].contains(&workers[0].url);
    let (leader, peer) = (&workers[usize::from(!leads)], &workers[usize::from(leads)]);
    peer.signal("STOP");
    let report = client.finish().json();
    assert_eq!(counts(&report["tables"]["item"]), [ROWS, 0, 0]);
    assert_eq!(sharers(&report), [leader.url.as_str()].into());
    assert_eq!(coordinator.lines("stage failed|was lost").len(), 1);

    let before = digest(&sandbox, "out");
    peer.signal("CONT");
    super::harness::eventually(
        || coordinator.log(),
        || coordinator.lines("worker joined").len() == 3,
    );
    assert_eq!(digest(&sandbox, "out"), before);
}

#[test]
fn a_run_waits_for_a_worker_and_outlives_it() {
    let sandbox = many_tables();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let client = Node::client(&sandbox, &coordinator.url, &Interrupted::FLAGS);
    client.wait_for("Waiting for a worker");
    let worker = Node::worker(&sandbox, &coordinator.url, &[]);
    let run = Interrupted::midway(client, &coordinator, &[&worker]);
    drop(worker);
    coordinator.wait_for("stage failed|was lost");
    let _successor = Node::worker(&sandbox, &coordinator.url, &[]);
    run.ends_as_if_nothing_happened(&sandbox);
}

#[test]
fn a_worker_drains_without_costing_an_attempt() {
    let sandbox = many_tables();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let worker = Node::worker(&sandbox, &coordinator.url, &[]);
    let client = Node::client(&sandbox, &coordinator.url, &Interrupted::FLAGS);
    let mut run = Interrupted::midway(client, &coordinator, &[&worker]);
    worker.signal("TERM");
    worker.signal("CONT");
    assert_eq!(worker.finish().code, Some(0));
    assert!(run.client.is_running());
    let _successor = Node::worker(&sandbox, &coordinator.url, &[]);
    run.ends_as_if_nothing_happened(&sandbox);
    assert_eq!(coordinator.lines("stage failed"), [""; 0]);
}

#[test]
fn a_restarted_coordinator_resumes_from_sqlite() {
    let sandbox = many_tables();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let (url, address) = (coordinator.url.clone(), coordinator.address().to_owned());
    let worker = Node::worker(&sandbox, &url, &[]);
    let client = Node::client(&sandbox, &url, &Interrupted::FLAGS);
    let run = Interrupted::midway(client, &coordinator, &[&worker]);
    drop(coordinator);
    let _successor = Node::start(&sandbox, &[LOCKSTEP, "coordinator", "--listen", &address]);
    worker.signal("CONT");
    run.ends_as_if_nothing_happened(&sandbox);
}

#[test]
fn ctrl_c_cancels_an_embedded_run_and_leaves_no_file() {
    let mut sandbox = large_plan();
    sandbox.set("LOCKSTEP_LOG", "lockstep=info");
    let run = Node::start(&sandbox, &[LOCKSTEP, "run", "plan.yaml"]);
    run.wait_for("stage started|load item");
    run.signal("INT");
    run.finish().refused(&["cancelled; no table has changed"]);
    let files = crate::support::output_of(
        sandbox.program("find").args([".", "-path", "./out/*", "-type", "f"]),
    );
    assert_eq!(files, "");
}
