//! A released coordinator's runs are still listed, and its overdue schedule fires once.

use serde_json::{Value, json};

use super::{copy, rows, unpacked};
use crate::cluster::harness::{Node, eventually};
use crate::support::Sandbox;

#[test]
fn a_coordinator_goes_on_from_its_state_in_sqlite() {
    go_on(unpacked("sqlite"), &[]);
}

#[cfg(feature = "etcd")]
#[test]
fn a_coordinator_goes_on_from_its_state_in_etcd() {
    use crate::support::{Etcd, output_of, python_script};

    let (sandbox, etcd) = (unpacked("etcd"), Etcd::start());
    let restore = "import json, sys, urllib.request
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for pair in json.load(open('keys.json'))['kvs']:
    body = json.dumps({'key': pair['key'], 'value': pair['value']})
    direct.open(sys.argv[1] + '/v3/kv/put', body.encode())";
    output_of(python_script(restore).arg(&etcd.url).current_dir(sandbox.root()));
    go_on(sandbox, &["--etcd", &etcd.url]);
}

fn go_on(mut sandbox: Sandbox, flags: &[&str]) {
    copy(&sandbox, "scheduled.yaml", "plan.yaml");
    copy(&sandbox, "exports/night2/city.csv", "exports/city.csv");
    let places = ["exports", "lake"].map(|it| format!("{it}: {}\n", sandbox.path(it).display()));
    sandbox.write("connections.yaml", places.concat());
    let coordinator = Node::server(&sandbox, "coordinator", flags);
    coordinator.wait_for("INFO leading");
    sandbox.set("LOCKSTEP_COORDINATOR", &coordinator.url);
    let _worker = Node::worker(&sandbox, &coordinator.url, &["--connections", "connections.yaml"]);

    let runs = || sandbox.json(&["cluster", "list"])["runs"].as_array().unwrap().clone();
    let states = || runs().iter().map(|run| run["state"].clone()).collect::<Value>();
    let ended = json!(["succeeded", "succeeded", "failed", "succeeded"]);
    eventually(|| states().to_string(), || states() == ended);
    let failed = runs()[2]["run"].as_str().unwrap().to_owned();
    sandbox.run(&["cluster", "watch", &failed]).refused(&["duplicate key id = 1"]);
    let schedule = sandbox.json(&["schedule", "list"])["schedules"][0].take();
    assert_eq!((&schedule["plan"], &schedule["runs"]), (&json!("cities"), &json!(2)));

    let cities = || rows(&sandbox, "lake", "select id, name, _valid_to is null from city");
    assert_eq!(cities(), ["1,Oulu,true", "2,Poona,true", "2,Pune,false", "3,Lima,true"]);
    sandbox.run(&["undo", "plan.yaml"]).success();
    assert_eq!(cities(), ["1,Oulu,true", "2,Pune,true", "3,Lima,true"]);
}
