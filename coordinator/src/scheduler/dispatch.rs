//! Starts ready stages on workers that have room.
//!
//! No worker's memory is promised twice. The run that has had the least worker time goes next, and
//! if its stage must wait for room, the others wait too, so that a large stage never starves. Runs
//! that write to one warehouse go one at a time, in order: at once, they could only conflict.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use lockstep_plan::{Assignment, Peer, RunContext, Stage, StageId, Work};
use lockstep_proto::session::{Order, Start, WorkerInfo};

use super::run::{Action, Attempt, Run, Status, Watch};
use super::workers::Worker;
use super::{Notice, Scheduler, Time};
use crate::compile;

/// Small stages wait on files more than they compute.
const STAGES_PER_CORE: u32 = 2;
/// Charged for each start, so that runs alternate even within one instant.
const COST_OF_A_START: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub stages: u32,
    pub memory: u64,
}

impl Run {
    pub(super) fn due_stages(&self, now: Time) -> impl Iterator<Item = StageId> {
        self.ready.iter().copied().filter(move |id| {
            matches!(self.stages[id].status, Status::Waiting { not_before } if not_before <= Some(now))
        })
    }
}

impl Scheduler {
    pub(super) fn dispatch(&mut self) {
        let unblocked = self.unblocked_runs();
        // A run that starts now gets no credit for the time before.
        let started = unblocked.iter().map(|&at| &self.runs[at]).filter(|run| run.last_attempt > 0);
        let least_served = started.map(|run| run.served).min().unwrap_or_default();
        for &index in &unblocked {
            let run = &mut self.runs[index];
            if run.served.is_zero() {
                run.served = least_served;
            }
        }
        loop {
            let due = unblocked.iter().filter_map(|&index| {
                let run = &self.runs[index];
                let stage = run.due_stages(self.now).next().filter(|_| run.secrets.is_ok())?;
                Some((run.served, index, stage))
            });
            let Some((_, index, id)) = due.min() else { return };
            let run = &self.runs[index];
            let Some((team, memory)) = self.place(&run.stages[&id].stage, run.request.memory)
            else {
                return;
            };
            self.start(index, id, &team, memory);
        }
    }

    /// The unfinished runs that wait for no earlier run.
    pub(super) fn unblocked_runs(&self) -> Vec<usize> {
        let mut taken = HashSet::new();
        let unfinished = self.runs.iter().enumerate().filter(|(_, run)| !run.has_ended());
        unfinished
            .filter(|(_, run)| run.request.dry_run || taken.insert(&run.request.plan.warehouse))
            .map(|(index, _)| index)
            .collect()
    }

    pub(super) fn takes_work(&self, worker: &Worker) -> bool {
        worker.attached && !worker.draining && worker.info.build == self.settings.build
    }

    pub(super) fn usage(&self) -> BTreeMap<&str, Usage> {
        let mut usage = BTreeMap::<_, Usage>::new();
        for (_, attempt) in self.runs.iter().flat_map(Run::running_attempts) {
            for worker in &attempt.workers {
                let used = usage.entry(worker.as_str()).or_default();
                used.stages += 1;
                used.memory += attempt.memory;
            }
        }
        usage
    }

    /// The workers for a stage, its leader first, and the memory that it gets on each.
    fn place(&self, stage: &Stage, limit: Option<u64>) -> Option<(Vec<WorkerInfo>, u64)> {
        let usage = self.usage();
        let used = |worker: &WorkerInfo| usage.get(worker.id.as_str()).copied().unwrap_or_default();
        let has_room = |worker: &WorkerInfo, memory: u64| {
            used(worker).stages < worker.cores.max(1).saturating_mul(STAGES_PER_CORE)
                && memory <= worker.memory.saturating_sub(used(worker).memory)
        };
        let live = self.workers.values().filter(|worker| self.takes_work(worker));
        let mut live: Vec<_> = live.map(|worker| &worker.info).collect();
        // The least busy first, and of those the one heard from last, which is surest to be alive.
        live.sort_by_key(|it| (used(it).stages, std::cmp::Reverse(self.workers[&it.id].expires)));
        let wish = stage.memory.min(limit.unwrap_or(u64::MAX));
        if compile::is_spread(&stage.work) {
            let memory = wish.min(live.iter().map(|worker| worker.memory).min()?);
            let fits = live.iter().all(|worker| has_room(worker, memory));
            fits.then(|| (live.into_iter().cloned().collect(), memory))
        } else {
            let worker =
                live.into_iter().find(|worker| has_room(worker, wish.min(worker.memory)))?;
            Some((vec![worker.clone()], wish.min(worker.memory)))
        }
    }

    fn start(&mut self, index: usize, id: StageId, team: &[WorkerInfo], memory: u64) {
        let (run, now) = (&mut self.runs[index], self.now);
        if run.last_attempt == 0 {
            run.state.started.get_or_insert(now);
            run.state.as_of = run.request.as_of.or(Some(now));
            run.state.build.clone_from(&self.settings.build);
            self.decision.save_state(run);
        }
        run.last_attempt += 1;
        run.served += COST_OF_A_START;
        run.ready.remove(&id);
        run.running.insert(id, Watch::new(now));
        run.stages.entry(id).and_modify(|state| {
            state.attempts += 1;
            state.status = Status::Running;
            state.attempt = Some(Attempt {
                number: run.last_attempt,
                workers: team.iter().map(|worker| worker.id.clone()).collect(),
                leader_url: team[0].url.clone(),
                memory,
                started: now,
            });
        });
        self.decision.save_stage(run, id);
        self.decision.notices.push(Notice::StageStarted(run.notice(id)));

        let (stage, request) = (&run.stages[&id].stage, &run.request);
        let work = match &stage.work {
            Work::Inspect { .. } if request.action != Action::Undo => {
                Work::Inspect { tables: request.plan.tables().unwrap_or_default() }
            }
            work => work.clone(),
        };
        let peer = |worker: &WorkerInfo| Peer { url: worker.url.clone(), cores: worker.cores };
        let assignment = Assignment {
            run: RunContext {
                id: run.round_id(),
                plan: request.plan.name.clone(),
                warehouse: request.plan.warehouse.clone().unwrap_or_default(),
                as_of: run.state.as_of.unwrap_or(now),
                dry_run: request.dry_run,
                allow_deletes: request.allow_deletes,
            },
            stage: id,
            attempt: run.last_attempt,
            work,
            inputs: stage.needs.iter().filter_map(|&need| run.output(need).cloned()).collect(),
            memory,
            peers: if team.len() > 1 { team.iter().map(peer).collect() } else { Vec::new() },
        };
        let secrets = run.secrets.clone().unwrap_or_default();
        let start = Start { assignment, secrets, confined: self.settings.confined };
        self.decision.orders.push((team[0].id.clone(), Order::Start(Box::new(start))));
    }
}
