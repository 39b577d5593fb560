//! The coordinator's port: the public API, the console, the workers' sessions, probes and metrics.

mod api;
mod events;
mod forward;
mod intake;
mod plan_files;
mod sessions;

use std::sync::Arc;

use axum::Router;
use lockstep_plan::{Error, Result};
use lockstep_proto::dispatch::dispatch_service_server::DispatchServiceServer;
use lockstep_proto::net::{Dialer, Token, guarded, operations};
use lockstep_proto::v1::lockstep_service_server::{LockstepServiceServer, SERVICE_NAME};
use lockstep_proto::{MAX_MESSAGE_BYTES, MAX_REQUEST_BYTES, status_of, v1};
use tokio::sync::oneshot;
use tonic::service::Routes;
use tonic::{Code, Status};

pub(crate) use self::intake::run_id;
pub(crate) use self::plan_files::check_unedited;
use crate::leader::{Leader, LeaderInput, Leadership};
use crate::scheduler::{Event, MAX_SCHEDULES, Refusal, Scheduler};
use crate::{Coordinator, console};

pub struct Access {
    pub client_token: Option<Token>,
    pub worker_token: Option<Token>,
    /// Reaches the leader. It has no token: a forwarded call keeps its own.
    pub dialer: Dialer,
}

impl Coordinator {
    /// The two services alone, for a client and a worker in this process.
    pub fn embedded_routes(self: &Arc<Self>) -> Router {
        self.api().merge(self.sessions())
    }

    pub fn routes(self: &Arc<Self>, access: Access) -> Result<Router> {
        let describe = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let to_leader = forward::Forwarder::new(self.role.subscribe(), access.dialer);
        let public = Routes::from(to_leader.wrap(self.api()))
            .add_service(describe().build_v1().map_err(Error::bug)?)
            .add_service(describe().build_v1alpha().map_err(Error::bug)?);
        let calls = to_leader.wrap(console::calls(self.clone(), None));
        let console = console::routes(calls, access.client_token.clone());
        Ok(guarded(public.into_axum_router(), access.client_token, Token::CLIENT)
            .merge(console)
            .merge(guarded(to_leader.wrap(self.sessions()), access.worker_token, Token::WORKER))
            .merge(operations(SERVICE_NAME, self.ready.subscribe(), self.observer.registry())))
    }

    fn api(self: &Arc<Self>) -> Router {
        let api = LockstepServiceServer::new(api::Api { coordinator: self.clone() });
        let api = api.max_decoding_message_size(MAX_REQUEST_BYTES);
        Routes::from(Router::new()).add_service(api).into_axum_router()
    }

    fn sessions(self: &Arc<Self>) -> Router {
        let sessions = DispatchServiceServer::new(sessions::Sessions(self.clone()));
        let sessions = sessions.max_decoding_message_size(MAX_MESSAGE_BYTES);
        Routes::from(Router::new()).add_service(sessions).into_axum_router()
    }

    pub(crate) fn leader(&self) -> Result<Leader, Status> {
        match &*self.role.borrow() {
            Leadership::Leading(leader) => Ok(leader.clone()),
            Leadership::Following(_) | Leadership::Waiting => Err(no_leader()),
        }
    }
}

impl Leader {
    /// Gives the id of the run that the event is about, once it is stored.
    pub(crate) async fn request(&self, event: Event) -> Result<String, Status> {
        let (reply, answer) = oneshot::channel();
        self.inputs.send(LeaderInput::Request(event, reply)).await.map_err(|_| no_leader())?;
        Ok(answer.await.map_err(|_| no_leader())??)
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Scheduler) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, answer) = oneshot::channel();
        let input = LeaderInput::Read(Box::new(|scheduler| drop(reply.send(read(scheduler)))));
        self.inputs.send(input).await.map_err(|_| no_leader())?;
        answer.await.map_err(|_| no_leader())
    }
}

fn no_leader() -> Status {
    let error = Error::retry("the cluster has no leader at the moment");
    status_of(Code::Unavailable, &error.hint("try again; if this lasts, check etcd"))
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
