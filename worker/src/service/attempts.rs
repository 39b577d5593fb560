//! The attempts that this worker leads. Each is kept, running or ended, until the coordinator has
//! stored its outcome or no longer wants it. A panic fails one attempt, not the worker.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use lockstep_plan::{Error, Output, Result};
use lockstep_proto::session::{AttemptId, Report, Start};
use prometheus_client::metrics::gauge::Gauge;
use tokio::runtime::Handle;
use tokio::task::{AbortHandle, JoinSet};
use tracing::{Instrument, info, info_span, warn};

use super::AccessPolicy;
use crate::engine::{Engine, WorkerGroup};
use crate::stages;

enum AttemptState {
    Running(WorkerGroup, AbortHandle),
    Ended(Result<Output>),
}

pub struct Attempts {
    engine: Engine,
    access: Arc<AccessPolicy>,
    runtime: Handle,
    running: Gauge,
    states: BTreeMap<AttemptId, AttemptState>,
    tasks: JoinSet<(AttemptId, Result<Output>)>,
}

impl Attempts {
    pub fn new(engine: Engine, access: AccessPolicy, runtime: Handle, running: Gauge) -> Self {
        let (states, tasks) = Default::default();
        Self { engine, access: Arc::new(access), runtime, running, states, tasks }
    }

    pub fn start(&mut self, start: Start) {
        let (id, assignment) = (AttemptId::of(&start.assignment), &start.assignment);
        if self.states.contains_key(&id) {
            return;
        }
        let span = info_span!("stage", run = id.run, stage = assignment.stage, attempt = id.number);
        let group = self
            .engine
            .on_cores(assignment.cores)
            .worker_group(&assignment.peers, assignment.memory);
        let (access, own_group, own_id) = (self.access.clone(), group.clone(), id.clone());
        let attempt = async move {
            info!("attempt started");
            let work = async { stages::run(&own_group, access.admit(start)?).await };
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Err(Error::bug("a stage panicked")));
            match &outcome {
                Ok(_) => info!("attempt done"),
                Err(error) => warn!(error = error.message, "attempt failed"),
            }
            (own_id, outcome)
        };
        let task = self.tasks.spawn_on(attempt.instrument(span), &self.runtime);
        self.states.insert(id, AttemptState::Running(group, task));
        self.running.inc();
    }

    pub fn forget(&mut self, id: &AttemptId) {
        if let Some(AttemptState::Running(_, task)) = self.states.remove(id) {
            info!(run = id.run, attempt = id.number, "attempt stopped");
            task.abort();
            self.running.dec();
        }
    }

    /// Waits until one more attempt has ended. Dropping the future loses nothing.
    pub async fn next_ended(&mut self) {
        while let Some(joined) = self.tasks.join_next().await {
            if let Ok((id, outcome)) = joined
                && let Some(state) = self.states.get_mut(&id)
            {
                *state = AttemptState::Ended(outcome);
                self.running.dec();
                return;
            }
        }
        std::future::pending().await
    }

    pub fn is_idle(&self) -> bool {
        self.running.get() == 0
    }

    pub fn reports(&self) -> BTreeMap<AttemptId, Report> {
        let report = |state: &AttemptState| match state {
            AttemptState::Running(group, _) => Report::Running(group.progress()),
            AttemptState::Ended(outcome) => Report::Ended(outcome.clone()),
        };
        self.states.iter().map(|(id, state)| (id.clone(), report(state))).collect()
    }
}
