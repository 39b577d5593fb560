//! The scheduler's state as keys and JSON values, and back.
//!
//! | Key                            | Value                                   |
//! |--------------------------------|-----------------------------------------|
//! | `version`                      | The version of this layout              |
//! | `workers/ID/`                  | A worker's lease                        |
//! | `runs/ID/request`              | The plan and options, written once      |
//! | `runs/ID/state`                | Its round and phase                     |
//! | `runs/ID/rounds/ROUND/STAGE`   | A stage that has started, and its result |
//!
//! Restoring removes what a write that was cut short left behind.

use std::collections::BTreeMap;

use lockstep_plan::{Error, Result, StageId};
use lockstep_proto::session::{Secrets, WorkerInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::run::{Request, Run, RunState, StageState, Status, Watch};
use super::workers::Worker;
use super::{Decision, Scheduler, Settings, Time};

const VERSION: u32 = 1;

pub type Records = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Put {
        key: String,
        value: Vec<u8>,
    },
    /// Removes every key that starts so.
    Delete {
        prefix: String,
    },
}

impl Decision {
    fn put(&mut self, key: String, value: &impl Serialize) {
        // These types have only text keys, so they always serialise.
        self.writes.push(Write::Put { key, value: serde_json::to_vec(value).unwrap_or_default() });
    }

    pub(super) fn save_request(&mut self, run: &Run) {
        self.put(format!("runs/{}/request", run.id), &run.request);
    }

    pub(super) fn save_state(&mut self, run: &Run) {
        self.put(format!("runs/{}/state", run.id), &run.state);
    }

    pub(super) fn save_stage(&mut self, run: &Run, id: StageId) {
        self.put(format!("{}{id}", round_prefix(&run.id, run.state.round)), &run.stages[&id]);
    }

    pub(super) fn save_worker(&mut self, worker: &WorkerInfo) {
        self.put(format!("workers/{}/", worker.id), worker);
    }

    pub(super) fn delete_round(&mut self, run: &str, round: u32) {
        self.writes.push(Write::Delete { prefix: round_prefix(run, round) });
    }

    pub(super) fn delete_run(&mut self, run: &str) {
        self.writes.push(Write::Delete { prefix: format!("runs/{run}/") });
    }

    pub(super) fn delete_worker(&mut self, worker: &str) {
        self.writes.push(Write::Delete { prefix: format!("workers/{worker}/") });
    }
}

fn round_prefix(run: &str, round: u32) -> String {
    format!("runs/{run}/rounds/{round}/")
}

fn below<'a>(records: &'a Records, prefix: &'a str) -> impl Iterator<Item = &'a String> {
    let keys = records.range(prefix.to_owned()..).map(|(key, _)| key);
    keys.take_while(move |key| key.starts_with(prefix))
}

fn read<T: DeserializeOwned>(records: &Records, key: &str) -> Result<T> {
    serde_json::from_slice(records.get(key).map_or(&[], Vec::as_slice)).map_err(|error| {
        Error::input(format!("the coordinator's state is damaged at `{key}`: {error}"))
            .hint("remove it; it holds only the list of runs, and no warehouse depends on it")
    })
}

impl Scheduler {
    /// Goes on from `records`. The first step carries the writes that this needs.
    pub fn restore(settings: Settings, records: &Records, now: Time) -> Result<Self> {
        let (runs, workers, decision) = Default::default();
        let mut scheduler = Self { settings, runs, workers, now, decision };
        if records.is_empty() {
            scheduler.decision.put("version".to_owned(), &VERSION);
            return Ok(scheduler);
        }
        let version: u32 = read(records, "version")?;
        if version > VERSION {
            return Err(Error::input(format!(
                "the coordinator's state has version {version}, and this program knows {VERSION}"
            ))
            .hint("upgrade Lockstep"));
        }
        for key in below(records, "workers/") {
            let info: WorkerInfo = read(records, key)?;
            let worker = Worker::new(info, now + scheduler.settings.worker_lease);
            scheduler.workers.insert(worker.info.id.clone(), worker);
        }
        let mut ids: Vec<_> =
            below(records, "runs/").filter_map(|key| key.split('/').nth(1)).collect();
        ids.dedup();
        for id in ids {
            scheduler.restore_run(records, id)?;
        }
        scheduler.runs.sort_by_key(|run| run.state.number);
        for index in 0..scheduler.runs.len() {
            scheduler.take_over(index);
        }
        Ok(scheduler)
    }

    fn restore_run(&mut self, records: &Records, id: &str) -> Result<()> {
        let state_key = format!("runs/{id}/state");
        if !records.contains_key(&state_key) {
            self.decision.delete_run(id);
            return Ok(());
        }
        let state: RunState = read(records, &state_key)?;
        let request: Request = read(records, &format!("runs/{id}/request"))?;
        let secrets = if request.had_passwords { Err(self.now) } else { Ok(Secrets::default()) };
        let mut run = Run::new(id.to_owned(), request, state, secrets);
        for key in below(records, &round_prefix(id, run.state.round)) {
            let mut stage: StageState = read(records, key)?;
            let number = stage.attempt.as_ref().map_or(0, |attempt| attempt.number);
            run.last_attempt = run.last_attempt.max(number);
            match stage.status {
                Status::Running if run.allows(stage.stage.id) => {
                    run.running.insert(stage.stage.id, Watch::new(self.now));
                }
                Status::Running => stage.status = Status::Waiting { not_before: None },
                _ => {}
            }
            run.stages.insert(stage.stage.id, stage);
        }
        run.add_stages(Vec::new());
        let last_round = run.state.round - 1;
        if below(records, &round_prefix(id, last_round)).next().is_some() {
            self.decision.delete_round(id, last_round);
        }
        self.runs.push(run);
        Ok(())
    }
}
