//! The scheduler's rules, one at a time.

use std::time::Duration;

use lockstep_coordinator::scheduler::{
    Refusal, RunRequest, Scheduler, SchedulerSettings, StateRecords, Time,
};
use lockstep_plan::{Error, Work};
use lockstep_proto::session::WorkerInfo;
use lockstep_proto::v1::RunState;

use crate::bench::Bench;
use crate::fixtures::{BUILD, MIB, request, worker};

fn one_table(id: &str, warehouse: &str) -> RunRequest {
    request(id, warehouse, &[("t", &[])])
}

#[test]
fn stages_go_by_level_and_a_cycle_shares_one() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB)]);
    let tables: &[(&str, &[&str])] = &[
        ("sale", &["store"]),
        ("store", &["staff", "city"]),
        ("staff", &["store"]),
        ("city", &[]),
    ];
    bench.submit(request("r", "/w", tables)).unwrap();
    bench.end(None);
    assert_eq!(bench.running.len(), 2, "loads do not wait for each other");
    let commit = bench.finish_all().pop().unwrap();
    let stages = bench.run("r").stages;
    let stages: Vec<_> = stages.iter().map(|it| format!("{} {}", it.level, it.name)).collect();
    assert_eq!(
        stages.join(", "),
        "0 inspect, 0 load city, 1 load store, 1 load staff, 1 check store, 1 check staff, \
         2 load sale, 2 check sale, 3 commit"
    );
    assert_eq!(commit.inputs.len(), 7);
    assert_eq!(bench.run("r").state(), RunState::Succeeded);
}

#[test]
fn a_large_stage_takes_every_live_worker_and_waits_for_their_memory() {
    let mut bench = Bench::with(&[worker("a", 4, 500 * MIB)]);
    bench.submit(request("r", "/w", &[("big1", &[]), ("big2", &[])])).unwrap();
    bench.end(None);
    assert_eq!(bench.running.len(), 1, "two do not fit");
    bench.workers.push(worker("late", 4, 300 * MIB));
    bench.wait(Duration::ZERO);
    assert!(bench.end(None).peers.is_empty());
    let second = bench.end(None);
    assert_eq!((second.peers.len(), second.memory), (2, 300 * MIB));
}

#[test]
fn a_short_run_is_not_held_up_by_a_long_one() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB)]);
    let names: Vec<_> = (0..50).map(|table| format!("t{table}")).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), &[][..])).collect();
    bench.submit(request("long", "/one", &many)).unwrap();
    (0..10).for_each(|_| drop(bench.end(None)));
    bench.submit(request("short", "/other", &many[..5])).unwrap();
    let order: Vec<_> = bench.finish_all().into_iter().map(|it| it.run.id).take(18).collect();
    let short = order.iter().filter(|run| *run == "short").count();
    assert_eq!(short, 7, "{order:?}");
    assert!(order[2..8].contains(&"long".to_owned()), "{order:?}");
}

#[test]
fn runs_on_one_warehouse_go_in_order_each_as_of_its_start() {
    let mut bench = Bench::with(&[worker("a", 4, 1000 * MIB)]);
    for id in ["first", "second"] {
        bench.submit(one_table(id, "/w")).unwrap();
    }
    bench.wait(Duration::from_secs(1));
    assert!(bench.run("second").waiting_for.contains("same warehouse"));
    let done = bench.finish_all();
    assert_eq!(done.iter().position(|it| it.run.id == "second"), Some(3));
    assert!(done[3].run.as_of > done[0].run.as_of);
}

#[test]
fn bad_data_is_never_retried_and_other_errors_back_off() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB)]);
    bench.submit(one_table("bad", "/w")).unwrap();
    bench.end(Some(Error::input("line 3")));
    assert_eq!(bench.finish_all().pop().unwrap().work, Work::Abandon { pin: None });
    assert_eq!(bench.run("bad").stages[0].attempts, 1);
    assert_eq!(bench.run("bad").error.unwrap().message, "line 3");

    bench.submit(one_table("flaky", "/w")).unwrap();
    let mut pauses = Vec::new();
    while bench.run("flaky").state() == RunState::Running {
        bench.end(Some(Error::retry("reset")));
        let failed = bench.now;
        while bench.running.is_empty() {
            bench.wait(Duration::ZERO);
        }
        pauses.push((bench.now - failed).num_milliseconds());
    }
    assert_eq!(pauses, [200, 400, 800, 1600, 3200, 0]);
}

