//! An erasure on a cluster.

use super::api::one_table;
use super::harness::Node;
use crate::support::counts;
use crate::warehouse::erasure::holders;

#[test]
fn an_erasure_outlasts_its_coordinator_and_leaves_nothing_in_the_state() {
    let mut sandbox = one_table();
    sandbox.write("plan.yaml", "source: exports\nwarehouse: out\ntables: {city: {key: name}}");
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    sandbox.set("LOCKSTEP_COORDINATOR", &coordinator.url);
    let worker = Node::worker(&sandbox, &coordinator.url, &[]);
    sandbox.write("exports/city.csv", "name\nOulu\nzq-town\n");
    sandbox.json(&["run", "plan.yaml"]);
    sandbox.write("exports/city.csv", "name\nOulu\nzq-town\nzq-town\n");
    sandbox.run(&["run", "plan.yaml"]).refused(&["zq-town"]);
    let stored = || {
        let all = holders(&sandbox, "out", &["zq-"]).into_iter();
        all.filter(|place| !place.contains("/logs/")).collect::<Vec<_>>()
    };
    assert!(stored().iter().any(|place| place.contains("/state/")));

    // The keys are not stored, so the client gives them to the next coordinator again.
    drop(worker);
    coordinator.wait_for("worker left");
    let erase =
        [super::harness::LOCKSTEP, "erase", "plan.yaml", "city", "--key", "name=zq-town", "--json"];
    let client = Node::start(&sandbox, &erase);
    client.wait_for("Waiting for a worker");
    let address = coordinator.address().to_owned();
    coordinator.signal("KILL");
    drop(coordinator);
    let listen = [super::harness::LOCKSTEP, "coordinator", "--listen", &address];
    let _next = Node::start(&sandbox, &listen);
    let _worker = Node::worker(&sandbox, &format!("http://{address}"), &[]);
    assert_eq!(counts(&client.finish().json()["tables"]["city"]), [0, 0, 1]);
    assert_eq!(stored(), [""; 0]);
}
