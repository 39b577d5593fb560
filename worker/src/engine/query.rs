//! Builds the DataFusion plan for some [`QueryWork`], and starts it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::grpc::create_worker_client;
use datafusion_distributed::{
    ChannelResolver, DistributedExt, NetworkCoalesceExec, NetworkShuffleExec, RouteTasksEvent,
    RouteTasksEventResponse, RouteTasksHandler, SessionStateBuilderExt, WorkerChannel,
    WorkerResolver,
};
use tokio_util::task::TaskTracker;
use url::Url;

use super::step::StepOperator;
use super::wire::address_column;
use super::work::QueryWork;
use super::{Connector, Engine};
use crate::errors::to_datafusion;
use crate::exec::{Exec, SharedPlan};

/// Shuffle blocks in flight may take one part in this many of the memory budget.
pub(crate) const SHUFFLE_SHARE: u64 = 8;

/// Where a query's tasks run.
#[derive(Clone)]
pub(crate) struct Placement {
    /// A worker for each group of tasks. The list is empty if all run here.
    pub workers: Vec<Url>,
    pub tasks_per_group: usize,
}

impl Placement {
    pub fn tasks(&self) -> usize {
        self.workers.len().max(1) * self.tasks_per_group
    }

    fn plan(&self, work: QueryWork) -> Result<SharedPlan> {
        let (work, groups, partitions) = (Arc::new(work), self.workers.len(), self.tasks_per_group);
        let shuffle = |input| -> Result<SharedPlan> {
            let hashed = Arc::new(RepartitionExec::try_new(
                input,
                Partitioning::Hash(address_column(), partitions),
            )?);
            Ok(if groups == 0 {
                hashed
            } else {
                Arc::new(NetworkShuffleExec::try_new(hashed, groups)?)
            })
        };
        let operator = |step| StepOperator { work: work.clone(), step, partitions };
        let mut plan = Exec::shared(operator(work.steps()[0]), None)?;
        for &step in &work.steps()[1..] {
            plan = Exec::shared(operator(step), Some(shuffle(plan)?))?;
        }
        if groups > 0 {
            plan = Arc::new(NetworkCoalesceExec::try_new(plan, groups, 1)?);
        }
        Ok(Arc::new(CoalescePartitionsExec::new(plan)))
    }

    /// Starts the query, whose rows are the events of all tasks. `threads` tracks those that run
    /// here.
    pub(super) async fn start(
        &self,
        engine: &Engine,
        work: QueryWork,
        memory: u64,
        threads: TaskTracker,
    ) -> Result<SendableRecordBatchStream> {
        let plan = self.plan(work)?;
        let runtime = engine.runtime(memory / SHUFFLE_SHARE).map_err(to_datafusion)?;
        let mut config = SessionConfig::new();
        engine.configure(&mut config, threads);
        if self.workers.is_empty() {
            return plan.execute(
                0,
                Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime)),
            );
        }
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .with_query_planner(Arc::new(Prebuilt(plan)))
            .with_distributed_planner()
            .with_distributed_worker_resolver(self.clone())
            .with_distributed_route_tasks_handler(self.clone())
            .with_distributed_metrics_collection(false)?
            // Most of what is shuffled is hashes, which do not compress.
            .with_distributed_compression(None)?
            .build();
        let unused = LogicalPlanBuilder::empty(false).build()?;
        state
            .query_planner()
            .create_physical_plan(&unused, &state)
            .await?
            .execute(0, state.task_ctx())
    }
}

impl WorkerResolver for Placement {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.workers.clone())
    }
}

impl RouteTasksHandler for Placement {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        (event.task_count == self.workers.len())
            .then(|| Ok(RouteTasksEventResponse::new(self.workers.clone())))
    }
}

/// The library distributes a physical plan only as part of planning a logical one.
#[derive(Debug)]
pub(crate) struct Prebuilt(pub SharedPlan);

#[async_trait]
impl QueryPlanner for Prebuilt {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<SharedPlan> {
        Ok(self.0.clone())
    }
}

pub(crate) struct Channels(pub Connector);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        self.0(url).map(create_worker_client).map_err(to_datafusion)
    }
}
