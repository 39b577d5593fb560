//! The scheduler's promises, each with a checker of its name.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDateTime;
use lockstep_coordinator::scheduler::{RunRequest, Scheduler, StateRecords};
use lockstep_plan::{Output, Work};
use lockstep_proto::instant;
use lockstep_proto::session::{AttemptId, Start};
use lockstep_proto::v1::{Run, RunState};

use super::warehouse::Warehouses;

pub const PASSWORD: &str = "hunter2";
pub const CYCLE_SECONDS: i64 = 3;

#[derive(Default)]
pub struct History {
    started: BTreeSet<AttemptId>,
    ended: BTreeMap<String, RunState>,
}

impl History {
    pub fn attempts_never_repeat(&mut self, start: &Start) {
        assert!(self.started.insert(AttemptId::of(&start.assignment)), "{start:?}");
    }

    pub fn an_end_is_final(&mut self, run: &Run) {
        if run.state().is_final() || self.ended.contains_key(&run.id) {
            assert_eq!(*self.ended.entry(run.id.clone()).or_insert(run.state()), run.state());
        }
    }
}

pub fn a_stage_gets_all_it_needs(Start { assignment, secrets, .. }: &Start, request: &RunRequest) {
    assert_eq!(secrets.0.is_empty(), !request.had_passwords);
    if let Work::Commit { .. } = assignment.work {
        let of_this_round = |input: &&Output| matches!(input, Output::Loaded(load) if load.staged.0 == assignment.run.id);
        let loads = assignment.inputs.iter().filter(of_this_round).count();
        assert_eq!(loads, request.plan.tables().unwrap().len());
    }
}

pub fn memory_is_never_promised_twice(scheduler: &Scheduler) {
    for worker in scheduler.workers() {
        assert!(worker.reserved_bytes <= worker.memory_bytes, "{worker:?}");
    }
}

/// `runs` are one schedule's, oldest first. Each id has the time and the number of its firing.
pub fn a_schedule_fires_once_and_never_overlaps(runs: &[Run]) {
    let fired = |run: &Run| NaiveDateTime::parse_and_remainder(&run.id, "%Y%m%d-%H%M%S").unwrap().0;
    for (number, run) in (1..).zip(runs) {
        assert!(run.id.ends_with(&format!("{number:04x}")), "firing {number} is lost: {runs:?}");
    }
    for [earlier, later] in runs.array_windows() {
        assert!((fired(later) - fired(earlier)).num_seconds() >= CYCLE_SECONDS, "{runs:?}");
        assert!(instant(earlier.end_time.unwrap()) <= instant(later.submit_time.unwrap()));
    }
}

pub fn no_password_is_stored(records: &StateRecords) {
    assert!(!records.values().any(|value| String::from_utf8_lossy(value).contains(PASSWORD)));
}

pub fn the_report_matches_the_ledger(run: &Run, warehouses: &Warehouses) {
    let commits = warehouses.commits(&run.id);
    assert!(commits.len() <= 1, "committed twice: {run:?}");
    let admits_doubt = run.error.as_ref().is_some_and(|error| error.message.contains("is unknown"));
    let wrote = run.state() == RunState::Succeeded && !run.dry_run;
    assert!(admits_doubt || wrote == (commits.len() == 1), "{commits:?}: {run:?}");
    assert!(!wrote || run.ledger_entry == Some(commits[0]), "{run:?}");
}
