//! Keeps the worker attached to whichever coordinator leads.
//!
//! Attempts go on while it is not, and the next leader hears of them in the first heartbeat.

use futures::FutureExt;
use lockstep_plan::Result;
use lockstep_proto::dispatch::AttachRequest;
use lockstep_proto::dispatch::dispatch_service_client::DispatchServiceClient;
use lockstep_proto::net::{Channel, Coordinators, is_transient};
use lockstep_proto::session::{HEARTBEAT, Heartbeat, Order, WorkerInfo};
use lockstep_proto::{MAX_MESSAGE_BYTES, status_error, status_of};
use tokio::sync::watch;
use tokio::time::MissedTickBehavior;
use tokio_stream::wrappers::WatchStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use tracing::{info, warn};

use super::attempts::Attempts;

pub struct LeaderLink {
    pub info: WorkerInfo,
    pub attempts: Attempts,
    pub attached: watch::Sender<bool>,
    pub drain: CancellationToken,
}

impl LeaderLink {
    /// Fails only if trying again cannot help, as with a wrong token.
    pub async fn run(mut self, coordinators: Coordinators) -> Result<()> {
        let mut complained = false;
        loop {
            let (url, channel) = coordinators.current();
            let Err(status) = self.session(url, channel).await else {
                info!("drained");
                return Ok(());
            };
            let error = status_error(&status).within(url);
            if !is_transient(&status) {
                return Err(error);
            }
            if self.attached.send_replace(false) || !std::mem::replace(&mut complained, true) {
                warn!(error = error.message, "looking for the leader");
            }
            while self.attempts.next_ended().now_or_never().is_some() {}
            if self.drain.is_cancelled() && self.attempts.is_idle() {
                return Ok(());
            }
            coordinators.fail_over().await;
        }
    }

    /// Returns `Ok` only when the leader releases this worker.
    async fn session(&mut self, url: &str, channel: Channel) -> Result<(), Status> {
        // Each heartbeat is complete, so one that could not be sent yet is replaced by the next.
        let (heartbeats, outgoing) = watch::channel(self.heartbeat());
        let mut client =
            DispatchServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut orders = client.attach(WatchStream::new(outgoing)).await?.into_inner();
        info!(coordinator = url, "attached");
        self.attached.send_replace(true);
        let mut beats = tokio::time::interval(HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                order = orders.message() => {
                    let order = order?.ok_or_else(|| Status::unavailable("its term has ended"))?;
                    match order.try_into().map_err(|error| status_of(Code::Internal, &error))? {
                        Order::Start(start) => self.attempts.start(*start),
                        Order::Forget(id) => self.attempts.forget(&id),
                        Order::Release => return Ok(()),
                    }
                    continue;
                }
                () = self.attempts.next_ended() => {}
                _ = beats.tick() => {}
            }
            heartbeats.send_replace(self.heartbeat());
        }
    }

    fn heartbeat(&self) -> AttachRequest {
        let (worker, draining) = (self.info.clone(), self.drain.is_cancelled());
        Heartbeat { worker, draining, attempts: self.attempts.reports() }.into()
    }
}
