//! Copies an embedded coordinator's runs to the journal as they go, and cancels those that it is
//! asked to. A run never fails for its journal.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use lockstep_proto::{instant, v1};

use super::Journal;
use crate::Coordinator;
use crate::scheduler::{Detail, Event, Refusal, Scheduler, Time};

const EVERY: Duration = Duration::from_millis(250);

pub struct Recorder {
    coordinator: Arc<Coordinator>,
    journal: Journal,
    /// Earlier runs belong to the processes that this one took its state from.
    since: Time,
    /// The lock of each run, until its end is written.
    runs: HashMap<String, Option<File>>,
}

impl Recorder {
    pub fn new(coordinator: Arc<Coordinator>, journal: Journal) -> Self {
        Self { coordinator, journal, since: Utc::now(), runs: HashMap::new() }
    }

    pub async fn follow(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(EVERY).await;
            self.catch_up().await;
        }
    }

    /// Call it once more before the coordinator stops.
    pub async fn catch_up(&mut self) {
        let Ok(leader) = self.coordinator.leader() else { return };
        let since = Some(self.since);
        let own = leader.read(move |scheduler| {
            let runs = scheduler.runs(u64::MAX).map(|(_, run)| run);
            runs.filter(|run| run.action() != v1::RunAction::Explain)
                .filter(|run| run.submit_time.and_then(instant) >= since)
                .map(|run| run.id)
                .collect::<Vec<_>>()
        });
        let Ok(own) = own.await else { return };
        // A schedule makes runs without end, so those that the scheduler has pruned are dropped.
        self.runs.retain(|id, _| own.contains(id));
        for id in own {
            if self.runs.get(&id).is_some_and(Option::is_none) {
                continue;
            }
            if let Err(error) = self.record(&id).await {
                tracing::warn!(run = id, %error, "`lockstep ui` will not show this run");
                self.runs.insert(id, None);
            } else if self.journal.should_cancel(&id) {
                let _ = leader.request(Event::Cancel { run: id }).await;
            }
        }
    }

    async fn record(&mut self, id: &str) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        if !self.runs.contains_key(id) {
            let request = self.read(id, |scheduler, id| scheduler.request(id)).await?;
            self.runs.insert(id.to_owned(), Some(self.journal.begin(id, &request)?));
        }
        let views = |scheduler: &Scheduler, id: &str| {
            Ok((scheduler.run(id, Detail::Full)?, scheduler.run(id, Detail::Brief)?))
        };
        let (full, brief) = self.read(id, views).await?;
        self.journal.write(&full, &brief)?;
        if full.state().is_final() {
            self.runs.insert(full.id, None);
        }
        Ok(())
    }

    async fn read<T: Send + 'static>(
        &self,
        id: &str,
        read: fn(&Scheduler, &str) -> Result<T, Refusal>,
    ) -> Result<T, tonic::Status> {
        let id = id.to_owned();
        Ok(self.coordinator.leader()?.read(move |scheduler| read(scheduler, &id)).await??)
    }
}
