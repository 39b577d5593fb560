//! What objectives make of a run's stages, and what the scheduler then does with them.

use std::time::Duration;

use lockstep_coordinator::scheduler::RunRequest;
use lockstep_plan::{Error, Flow, Work};
use lockstep_proto::v1::{ObjectiveState, Run, RunState};

use crate::bench::Bench;
use crate::fixtures::{MIB, objectives, request, worker};

fn cluster(workers: usize) -> Bench {
    let workers: Vec<_> = (0..workers).map(|id| worker(&id.to_string(), 4, 4000 * MIB)).collect();
    Bench::with(&workers)
}

fn plan(id: &str, tables: &[&str], texts: &[&str]) -> RunRequest {
    let tables: Vec<_> = tables.iter().map(|name| (*name, &[][..])).collect();
    let mut request = RunRequest { request_id: id.to_owned(), ..request("p", "/w", &tables) };
    request.plan.about.objectives = objectives(texts);
    request
}

impl Bench {
    /// Gives the run once it is compiled.
    fn begin(&mut self, request: RunRequest) -> Run {
        let id = self.submit(request).unwrap();
        self.end(None);
        self.run(&id)
    }
}

#[test]
fn a_stage_is_restarted_as_often_as_failures_are_to_be_tolerated() {
    for (objective, attempts) in [("tolerated_failures = 1", 2), ("tolerated_failures >= 8", 9)] {
        let mut bench = cluster(1);
        bench.begin(plan("r", &["t"], &[objective]));
        for _ in 0..attempts {
            assert_eq!(bench.run("r").state(), RunState::Running);
            bench.wait(Duration::from_secs(11));
            bench.end(Some(Error::retry("reset")));
        }
        assert_eq!(bench.run("r").state(), RunState::Stopping);
    }
}

#[test]
fn the_longest_stage_runs_twice_on_different_workers_and_either_may_win() {
    for winner in [0, 1] {
        let mut bench = cluster(4);
        let limits = ["failure_probability <= 0.01", "tolerated_failures = 0"];
        bench.submit(plan("r", &["t", "big"], &limits)).unwrap();
        bench.end(None);
        assert!(matches!(bench.end(None).work, Work::Load { table, .. } if table == "t"));
        let [(_, first), (_, second)] = &bench.running[..] else { panic!("{:?}", bench.running) };
        assert_eq!((&first.work, first.peers.len(), second.peers.len()), (&second.work, 2, 2));
        assert!(first.peers.iter().all(|peer| !second.peers.contains(peer)));

        bench.running.swap(0, 1 - winner);
        bench.end(Some(Error::retry("the worker was lost")));
        let commit = bench.finish_all().pop().unwrap();
        assert_eq!((bench.run("r").state(), commit.inputs.len()), (RunState::Succeeded, 2));
    }
}

#[test]
fn a_flow_hands_its_budget_down_and_the_rest_of_the_plan_is_free() {
    let mut request = plan("r", &["big1", "big2", "big3"], &[]);
    let mut outer = Flow { name: "outer".into(), ..Flow::default() };
    outer.about.resources.insert("cpus".into(), "{cp1,cp2}".into());
    outer.about.objectives = objectives(&["memory <= 100MiB"]);
    let inner = Flow { name: "inner".into(), parent: Some("outer".into()), ..Flow::default() };
    request.plan.flows = vec![outer, inner];
    request.plan.nodes[..6].iter_mut().for_each(|node| node.flow = Some("inner".into()));
    let mut bench = cluster(2);
    bench.begin(request);

    let running =
        bench.running.iter().map(|(_, it)| (it.cores, it.memory <= 100 * MIB, it.peers.len()));
    assert_eq!(running.collect::<Vec<_>>(), [(Some(2), true, 0), (None, false, 2)]);
    bench.finish_all();
    let results = bench.run("r").objectives.into_iter().map(|it| (it.state(), it.measured_text));
    let met = |text: &str| (ObjectiveState::Met, text.to_owned());
    assert_eq!(results.collect::<Vec<_>>(), [met("100MiB"), met("2")]);
}

#[test]
fn a_budget_in_which_no_stage_can_work_is_missed_and_not_obeyed() {
    let mut bench = cluster(1);
    let run = bench.begin(plan("r", &["t"], &["memory <= 1KB"]));
    assert_eq!((&*run.objectives[0].nearest, bench.running[0].1.memory), ("memory <= 1MiB", MIB));
}

#[test]
fn a_bound_on_cost_takes_fewer_cores() {
    let cores = ["cost <= 1h", "cost <= 800ms"].map(|objective| {
        let run = cluster(2).begin(plan("r", &["big"], &[objective]));
        assert_eq!(run.objectives[0].nearest, "");
        run.stages[1].max_cores()
    });
    assert_eq!(cores, [8, 4]);
}

#[test]
fn objectives_that_cannot_both_hold_come_with_the_nearest_that_can() {
    let window = |other: &str, window: &str| {
        cluster(2).begin(plan("r", &["big"], &[window, other])).objectives.remove(0)
    };
    assert_eq!(window("cpus <= 8", "execution_window <= 400ms").nearest, "");
    let crowded = window("cpus <= 1", "execution_window <= 400ms");
    assert_eq!(crowded.conflicts, ["cpus"]);
    assert_eq!(window("cpus <= 1", &crowded.nearest).nearest, "");
}

#[test]
fn a_missed_window_tries_the_other_algorithms_and_keeps_the_fastest() {
    let mut bench = cluster(1);
    let algorithms = ["a", "b", "c", "d"].map(|id| {
        let run = bench.begin(plan(id, &["big"], &["execution_window <= 2s"]));
        let algorithm = run.stages[1].diff.clone().unwrap().algorithm;
        bench.wait(Duration::from_secs(if algorithm == "hash" { 3 } else { 9 }));
        // A new leader compiles the same, and later knows what was measured.
        let before = bench.run(id);
        bench.fail_over();
        assert_eq!(
            (bench.run(id).choices, bench.run(id).estimate),
            (before.choices, before.estimate)
        );
        bench.finish_all();
        assert_eq!(bench.run(id).objectives[0].state(), ObjectiveState::Missed);
        algorithm
    });
    assert_eq!(algorithms, ["fingerprint", "hash", "hash", "hash"]);
}

#[test]
fn a_function_looks_back_over_runs_and_some_metrics_have_no_measure() {
    let mut bench = cluster(1);
    for (id, seconds) in [("slow", 5), ("fast", 0)] {
        bench.begin(plan(id, &["t"], &["mttr <= 2s", "max(mttr) <= 2s", "maintainability = high"]));
        bench.wait(Duration::from_secs(seconds));
        bench.finish_all();
    }
    bench.fail_over();
    let states: Vec<_> = bench.run("fast").objectives.iter().map(|it| it.state()).collect();
    assert_eq!(states, [ObjectiveState::Met, ObjectiveState::Missed, ObjectiveState::NoMeasure]);
}
