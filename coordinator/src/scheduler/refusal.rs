//! Why the scheduler refuses a client's request, and what the client is told.

use lockstep_plan::Error;
use lockstep_proto::status_of;
use tonic::{Code, Status};

pub const MAX_SCHEDULES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NoSuchRun(String),
    /// The run with this id has the same request id.
    RequestIdTaken(String),
    QueueFull(usize),
    NotFailed(String),
    PasswordsGone(String),
    KeysGone(String),
    /// A later run of the plan has not failed.
    Overtaken {
        run: String,
        by: String,
    },
    /// `place` has another version of the run's plan.
    PlanChanged {
        run: String,
        place: String,
    },
    /// This and the next two variants hold the plan's name.
    NoSuchSchedule(String),
    NeverDue(String),
    PasswordsInSchedule(String),
    TooManySchedules,
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let (code, error) = match refusal {
            Refusal::NoSuchRun(id) => (
                Code::NotFound,
                Error::input(format!("there is no run `{id}`"))
                    .hint("`lockstep cluster list` shows the runs that are kept"),
            ),
            Refusal::RequestIdTaken(run) => (
                Code::AlreadyExists,
                Error::input(format!("run {run} has this request id, and another plan or options"))
                    .hint("give each request its own id"),
            ),
            Refusal::QueueFull(limit) => (
                Code::ResourceExhausted,
                Error::retry(format!("the queue is at its limit of {limit} runs"))
                    .hint("try again later, or cancel some"),
            ),
            Refusal::NotFailed(id) => (
                Code::FailedPrecondition,
                Error::input(format!("run {id} has neither failed nor been cancelled"))
                    .hint("to load again, submit the plan"),
            ),
            Refusal::PasswordsGone(id) => (
                Code::FailedPrecondition,
                Error::input(format!(
                    "the plan of run {id} held passwords, which are never stored"
                ))
                .hint("submit the plan again, or use a named connection"),
            ),
            Refusal::KeysGone(id) => (
                Code::FailedPrecondition,
                Error::input(format!("run {id} is an erasure, whose keys are never stored"))
                    .hint("give the `lockstep erase` command again"),
            ),
            Refusal::Overtaken { run, by } => (
                Code::FailedPrecondition,
                Error::input(format!(
                    "run {by} came after run {run}, so a retry could overwrite newer data"
                ))
                .hint("if you mean to go over that, submit the plan as a new run"),
            ),
            Refusal::PlanChanged { run, place } => (
                Code::FailedPrecondition,
                Error::input(format!(
                    "the plan of run {run} has since been changed, in {place}, and a retry would \
                     run it as it was"
                ))
                .hint("submit the plan as it is now, with `lockstep run PLAN`"),
            ),
            Refusal::NoSuchSchedule(plan) => (
                Code::NotFound,
                Error::input(format!("no plan called `{plan}` is registered"))
                    .hint("`lockstep schedule list` shows them, and `schedule add` registers one"),
            ),
            Refusal::NeverDue(plan) => (
                Code::InvalidArgument,
                Error::input(format!("the plan `{plan}` does not say when to run"))
                    .hint("add `objectives: {freshness: 15min}`, a `cycle`, or `schedule: CRON`"),
            ),
            Refusal::PasswordsInSchedule(plan) => (
                Code::InvalidArgument,
                Error::input(format!("the plan `{plan}` holds passwords, which are never stored"))
                    .hint("use a named connection"),
            ),
            Refusal::TooManySchedules => (
                Code::ResourceExhausted,
                Error::input(format!("{MAX_SCHEDULES} plans are registered, which is the limit"))
                    .hint("remove some"),
            ),
        };
        status_of(code, &error)
    }
}
