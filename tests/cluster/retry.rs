//! A retry never brings back an old plan or old data.

use serde_json::json;

use super::harness::Node;
use crate::support::{Finished, Sandbox};

const PLAN: &str = "name: shop\nsource: ${NIGHT}\nwarehouse: out\ntables: {city: {key: id}}\nschedule: '0 0 29 2 *'";

struct Cluster {
    sandbox: Sandbox,
    url: String,
    _nodes: [Node; 2],
}

impl Cluster {
    /// With the id of a run that failed, whose export has since arrived.
    fn after_a_failure() -> (Self, String) {
        let mut sandbox = Sandbox::new();
        sandbox.set("NIGHT", "monday");
        sandbox.write("plan.yaml", PLAN);
        sandbox.write("tuesday/city.csv", "id,name\n1,Tuesday\n");
        let coordinator = Node::server(&sandbox, "coordinator", &[]);
        let worker = Node::worker(&sandbox, &coordinator.url, &[]);
        let cluster = Self { sandbox, url: coordinator.url.clone(), _nodes: [coordinator, worker] };
        let failed = cluster.start(&["submit", "plan.yaml"]);
        cluster.call(&["cluster", "watch", &failed]).refused(&["monday"]);
        cluster.sandbox.write("monday/city.csv", "id,name\n1,Monday\n");
        (cluster, failed)
    }

    fn call(&self, words: &[&str]) -> Finished {
        self.sandbox.run(&[words, &["--coordinator", &self.url]].concat())
    }

    fn start(&self, words: &[&str]) -> String {
        self.call(&[&["cluster"], words].concat()).success().trim().to_owned()
    }

    #[track_caller]
    fn holds(&self, name: &str) {
        let found = self.sandbox.json(&["query", "out", "select name from city"]);
        assert_eq!(found["rows"], json!([{"name": name}]));
    }
}

#[test]
fn a_retry_is_refused_once_the_plan_was_corrected_or_ran_again() {
    let (mut cluster, failed) = Cluster::after_a_failure();
    let retry = ["cluster", "retry", &failed];
    cluster.sandbox.write("plan.yaml", PLAN.replace("key: id", "key: id, history: all"));
    cluster.call(&retry).refused(&["has since been changed", "plan.yaml", "lockstep run"]);

    cluster.sandbox.write("plan.yaml", PLAN);
    cluster.sandbox.set("NIGHT", "tuesday");
    cluster.call(&["schedule", "add", "plan.yaml"]).success();
    cluster.call(&retry).refused(&["has since been changed, in its schedule"]);
    cluster.call(&["schedule", "remove", "shop"]).success();
    cluster.call(&["run", "plan.yaml", "--dry-run"]).success();
    cluster.call(&retry).refused(&["has since been changed, in run"]);
    cluster.call(&["run", "plan.yaml"]).success();
    cluster.call(&retry).refused(&[&failed, "overwrite newer data"]);
    cluster.holds("Tuesday");
}

#[test]
fn a_retry_fails_while_a_later_load_from_elsewhere_stands() {
    let (cluster, mut failed) = Cluster::after_a_failure();
    cluster
        .sandbox
        .write("other.yaml", "source: tuesday\nwarehouse: out\ntables: {city: {key: id}}");
    cluster.sandbox.run(&["run", "other.yaml"]).success();
    // A retry of the retry is no newer than the first run.
    for _ in 0..2 {
        failed = cluster.start(&["retry", &failed]);
        cluster
            .call(&["cluster", "watch", &failed])
            .refused(&["table city has newer data", "run 1"]);
        cluster.holds("Tuesday");
    }
    cluster.sandbox.run(&["undo", "other.yaml"]).success();
    cluster.call(&["cluster", "watch", &cluster.start(&["retry", &failed])]).success();
    cluster.holds("Monday");
}

#[test]
fn a_retried_undo_takes_back_no_later_load() {
    let (cluster, _) = Cluster::after_a_failure();
    cluster.call(&["undo", "plan.yaml"]).refused(&["no load"]);
    let runs = cluster.call(&["cluster", "list", "--json"]).json();
    cluster.sandbox.run(&["run", "plan.yaml"]).success();
    let retried = cluster.start(&["retry", runs["runs"][0]["run"].as_str().unwrap()]);
    cluster.call(&["cluster", "watch", &retried]).refused(&["`shop` has newer data"]);
    cluster.holds("Monday");
}
