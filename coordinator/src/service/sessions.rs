//! Carries a worker's heartbeats to the leader, and the leader's orders back.
//!
//! A session ends with the term, so that the worker looks for the next leader.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use lockstep_proto::dispatch::dispatch_service_server::DispatchService;
use lockstep_proto::dispatch::{AttachRequest, AttachResponse};
use lockstep_proto::session::Heartbeat;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::Coordinator;
use crate::direct::WorkerChannel;
use crate::leader::LeaderInput;

pub struct Sessions(pub Arc<Coordinator>);

#[tonic::async_trait]
impl DispatchService for Sessions {
    type AttachStream = BoxStream<'static, Result<AttachResponse, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let inputs = self.0.leader()?.inputs;
        let (session, orders) = mpsc::unbounded_channel();
        let mut heartbeats = request.into_inner();
        let (coordinator, channel) = (self.0.clone(), WorkerChannel::new(&session));
        tokio::spawn(async move {
            let mut worker = None;
            loop {
                let heartbeat = tokio::select! {
                    message = heartbeats.message() => message.ok().flatten().map(Heartbeat::from),
                    () = inputs.closed() => None,
                };
                let Some(mut heartbeat) = heartbeat else { break };
                coordinator.direct.take_answers(&channel, &mut heartbeat);
                worker.get_or_insert_with(|| heartbeat.worker.id.clone());
                let _ = inputs.send(LeaderInput::Heartbeat(heartbeat, session.clone())).await;
            }
            if let Some(worker) = worker {
                let _ = inputs.send(LeaderInput::Closed { worker, session }).await;
            }
        });
        Ok(Response::new(
            UnboundedReceiverStream::new(orders).map(|order| Ok(order.into())).boxed(),
        ))
    }
}