#[test]
fn a_worker_of_another_build_gets_no_work() {
    let old = WorkerInfo { build: "other".to_owned(), ..worker("a", 1, 1000 * MIB) };
    let mut bench = Bench::with(&[old]);
    bench.submit(one_table("r", "/w")).unwrap();
    assert!(bench.running.is_empty());
    assert_eq!(bench.run("r").waiting_for, "a worker of the coordinator's build");
}

#[test]
fn a_draining_peer_stays_until_its_stage_is_done() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB), worker("b", 1, 1000 * MIB)]);
    bench.submit(request("r", "/w", &[("big", &[])])).unwrap();
    bench.end(None);
    let peer = bench.running[0].1.peers[1].url.clone();
    bench.draining.push(peer.clone());
    bench.wait(Duration::from_secs(1));
    assert!(bench.released.is_empty());
    bench.end(None);
    assert_eq!(bench.released, std::slice::from_ref(&peer));
    assert_ne!(bench.running[0].0, peer);
}

#[test]
fn a_spread_stage_that_makes_no_progress_is_tried_again() {
    let settings = SchedulerSettings {
        stall_timeout: Duration::from_secs(5),
        ..SchedulerSettings::new(BUILD)
    };
    let mut bench = Bench::new(settings, &[worker("a", 1, 1000 * MIB), worker("b", 1, 1000 * MIB)]);
    bench.submit(request("r", "/w", &[("big", &[])])).unwrap();
    bench.wait(Duration::from_secs(20));
    bench.end(None);
    bench.wait(Duration::from_secs(14));
    assert_eq!(bench.run("r").stages.iter().map(|it| it.attempts).collect::<Vec<_>>(), [1, 2, 0]);
}

#[test]
fn a_new_leader_adopts_running_attempts_and_repeats_nothing() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB)]);
    bench.submit(request("r", "/w", &[("a", &[]), ("b", &[]), ("c", &["a"])])).unwrap();
    (0..2).for_each(|_| drop(bench.end(None)));
    bench.fail_over();
    bench.wait(Duration::from_secs(30));
    bench.finish_all();
    assert_eq!(bench.run("r").state(), RunState::Succeeded);
    assert!(bench.run("r").stages.iter().all(|stage| stage.attempts == 1));
}

#[test]
fn an_order_that_was_lost_with_the_leader_is_soon_given_again() {
    let mut bench = Bench::with(&[worker("a", 1, 1000 * MIB)]);
    bench.submit(one_table("r", "/w")).unwrap();
    bench.running.clear();
    bench.fail_over();
    bench.wait(Duration::from_secs(2));
    assert_eq!(bench.running.len(), 1);
}

#[test]
fn the_queue_and_the_history_are_bounded() {
    let settings =
        SchedulerSettings { max_queue: 3, keep_runs: 2, ..SchedulerSettings::new(BUILD) };
    let mut bench = Bench::new(settings, &[worker("a", 1, 1000 * MIB)]);
    for id in ["r1", "r2", "r3", "r1"] {
        bench.submit(one_table(id, "/w")).unwrap();
    }
    assert_eq!(bench.submit(one_table("r4", "/w")), Err(Refusal::QueueFull(3)));
    assert_eq!(bench.submit(one_table("r1", "/x")), Err(Refusal::RequestIdTaken("r1".to_owned())));
    bench.finish_all();
    let kept: Vec<_> = bench.scheduler.runs(u64::MAX).map(|(_, run)| run.id).collect();
    assert_eq!(kept, ["r3", "r2"]);
    assert!(!bench.records.keys().any(|key| key.contains("r1")));
}

#[test]
fn state_of_a_newer_version_is_refused() {
    let records = StateRecords::from([("version".to_owned(), b"3".to_vec())]);
    let error =
        Scheduler::restore(SchedulerSettings::new(BUILD), &records, Time::default()).err().unwrap();
    assert!(error.message.contains("version 3") && error.hint.unwrap().contains("upgrade"));
}
