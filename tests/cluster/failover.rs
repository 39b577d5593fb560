//! Two coordinators on etcd, and faults in the middle of a run.

use super::harness::{Interrupted, Node, many_tables};
use crate::support::{Etcd, Sandbox, free_port, tool};

struct Cluster {
    sandbox: Sandbox,
    leader: Node,
    follower: Node,
    worker: Node,
}

fn start(sandbox: Sandbox, etcd: &str) -> (Cluster, Interrupted) {
    let flags = ["--etcd", etcd, "--leader-lease", "3s", "--worker-lease", "60s"];
    let leader = Node::server(&sandbox, "coordinator", &flags);
    leader.wait_for("INFO leading");
    let follower = Node::server(&sandbox, "coordinator", &flags);
    follower.wait_for("following");
    let worker = Node::worker(&sandbox, &format!("{},{}", leader.url, follower.url), &[]);
    // The client goes through the follower, as it might behind a load balancer.
    let client =
        Node::client(&sandbox, &format!("{},{}", follower.url, leader.url), &Interrupted::FLAGS);
    let run = Interrupted::midway(client, &leader, &[&worker]);
    (Cluster { sandbox, leader, follower, worker }, run)
}

#[test]
fn the_leader_is_killed() {
    let etcd = Etcd::start();
    let (Cluster { sandbox, leader, follower, worker }, run) = start(many_tables(), &etcd.url);
    let submitted = leader.lines("run submitted").remove(0);
    drop(leader);
    worker.signal("CONT");
    let report = run.ends_as_if_nothing_happened(&sandbox);
    assert!(submitted.contains(report["run"].as_str().unwrap()), "the client reports the same run");
    follower.wait_for("run ended");
}

#[test]
fn the_leader_is_paused_past_its_lease_and_wakes_during_the_run() {
    let etcd = Etcd::start();
    let (Cluster { sandbox, leader, follower, worker }, run) = start(many_tables(), &etcd.url);
    leader.signal("STOP");
    worker.signal("CONT");
    follower.wait_for("stage done");
    leader.signal("CONT");
    run.ends_as_if_nothing_happened(&sandbox);
    leader.wait_for("no longer leading");
    leader.wait_for("following");
    assert_eq!(leader.lines("run ended"), [""; 0]);
}

#[test]
fn a_leader_that_is_stopped_hands_over() {
    let etcd = Etcd::start();
    let sandbox = Sandbox::new();
    let flags = ["--etcd", &etcd.url, "--leader-lease", "1h"];
    let leader = Node::server(&sandbox, "coordinator", &flags);
    leader.wait_for("INFO leading");
    let follower = Node::server(&sandbox, "coordinator", &flags);
    follower.wait_for("following");
    leader.signal("TERM");
    assert_eq!(leader.finish().code, Some(0));
    follower.wait_for("INFO leading");
}

#[test]
fn etcd_is_down_for_longer_than_the_lease() {
    let mut etcd = Etcd::start();
    let (Cluster { sandbox, leader, follower, worker }, run) = start(many_tables(), &etcd.url);
    etcd.kill();
    worker.signal("CONT");
    leader.wait_for("no longer leading");
    run.client.wait_for("Still trying");
    for coordinator in [&leader, &follower] {
        assert!(coordinator.http("GET /readyz").starts_with("HTTP/1.1 503"));
        assert!(coordinator.http("GET /healthz").starts_with("HTTP/1.1 200"));
    }
    etcd.restart();
    run.ends_as_if_nothing_happened(&sandbox);
}

#[test]
fn the_etcd_member_in_use_is_lost() {
    let sandbox = many_tables();
    let url = |()| format!("http://127.0.0.1:{}", free_port());
    let (clients, peers) = ([(); 3].map(url), [(); 3].map(url));
    let all: Vec<_> = peers.iter().zip(0..).map(|(peer, name)| format!("{name}={peer}")).collect();
    let member = |name: usize| {
        let (client, peer, all) = (&clients[name], &peers[name], all.join(","));
        let line = format!(
            "{} --name {name} --initial-cluster {all} --listen-client-urls {client} \
             --advertise-client-urls {client} --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}",
            tool("etcd").display()
        );
        Node::start(&sandbox, &line.split_whitespace().collect::<Vec<_>>())
    };
    let members = [0, 1, 2].map(member);
    members.iter().for_each(|member| member.wait_for("ready to serve client requests"));
    let (Cluster { sandbox, leader, worker, follower: _follower }, run) =
        start(sandbox, &clients.join(","));
    let [first, _second, _third] = members;
    drop(first);
    worker.signal("CONT");
    leader.wait_for(&format!("etcd at {}", clients[0]));
    run.ends_as_if_nothing_happened(&sandbox);
}
