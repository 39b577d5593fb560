//! The end of an attempt: its output is accepted, or the stage is retried, or the round is over.
//!
//! Only an error that may pass is retried, after a growing pause and a bounded number of times.

use std::time::Duration;

use lockstep_plan::{Error, ErrorKind, Output, StageId, Work};
use lockstep_proto::session::Order;

use super::run::{Phase, Run, Status};
use super::{Notice, Scheduler, StageNotice};
use crate::compile::{self, ABANDON, INSPECT};

const MAX_ATTEMPTS: u32 = 6;
/// Settling a commit is worth more patience than anything else.
const MAX_ATTEMPTS_TO_SETTLE: u32 = 10;
/// Scratch files that stay behind go with the warehouse's next clean-up.
const MAX_ATTEMPTS_TO_TIDY: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

impl Run {
    pub(super) fn notice(&self, id: StageId) -> StageNotice {
        let state = &self.stages[&id];
        StageNotice {
            run: self.id.clone(),
            name: state.stage.name.clone(),
            kind: compile::kind(&state.stage.work),
            attempt: state.attempts,
            worker: state.attempt.as_ref().map(|it| it.leader_url.clone()).unwrap_or_default(),
        }
    }
}

impl Scheduler {
    pub(super) fn accept(&mut self, index: usize, id: StageId, output: Output) {
        if id == INSPECT && !matches!(output, Output::Inspected(_)) {
            return self.fail(index, id, Error::bug("an inspection gave another stage's output"));
        }
        let started = self.runs[index].stages[&id].attempt.as_ref().map(|attempt| attempt.started);
        let elapsed = started.map(|started| self.since(started)).unwrap_or_default();
        let run = &mut self.runs[index];
        run.mark_done(id, output, elapsed);
        self.decision.save_stage(run, id);
        self.decision.notices.push(Notice::StageDone(run.notice(id), elapsed));
        if id == INSPECT {
            run.compile();
        }
        self.advance(index);
    }

    /// Does nothing if the stage is not running, as after an earlier failure of its round.
    pub(super) fn fail(&mut self, index: usize, id: StageId, mut error: Error) {
        let run = &mut self.runs[index];
        if run.running.remove(&id).is_none() {
            return;
        }
        if let Some(attempt) = &run.stages[&id].attempt {
            let order = Order::Forget(run.attempt_id(attempt));
            self.decision.orders.push((attempt.workers[0].clone(), order));
        }
        let notice = run.notice(id);
        let Some(state) = run.stages.get_mut(&id) else { return };
        let allowed = match state.stage.work {
            Work::Abandon { pin: Some(_) } => MAX_ATTEMPTS_TO_SETTLE,
            Work::Abandon { pin: None } => MAX_ATTEMPTS_TO_TIDY,
            _ => MAX_ATTEMPTS,
        };
        // The scheduler never waits for an attempt that it cancelled, so a worker did this one.
        if error.kind == ErrorKind::Cancelled {
            error = Error::retry("a worker stopped its part of the stage");
        }
        let retried = error.kind == ErrorKind::Retry && state.attempts < allowed;
        let pause =
            FIRST_PAUSE.saturating_mul(1 << (state.attempts - 1).min(16)).min(LONGEST_PAUSE);
        state.status = Status::Waiting { not_before: Some(self.now + pause) };
        state.last_error = Some(error.clone());
        self.decision.notices.push(Notice::StageFailed {
            stage: notice,
            error: error.clone(),
            retried,
        });
        if retried {
            run.ready.insert(id);
            return self.decision.save_stage(run, id);
        }
        if error.kind == ErrorKind::Retry {
            let tried = format!(" (`{}` was tried {} times)", state.stage.name, state.attempts);
            error.message += &tried;
        }
        match &run.state.phase {
            _ if id != ABANDON => self.abandon(index, Some(error)),
            // A definite refusal of the commit still says more than the failure to settle it.
            Phase::Abandoning { error: Some(first), .. } if run.may_commit() => {
                let cause = if first.kind == ErrorKind::Cancelled { error } else { first.clone() };
                self.end_unsettled(index, cause);
            }
            _ => self.close_round(index),
        }
    }
}
