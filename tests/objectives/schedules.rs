//! `lockstep schedule` and `run --watch`.

use serde_json::{Value, json};

use super::{choices, rows};
use crate::cluster::harness::{LOCKSTEP, Node, eventually};
use crate::support::{Postgres, Sandbox, counts};

const CITIES: &str = "name: cities\nwarehouse: out\ntables: {city: {from: city.csv, key: id}}\n";

fn cities(when: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("city.csv", "id,name\n1,Oulu\n");
    sandbox.write("plan.yaml", format!("{CITIES}{when}\n"));
    sandbox
}

fn wait_for_rows(sandbox: &Sandbox, table: &str, count: u64) {
    let sql = format!("select count(*) as n from {table}");
    let found = || sandbox.run(&["query", "out", &sql, "--json"]).stdout;
    eventually(found, || found().contains(&format!("{{\"n\":{count}}}")));
}

#[cfg(feature = "etcd")]
#[test]
fn a_cron_schedule_goes_on_under_a_new_leader_until_it_is_removed() {
    let (etcd, sandbox) =
        (crate::support::Etcd::start(), cities("schedule: '* * * * * * Asia/Kolkata'"));
    let flags = ["--etcd", &etcd.url, "--leader-lease", "3s"];
    let leader = Node::server(&sandbox, "coordinator", &flags);
    leader.wait_for("INFO leading");
    let follower = Node::server(&sandbox, "coordinator", &flags);
    let both = format!("{},{}", follower.url, leader.url);
    let _worker = Node::worker(&sandbox, &both, &[]);
    let call = |words: &[&str]| sandbox.run(&[words, &["--json", "--coordinator", &both]].concat());

    assert_eq!(
        call(&["schedule", "add", "plan.yaml"]).json()["rule"],
        "at * * * * * * Asia/Kolkata"
    );
    leader.wait_for("run ended");
    drop(leader);
    follower.wait_for("run submitted");
    let fired = call(&["schedule", "list"]).json()["schedules"][0]["runs"].as_u64().unwrap();
    call(&["schedule", "remove", "cities"]).success();
    call(&["schedule", "remove", "cities"]).refused(&["no plan called `cities`"]);

    let runs = call(&["cluster", "list", "--limit", "500"]).json()["runs"].take();
    let seconds = runs.as_array().unwrap().iter().map(|run| &run["run"].as_str().unwrap()[..15]);
    let seconds: Vec<_> = seconds.collect();
    assert!(seconds.len() as u64 >= fired && seconds.is_sorted_by(|a, b| a > b), "{runs:#}");
}

#[test]
fn watching_outlasts_a_bad_export_and_leaves_no_schedule_behind() {
    let sandbox = cities("objectives: {cycle: 300ms}");
    let watcher = Node::start(&sandbox, &[LOCKSTEP, "run", "plan.yaml", "--watch"]);
    let export = |text: &str| {
        std::fs::rename(sandbox.write("next.csv", text), sandbox.path("city.csv")).unwrap()
    };
    wait_for_rows(&sandbox, "city", 1);
    export("id,name\n1,Oulu\n1,Pune\n");
    watcher.wait_for("error:");
    export("id,name\n1,Oulu\n2,Pune\n");
    wait_for_rows(&sandbox, "city", 2);
    watcher.signal("INT");
    assert!(watcher.finish().success().contains("Committed 1 change"));
    assert_eq!(sandbox.json(&["run", "plan.yaml"])["scheduled"], false);
}

#[test]
fn a_periodic_extract_reads_only_the_new_range_and_keeps_the_rest() {
    let (source, sandbox) = (Postgres::shared().database(), Sandbox::new());
    source.execute("create table sale (id int, at timestamptz); insert into sale values (1, '2001-01-01'), (2, now())");
    let plan = |covers: &str| {
        let table =
            format!("{{key: id, query: 'select * from sale where at >= $range_start'{covers}}}");
        let head =
            format!("source: '{}'\nwarehouse: out\nobjectives: {{cycle: 300ms}}", source.url);
        sandbox.write("plan.yaml", format!("{head}\ntables:\n  sale: {table}\n"));
    };
    plan("");
    sandbox.run(&["run", "plan.yaml"]).refused(&["would delete all older rows", "where:"]);
    plan(", where: 'at >= $range_start'");
    let watcher = Node::start(&sandbox, &[LOCKSTEP, "run", "plan.yaml", "--watch", "--json"]);
    wait_for_rows(&sandbox, "sale", 2);
    source.execute("insert into sale values (3, now())");
    wait_for_rows(&sandbox, "sale", 3);
    watcher.signal("INT");

    let lines = watcher.finish().success();
    let runs: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(choices(&runs[0], "extract"), ["plan: all time"]);
    assert!(choices(&runs[1], "extract")[0].starts_with("plan: from "));
    assert_eq!(rows(&sandbox, "out", "select min(id) as id from sale"), json!([{"id": 1}]));
    assert_eq!(counts(&sandbox.json(&["run", "plan.yaml"])["tables"]["sale"]), [0, 0, 0]);
}

#[test]
fn a_periodic_extract_reads_a_range_again_once_its_load_was_undone() {
    let sandbox = Sandbox::new();
    sandbox.write("sale.csv", "id,at\n1,2001-01-01 00:00:00\n");
    let nodes = "nodes:\n  all: {op: read, from: sale.csv}\n  \
                 new: {op: filter, input: all, where: at >= $range_start}";
    let tables = "tables: {sale: {input: new, key: id, where: at >= $range_start}}";
    sandbox.write(
        "plan.yaml",
        format!("warehouse: out\nobjectives: {{cycle: 300ms}}\n{nodes}\n{tables}"),
    );
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let worker = Node::worker(&sandbox, &coordinator.url, &[]);
    sandbox.run(&["schedule", "add", "plan.yaml", "--coordinator", &coordinator.url]).success();
    eventually(|| coordinator.log(), || coordinator.lines("run ended").len() >= 2);
    worker.signal("TERM");
    worker.finish().success();

    // The coordinator hears nothing of these.
    while sandbox.run(&["undo", "plan.yaml"]).code == Some(0) {}
    wait_for_rows(&sandbox, "sale", 0);
    let _worker = Node::worker(&sandbox, &coordinator.url, &[]);
    wait_for_rows(&sandbox, "sale", 1);
}

#[test]
fn a_schedule_that_cannot_work_is_refused_with_the_way_out() {
    for (when, words) in [
        ("", "does not say when to run"),
        ("schedule: nightly", "0 2 * * *"),
        ("schedule: '0 2 * * * Europe/Pariss'", "`Europe/Pariss` is no time zone"),
        ("schedule: '0 0 30 2 *'", "never comes"),
        ("resources: {memory: lots}", "such as 2GiB"),
    ] {
        cities(when).run(&["run", "plan.yaml", "--watch"]).refused(&[words]);
    }
}
