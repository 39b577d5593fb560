//! The attempts that this worker leads. Each is kept, running or ended, until the leader has
//! stored its outcome or lost interest. A panic fails one attempt, not the worker.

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

use super::Reach;
use crate::engine::{Engine, Team};
use crate::stages;

enum Held {
    Running(Team, AbortHandle),
    Ended(Result<Output>),
}

pub struct Attempts {
    engine: Engine,
    reach: Arc<Reach>,
    runtime: Handle,
    running: Gauge,
    held: BTreeMap<AttemptId, Held>,
    tasks: JoinSet<(AttemptId, Result<Output>)>,
}

impl Attempts {
    pub fn new(engine: Engine, reach: Reach, runtime: Handle, running: Gauge) -> Self {
        let (held, tasks) = Default::default();
        Self { engine, reach: Arc::new(reach), runtime, running, held, tasks }
    }

    pub fn start(&mut self, start: Start) {
        let (id, assignment) = (AttemptId::of(&start.assignment), &start.assignment);
        if self.held.contains_key(&id) {
            return;
        }
        let span = info_span!("stage", run = id.run, stage = assignment.stage, attempt = id.number);
        let team =
            self.engine.on_cores(assignment.cores).team(&assignment.peers, assignment.memory);
        let (reach, own_team, own_id) = (self.reach.clone(), team.clone(), id.clone());
        let attempt = async move {
            info!("attempt started");
            let work = async { stages::run(&own_team, reach.admit(start)?).await };
            let outcome = AssertUnwindSafe(work).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Err(Error::bug("a stage panicked")));
            match &outcome {
                Ok(_) => info!("attempt done"),
                Err(error) => warn!(error = error.message, "attempt failed"),
            }
            (own_id, outcome)
        };
        let task = self.tasks.spawn_on(attempt.instrument(span), &self.runtime);
        self.held.insert(id, Held::Running(team, task));
        self.running.inc();
    }

    pub fn forget(&mut self, id: &AttemptId) {
        if let Some(Held::Running(_, task)) = self.held.remove(id) {
            info!(run = id.run, attempt = id.number, "attempt stopped");
            task.abort();
            self.running.dec();
        }
    }

    /// Waits until one more has ended. Dropping the future loses nothing.
    pub async fn one_ends(&mut self) {
        while let Some(joined) = self.tasks.join_next().await {
            if let Ok((id, outcome)) = joined
                && let Some(held) = self.held.get_mut(&id)
            {
                *held = Held::Ended(outcome);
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
        let report = |held: &Held| match held {
            Held::Running(team, _) => Report::Running(team.progress()),
            Held::Ended(outcome) => Report::Ended(outcome.clone()),
        };
        self.held.iter().map(|(id, held)| (id.clone(), report(held))).collect()
    }
}
