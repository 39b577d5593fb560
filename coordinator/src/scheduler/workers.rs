//! Workers join, report, drain and leave.
//!
//! A heartbeat lists every attempt that a worker holds. The worker is told to forget any that the
//! leader does not expect, and an attempt that stays missing from the list has failed.

use std::time::Duration;

use lockstep_plan::{Error, StageId};
use lockstep_proto::session::{AttemptId, Heartbeat, Order, Report, WorkerInfo};

use super::{Notice, Scheduler, Time};

/// What is left of a lease once the connection has closed: enough to attach again.
const TIME_TO_REATTACH: Duration = Duration::from_millis(1500);

pub(super) struct WorkerLease {
    pub info: WorkerInfo,
    pub attached: bool,
    pub draining: bool,
    pub released: bool,
    pub expires: Time,
}

impl WorkerLease {
    pub fn new(info: WorkerInfo, expires: Time) -> Self {
        Self { info, attached: false, draining: false, released: false, expires }
    }
}

impl Scheduler {
    pub(super) fn on_heartbeat(
        &mut self,
        Heartbeat { worker: info, draining, attempts }: Heartbeat,
    ) {
        let (id, expires) = (info.id.clone(), self.now + self.settings.worker_lease);
        let worker = self.workers.entry(id.clone()).or_insert_with(|| {
            self.decision.save_worker(&info);
            let same_build = info.build == self.settings.build;
            self.decision.notices.push(Notice::WorkerJoined { url: info.url.clone(), same_build });
            WorkerLease::new(info, expires)
        });
        let returns = !worker.attached;
        (worker.attached, worker.released, worker.expires) = (true, false, expires);
        worker.draining |= draining;
        if returns {
            self.shorten_deadlines_of(&id);
        }

        for (attempt, report) in attempts {
            match (self.led_by(&id, &attempt), report) {
                (Some((index, stage)), Report::Running(progress)) => {
                    self.runs[index].running.entry(stage).and_modify(|watch| {
                        watch.heard = self.now;
                        if progress.done > watch.progress.done {
                            watch.advanced = self.now;
                        }
                        watch.progress = progress;
                    });
                }
                (Some((index, stage)), Report::Ended(Err(error))) => self.fail(index, stage, error),
                (Some((index, stage)), Report::Ended(Ok(output))) => {
                    self.accept(index, stage, output);
                }
                (None, _) => self.decision.orders.push((id.clone(), Order::Forget(attempt))),
            }
        }
    }

    /// An order may have been lost with the last connection, and finding out must not take a whole
    /// lease.
    fn shorten_deadlines_of(&mut self, worker: &str) {
        let heard = self.now - self.settings.worker_lease + TIME_TO_REATTACH;
        for run in &mut self.runs {
            let led = run.running_attempts().filter(|(_, attempt)| attempt.workers[0] == worker);
            for stage in led.map(|(stage, _)| stage).collect::<Vec<_>>() {
                run.running.entry(stage).and_modify(|watch| watch.heard = watch.heard.min(heard));
            }
        }
    }

    /// The run and stage of an attempt that is running, with this worker as its leader.
    fn led_by(&self, worker: &str, id: &AttemptId) -> Option<(usize, StageId)> {
        self.runs.iter().enumerate().find_map(|(index, run)| {
            let (stage, attempt) = run.running_attempts().find(|(_, it)| it.number == id.number)?;
            (attempt.workers[0] == worker && run.round_id() == id.run).then_some((index, stage))
        })
    }

    pub(super) fn detach(&mut self, id: &str) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        worker.attached = false;
        worker.expires = worker.expires.min(self.now + TIME_TO_REATTACH);
        if worker.released {
            self.remove_worker(id);
        }
    }

    /// Removes a worker, and fails every attempt that it leads or helps with.
    pub(super) fn remove_worker(&mut self, id: &str) {
        let Some(WorkerLease { info, .. }) = self.workers.remove(id) else { return };
        for (index, stage) in self.attempts_with(id) {
            self.fail(index, stage, Error::retry(format!("the worker at {} was lost", info.url)));
        }
        self.decision.delete_worker(id);
        self.decision.notices.push(Notice::WorkerLeft { url: info.url });
    }

    fn attempts_with(&self, worker: &str) -> Vec<(usize, StageId)> {
        let runs = self.runs.iter().enumerate();
        let attempts =
            runs.flat_map(|(index, run)| run.running_attempts().map(move |it| (index, it)));
        attempts
            .filter(|(_, (_, attempt))| attempt.workers.iter().any(|id| id == worker))
            .map(|(index, (stage, _))| (index, stage))
            .collect()
    }

    pub(super) fn release_drained(&mut self) {
        let waiting = self.workers.values().filter(|it| it.draining && it.attached && !it.released);
        let idle = waiting.filter(|worker| self.attempts_with(&worker.info.id).is_empty());
        for id in idle.map(|worker| worker.info.id.clone()).collect::<Vec<_>>() {
            self.workers.entry(id.clone()).and_modify(|worker| worker.released = true);
            self.decision.orders.push((id, Order::Release));
        }
    }
}
