//! The gRPC service through which peers run their share of a query on this worker.

use datafusion_distributed::{Worker, WorkerQueryContext};
use lockstep_plan::Result;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;

use crate::engine::{Engine, SHUFFLE_SHARE, default_memory};

impl Engine {
    /// Serves this worker's share of its peers' queries. It runs whatever it is sent, so put a
    /// credential check in front of it.
    pub fn shuffle_service(&self) -> Result<Routes> {
        let engine = self.clone();
        let session = move |context: WorkerQueryContext| {
            let mut builder = context.builder;
            if let Some(query) = Self::flow_of(&context.headers) {
                return std::future::ready(
                    engine.flow_session(builder, query).map(|it| it.build()),
                );
            }
            engine.configure(builder.config().get_or_insert_default(), TaskTracker::new());
            std::future::ready(Ok(builder.build()))
        };
        let runtime = self.runtime(default_memory() / SHUFFLE_SHARE)?;
        Ok(Routes::new(
            Worker::from_session_builder(session).with_runtime_env(runtime).into_worker_server(),
        ))
    }
}
