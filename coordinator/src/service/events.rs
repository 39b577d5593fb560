//! Takes pushed events to a worker, which makes them durable in the warehouse.
//!
//! They only pass through the coordinator's memory. All that it stores is that a run is due, and it
//! acknowledges them only after that.

use std::time::Duration;

use chrono::Utc;
use lockstep_plan::{Assignment, Error, ErrorKind, RunContext, Work};
use lockstep_proto::session::{Secrets, Start};
use lockstep_proto::status_of;
use lockstep_proto::v1::PushEventsRequest;
use tonic::{Code, Status};
use uuid::Uuid;

use super::api::invalid;
use crate::Coordinator;
use crate::optimiser::stream_columns;
use crate::scheduler::Event;

const TIMEOUT: Duration = Duration::from_secs(20);

pub async fn push(coordinator: &Coordinator, request: PushEventsRequest) -> Result<(), Status> {
    let PushEventsRequest { plan, stream, events } = request;
    let (leader, name, asked) = (coordinator.leader()?, plan.clone(), stream.clone());
    let (warehouse, columns, workers) = leader
        .read(move |scheduler| {
            let plan = scheduler.registered_plan(&name)?;
            let columns = stream_columns(plan, &asked).map_err(invalid)?;
            Ok::<_, Status>((
                plan.warehouse.clone().unwrap_or_default(),
                columns,
                scheduler.workers(),
            ))
        })
        .await??;
    if events.is_empty() {
        return Ok(());
    }
    let events = events.into_iter().map(|event| (event.id, event.json)).collect();
    let assignment = Assignment {
        run: RunContext {
            id: format!("push-{}", Uuid::new_v4().simple()),
            plan,
            warehouse: warehouse.clone(),
            as_of: Utc::now(),
            dry_run: false,
            allow_deletes: false,
            allow_stale: false,
        },
        stage: 0,
        attempt: 1,
        work: Work::Append { stream: stream.clone(), columns, events },
        inputs: Vec::new(),
        memory: 0,
        cores: None,
        peers: Vec::new(),
    };
    let confined = coordinator.settings.confined;
    let start = Start { assignment, secrets: Secrets::default(), confined };
    let idle = |error| Error { message: "no worker is ready to store events".to_owned(), ..error };
    let answer = coordinator.questions.send(&workers, start).map_err(idle).map_err(refusal)?;
    let answer = tokio::time::timeout(TIMEOUT, answer).await.ok().and_then(Result::ok);
    let unknown = || Error::retry("the worker did not confirm the events").hint("push them again");
    answer.unwrap_or_else(|| Err(unknown())).map_err(refusal)?;
    leader.request(Event::Pushed { warehouse, stream }).await.map(drop)
}

fn refusal(error: Error) -> Status {
    let code = match error.kind {
        ErrorKind::LeaderInput => Code::InvalidArgument,
        ErrorKind::Bug => Code::Internal,
        ErrorKind::Retry | ErrorKind::Conflict | ErrorKind::Cancelled => Code::Unavailable,
    };
    status_of(code, &error)
}
