//! The scheduler's timeouts: leases run out, and attempts go missing or stall.

use std::time::Duration;

use lockstep_plan::Error;

use super::run::{Phase, StageStatus};
use super::{Scheduler, Time};

/// A longer gap between two steps means that the leader was paused, or its clock was set.
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// How long a new leader waits for a client to send its plan's passwords again.
const TIME_FOR_PASSWORDS: Duration = Duration::from_secs(60);

impl Scheduler {
    pub(super) fn pass_time(&mut self, now: Time) {
        let counted = (now - self.now).to_std().unwrap_or_default().min(LONGEST_STEP);
        // Time in which the leader could not listen counts against nobody.
        let skipped = now - (self.now + counted);
        self.now = now;
        self.workers.values_mut().for_each(|worker| worker.expires += skipped);
        for run in self.runs.iter_mut().filter(|run| !run.has_ended()) {
            let workers = run.running_attempts().map(|(_, attempt)| attempt.workers.len() as u32);
            run.served += counted * workers.sum::<u32>();
            for watch in run.running.values_mut() {
                watch.heard += skipped;
                watch.advanced += skipped;
            }
            if skipped < chrono::TimeDelta::zero() {
                for state in run.stages.values_mut() {
                    if let StageStatus::Waiting { not_before: Some(time) } = &mut state.status {
                        *time += skipped;
                    }
                }
            }
        }
    }

    pub(super) fn enforce_deadlines(&mut self) {
        let expired = self.workers.values().filter(|worker| worker.expires <= self.now);
        for id in expired.map(|worker| worker.info.id.clone()).collect::<Vec<_>>() {
            self.remove_worker(&id);
        }
        for index in 0..self.runs.len() {
            self.fail_overdue_attempts(index);
            let run = &self.runs[index];
            let overdue = |since: &Time| self.since(*since) > TIME_FOR_PASSWORDS;
            if run.has_ended() || !run.secrets.as_ref().is_err_and(overdue) {
                continue;
            }
            let error = match &run.state.phase {
                Phase::Abandoning { error: Some(error), .. } if !run.may_commit() => error.clone(),
                _ => {
                    Error::retry("the leader changed, and the plan's passwords were not sent again")
                        .hint("use a named connection, or stay attached to the run")
                }
            };
            if run.running.is_empty() {
                self.end_unresolved(index, error);
            }
        }
    }

    fn fail_overdue_attempts(&mut self, index: usize) {
        let run = &self.runs[index];
        let overdue = run.running_attempts().filter_map(|(id, attempt)| {
            let (watch, url) = (&run.running[&id], &attempt.leader_url);
            let doublings = (run.stages[&id].attempts - 1).min(16);
            let stall_timeout = self.settings.stall_timeout.saturating_mul(1 << doublings);
            if self.since(watch.heard) > self.settings.worker_lease {
                Some((id, format!("the worker at {url} does not report the stage")))
            } else if attempt.workers.len() > 1 && self.since(watch.advanced) > stall_timeout {
                // A lone stage may wait long for a database, but a spread one may wait for a peer
                // forever.
                Some((id, format!("the stage made no progress for {} s", stall_timeout.as_secs())))
            } else {
                None
            }
        });
        for (id, reason) in overdue.collect::<Vec<_>>() {
            self.fail(index, id, Error::retry(reason));
        }
    }
}
