//! What a worker and the leader say to each other, as the plan's types.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lockstep_plan::{Assignment, Erasure, Error, Output, Progress, Result};
use serde::Serialize;

use crate::dispatch::{self, AttachRequest, AttachResponse, attach_response};

/// How often a worker reports, beside whenever an attempt ends.
pub const HEARTBEAT: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub struct WorkerInfo {
    pub id: String,
    pub url: String,
    pub build: String,
    pub cores: u32,
    pub memory: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptId {
    pub run: String,
    pub number: u32,
}

impl AttemptId {
    pub fn of(assignment: &Assignment) -> Self {
        Self { run: assignment.run.id.clone(), number: assignment.attempt }
    }
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub worker: WorkerInfo,
    pub draining: bool,
    pub attempts: BTreeMap<AttemptId, Report>,
}

#[derive(Clone, Debug)]
pub enum Report {
    Running(Progress),
    Ended(Result<Output>),
}

#[derive(Clone, Debug)]
pub enum Order {
    Start(Box<Start>),
    Forget(AttemptId),
    Release,
}

#[derive(Clone, Debug)]
pub struct Start {
    pub assignment: Assignment,
    pub secrets: Secrets,
    /// The plan may reach only named connections.
    pub confined: bool,
}

/// Maps each location without its password to the whole one. It can be neither stored nor logged.
#[derive(Clone, Default)]
pub struct Secrets(pub BTreeMap<String, String>);

impl Secrets {
    /// No location has this name, since a path is absolute.
    const ERASURE: &str = "erasure";

    /// Erased keys must stay as far from logs and stored state as passwords.
    pub fn set_erasure(&mut self, erasure: &Erasure) -> Result<()> {
        self.0
            .insert(Self::ERASURE.to_owned(), serde_json::to_string(erasure).map_err(Error::bug)?);
        Ok(())
    }

    pub fn take_erasure(&mut self) -> Option<Erasure> {
        serde_json::from_str(&self.0.remove(Self::ERASURE)?).ok()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}

impl From<AttemptId> for dispatch::AttemptId {
    fn from(AttemptId { run, number }: AttemptId) -> Self {
        Self { run, number }
    }
}

impl From<dispatch::AttemptId> for AttemptId {
    fn from(dispatch::AttemptId { run, number }: dispatch::AttemptId) -> Self {
        Self { run, number }
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    // What cannot be written cannot be read either, and is reported there.
    serde_json::to_vec(value).unwrap_or_default()
}

impl From<Heartbeat> for AttachRequest {
    fn from(Heartbeat { worker, draining, attempts }: Heartbeat) -> Self {
        let report = |(id, report): (AttemptId, Report)| {
            let (Progress { done, total }, outcome_json) = match report {
                Report::Running(progress) => (progress, None),
                Report::Ended(outcome) => (Progress::default(), Some(json(&outcome))),
            };
            dispatch::AttemptReport { id: Some(id.into()), done, total, outcome_json }
        };
        Self {
            worker_id: worker.id,
            url: worker.url,
            build: worker.build,
            cores: worker.cores,
            memory_bytes: worker.memory,
            draining,
            attempts: attempts.into_iter().map(report).collect(),
        }
    }
}

impl From<AttachRequest> for Heartbeat {
    fn from(request: AttachRequest) -> Self {
        let report = |dispatch::AttemptReport { id, done, total, outcome_json }| {
            let report = match outcome_json {
                None => Report::Running(Progress { done, total }),
                Some(json) => {
                    Report::Ended(serde_json::from_slice(&json).unwrap_or_else(|error| {
                        Err(Error::bug(format!("a stage's outcome cannot be read: {error}")))
                    }))
                }
            };
            Some((AttemptId::from(id?), report))
        };
        let AttachRequest { worker_id: id, url, build, cores, memory_bytes: memory, .. } = request;
        Self {
            worker: WorkerInfo { id, url, build, cores, memory },
            draining: request.draining,
            attempts: request.attempts.into_iter().filter_map(report).collect(),
        }
    }
}

impl From<Order> for AttachResponse {
    fn from(order: Order) -> Self {
        let order = match order {
            Order::Start(start) => attach_response::Order::Start(dispatch::Start {
                assignment_json: json(&start.assignment),
                secrets: start.secrets.0,
                confined: start.confined,
            }),
            Order::Forget(id) => attach_response::Order::Forget(id.into()),
            Order::Release => attach_response::Order::Release(true),
        };
        Self { order: Some(order) }
    }
}

impl TryFrom<AttachResponse> for Order {
    type Error = Error;

    fn try_from(response: AttachResponse) -> Result<Self> {
        let unreadable =
            |why: &dyn fmt::Display| Error::bug(format!("an order is unreadable: {why}"));
        Ok(match response.order.ok_or_else(|| unreadable(&"its kind is unknown"))? {
            attach_response::Order::Start(start) => Self::Start(Box::new(Start {
                assignment: serde_json::from_slice(&start.assignment_json)
                    .map_err(|error| unreadable(&error))?,
                secrets: Secrets(start.secrets),
                confined: start.confined,
            })),
            attach_response::Order::Forget(id) => Self::Forget(id.into()),
            attach_response::Order::Release(_) => Self::Release,
        })
    }
}

/// Keeps the secrets out of logs.
impl fmt::Debug for dispatch::Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Start")
    }
}
