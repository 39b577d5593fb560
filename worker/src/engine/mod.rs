//! Runs work as DataFusion queries, on this worker's cores or spread over its peers.
//!
//! A query is a chain of [`StepOperator`](step::StepOperator) operators with a hash repartition between
//! each two. With peers, `datafusion-distributed` turns those repartitions into network shuffles.
//! The operators are the same either way.

mod diff;
mod hash_join;
mod machine;
mod query;
mod sink;
mod spill;
mod step;
mod wire;
mod work;
mod worker_group;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::DistributedExt;
pub use datafusion_distributed::grpc::BoxCloneSyncChannel;
use lockstep_plan::{Error, Peer, Result};
use tokio_util::task::TaskTracker;
use url::Url;

pub use self::diff::{DiffOutcome, DiffRequest};
pub use self::machine::{default_memory, state_folder};
pub(crate) use self::query::{Channels, Placement, Prebuilt, SHUFFLE_SHARE};
pub use self::sink::Sink;
pub use self::worker_group::WorkerGroup;
pub(crate) use self::worker_group::{BlockingRunner, missing_results};
use crate::errors::from_datafusion;

/// Gives the channel to a peer, with whatever TLS, credentials and keep-alive it needs.
pub type Connector = Arc<dyn Fn(&Url) -> Result<BoxCloneSyncChannel> + Send + Sync>;

#[derive(Clone)]
pub struct EngineSettings {
    /// The URL under which its peers know this worker.
    pub url: Option<String>,
    pub cores: usize,
    /// A folder on this machine for what does not fit in memory.
    pub spill: PathBuf,
    /// Without a connector, the engine works alone.
    pub connect: Option<Connector>,
}

/// The cores, spill folder and connections with which one worker runs queries.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineSettings>, Arc<std::fs::File>);

pub fn all_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Engine {
    pub fn new(settings: EngineSettings) -> Result<Self> {
        let spill = &settings.spill;
        let lock = spill::claim(spill).map_err(|error| Error::io(spill.display(), &error))?;
        Ok(Self(
            Arc::new(EngineSettings { cores: settings.cores.max(1), ..settings }),
            Arc::new(lock),
        ))
    }

    /// This engine, on no more than `cores`.
    #[must_use]
    pub fn on_cores(&self, cores: Option<u32>) -> Self {
        let cores = cores.map_or(self.0.cores, |cores| self.0.cores.min(cores.max(1) as usize));
        Self(Arc::new(EngineSettings { cores, ..(*self.0).clone() }), self.1.clone())
    }

    /// The workers of one stage attempt, each of which may use `memory` bytes.
    pub fn worker_group(&self, peers: &[Peer], memory: u64) -> WorkerGroup {
        WorkerGroup::new(self.clone(), peers, memory)
    }

    /// Settings do not travel with a plan, so leader and peers each apply them.
    pub(crate) fn configure(&self, config: &mut SessionConfig, threads: TaskTracker) {
        // Each row is a whole shuffle block, so gathering rows into batches would hold gigabytes
        // back.
        *config = std::mem::take(config).with_batch_size(1);
        config.set_extension(Arc::new(step::HostEngine { engine: self.clone(), threads }));
        if let Some(connect) = &self.0.connect {
            config.set_distributed_user_codec(step::StepCodec);
            config.set_distributed_channel_resolver(query::Channels(connect.clone()));
        }
    }

    /// DataFusion's own operators spill past `memory`, which is unbounded by default.
    pub(crate) fn runtime(&self, memory: u64) -> Result<Arc<RuntimeEnv>> {
        let folder = DiskManagerMode::Directories(vec![self.0.spill.clone()]);
        RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(memory as usize)))
            .with_disk_manager_builder(
                DiskManagerBuilder::default()
                    .with_mode(folder)
                    .with_max_temp_directory_size(u64::MAX),
            )
            .build_arc()
            .map_err(from_datafusion)
    }
}
