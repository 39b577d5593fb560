//! Takes pushed events to a worker, which makes them durable in the warehouse.
//!
//! The events only pass through the coordinator's memory. It stores only that a run is due, and
//! acknowledges them after that.

use std::time::Duration;

use lockstep_plan::{Error, ErrorKind, Work};
use lockstep_proto::status_of;
use lockstep_proto::v1::PushEventsRequest;
use tonic::{Code, Status};

use super::invalid;
use crate::Coordinator;
use crate::optimiser::stream_columns;
use crate::scheduler::Event;

const TIMEOUT: Duration = Duration::from_secs(20);

pub async fn push(coordinator: &Coordinator, request: PushEventsRequest) -> Result<(), Status> {
    let PushEventsRequest { plan, stream, events } = request;
    let leader = coordinator.leader()?;
    let read =
        leader.read(move |it| it.registered_plan(&plan).map(|plan| (plan.clone(), it.workers())));
    let (plan, workers) = read.await??;
    let columns = stream_columns(&plan, &stream).map_err(invalid)?;
    if events.is_empty() {
        return Ok(());
    }
    let events = events.into_iter().map(|event| (event.id, event.json)).collect();
    let work = Work::Append { stream: stream.clone(), columns, events };
    let idle = |error| Error { message: "no worker is ready to store events".to_owned(), ..error };
    let answer = coordinator.direct.send(&workers, &plan, work, coordinator.settings.confined);
    let answer = answer.map_err(idle).map_err(refusal)?;
    let answer = tokio::time::timeout(TIMEOUT, answer).await.ok().and_then(Result::ok);
    let unknown = || Error::retry("the worker did not confirm the events").hint("push them again");
    answer.unwrap_or_else(|| Err(unknown())).map_err(refusal)?;
    let warehouse = plan.warehouse.unwrap_or_default();
    leader.request(Event::Pushed { warehouse, stream }).await.map(drop)
}

fn refusal(error: Error) -> Status {
    let code = match error.kind {
        ErrorKind::Input => Code::InvalidArgument,
        ErrorKind::Bug => Code::Internal,
        ErrorKind::Retry | ErrorKind::Conflict | ErrorKind::Cancelled => Code::Unavailable,
    };
    status_of(code, &error)
}
