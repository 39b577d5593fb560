//! A worker as a member of a cluster: it attaches to the leader, and runs the stages that it is given.

mod access;
mod attempts;
mod link;
mod shuffle;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use lockstep_plan::{Error, Result};
use lockstep_proto::net::{Channel, Coordinators, Dialer, Token, probes, require_token};
use lockstep_proto::session::WorkerInfo;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::access::AccessPolicy;
use self::attempts::Attempts;
use self::link::LeaderLink;
use crate::engine::{Connector, Engine};

/// Peers come and go, so their channels are not kept forever.
const MAX_KEPT_CHANNELS: usize = 1024;

pub struct Worker {
    info: WorkerInfo,
    engine: Engine,
    access: AccessPolicy,
    attached: watch::Sender<bool>,
    running: Gauge,
}

impl Worker {
    pub fn new(info: WorkerInfo, engine: Engine, access: AccessPolicy) -> Self {
        let (attached, running) = (watch::Sender::new(false), Gauge::default());
        Self { info, engine, access, attached, running }
    }

    /// The shuffle service, for holders of the worker token, and the probes and metrics.
    pub fn routes(&self, token: Option<Token>) -> Result<Router> {
        let mut metrics = Registry::with_prefix("lockstep_worker");
        metrics.register("stages", "Stages that this worker leads", self.running.clone());
        let budget: Gauge = Gauge::default();
        budget.set(self.info.memory.try_into().unwrap_or(i64::MAX));
        metrics.register("memory_budget_bytes", "What its stages may use together", budget);
        let shuffle = self.engine.shuffle_service()?.into_axum_router();
        let probes = probes("lockstep.Worker", self.attached.subscribe(), metrics);
        Ok(require_token(shuffle, token, Token::WORKER).merge(probes))
    }

    /// Takes stages until `drain`, and then finishes those that it has a part in.
    ///
    /// Heartbeats have a thread of their own, so that a busy worker is not taken for a dead one.
    /// `connect` is called on that thread.
    pub async fn work(
        self,
        connect: impl FnOnce() -> Result<Coordinators> + Send + 'static,
        drain: CancellationToken,
    ) -> Result<()> {
        let attempts = Attempts::new(self.engine, self.access, Handle::current(), self.running);
        let link = LeaderLink { info: self.info, attempts, attached: self.attached, drain };
        let dropped = CancellationToken::new();
        let _stop_with_caller = dropped.clone().drop_guard();
        let thread = move || {
            let runtime = Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| Error::io("starting threads", &error))?;
            let work = dropped.run_until_cancelled(async { link.run(connect()?).await });
            runtime.block_on(work).unwrap_or(Ok(()))
        };
        tokio::task::spawn_blocking(thread).await.map_err(Error::bug)?
    }
}

/// Makes a connector that keeps one channel to each peer.
pub fn peer_connector(dialer: Dialer) -> Connector {
    // The leader notices a frozen peer sooner, and a busy one must not be cut off.
    let dialer = Dialer { patience: Duration::from_secs(30), ..dialer };
    let channels = Mutex::new(HashMap::<String, Channel>::new());
    Arc::new(move |url| {
        let mut channels = channels.lock();
        if let Some(channel) = channels.get(url.as_str()) {
            return Ok(channel.clone());
        }
        if channels.len() == MAX_KEPT_CHANNELS {
            channels.clear();
        }
        Ok(channels.entry(url.to_string()).or_insert(dialer.dial(url.as_str())?).clone())
    })
}
