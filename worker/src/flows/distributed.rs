//! Runs a flow's physical plan on this worker, or has `datafusion-distributed` spread it.
//!
//! Unlike a diff, a flow leaves the network boundaries to the library. A header tells peers that a
//! task is a flow's, and which tasks share one memory budget.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::RecordBatch;
use axum::http::{HeaderMap, HeaderValue};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ChildrenPropertiesMode, ExecutionPlan, ExecutionPlanProperties, ReplaceChildrenOptions, collect,
};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{DesiredTaskCountHandler, DistributedExt, SessionStateBuilderExt};
use lockstep_plan::Error;
use parking_lot::Mutex;
use url::Url;

use super::session::configure_session;
use crate::engine::{Channels, Engine, Placement, Prebuilt, WorkerGroup};
use crate::errors::to_datafusion;

/// Holds the query's memory budget, a space, and a name for the query.
const HEADER: &str = "lockstep-flow";
/// A sort or a join gives no rows for a long time, so a running query reports progress by the
/// clock.
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

static BUDGETS: Mutex<BTreeMap<String, Weak<RuntimeEnv>>> = Mutex::new(BTreeMap::new());

impl Engine {
    /// The flow's query that a task with these headers belongs to, if it is a flow's.
    pub(crate) fn flow_of(headers: &HeaderMap) -> Option<&str> {
        headers.get(HEADER)?.to_str().ok()
    }

    pub(crate) fn flow_session(
        &self,
        builder: SessionStateBuilder,
        query: &str,
    ) -> Result<SessionStateBuilder> {
        let memory = query.split_once(' ').and_then(|(memory, _)| memory.parse().ok());
        let memory = memory.ok_or_else(|| to_datafusion(Error::bug("a flow has no budget")))?;
        let mut budgets = BUDGETS.lock();
        budgets.retain(|_, runtime| runtime.strong_count() > 0);
        let runtime = match budgets.get(query).and_then(Weak::upgrade) {
            Some(runtime) => runtime,
            None => self.runtime(memory).map_err(to_datafusion)?,
        };
        budgets.insert(query.to_owned(), Arc::downgrade(&runtime));
        let mut builder =
            configure_session(builder, self.0.url.as_deref().unwrap_or("local"), memory);
        if let Some(connect) = &self.0.connect {
            builder.set_distributed_channel_resolver(Channels(connect.clone()));
        }
        Ok(builder.with_runtime_env(runtime))
    }
}

impl WorkerGroup {
    /// How many workers share a query of up to `cores` cores, and its partitions on each.
    pub(crate) fn parallelism(&self, cores: usize) -> (usize, usize) {
        if self.peers.len() < 2 || self.engine.0.connect.is_none() || cores < 2 {
            return (1, cores.clamp(1, self.engine.0.cores));
        }
        let workers = self.peers.len().min(cores);
        let most = self.peers.iter().map(|peer| peer.cores as usize).max().unwrap_or(1);
        // Over one partition DataFusion plans no shuffle, and each worker would see only its own rows.
        (workers, (cores / workers).min(most).max(2))
    }

    /// Returns the plan as it ran, and its rows. `tasks` says over how many workers a leaf can
    /// spread.
    pub(crate) async fn run_flow(
        &self,
        mut plan: Arc<dyn ExecutionPlan>,
        workers: usize,
        least_memory: u64,
        tasks: impl DesiredTaskCountHandler,
    ) -> Result<(Arc<dyn ExecutionPlan>, Vec<RecordBatch>)> {
        let bug = |error: &dyn std::fmt::Display| to_datafusion(Error::bug(error));
        let query = format!("{} {}", self.memory.max(least_memory), uuid::Uuid::new_v4().simple());
        let builder = SessionStateBuilder::new().with_config(SessionConfig::new());
        let builder = self.engine.flow_session(builder, &query)?;
        let state = if workers > 1 {
            let urls = self.peers.iter().take(workers).map(|peer| Url::parse(&peer.url));
            let workers = urls.collect::<Result<_, _>>().map_err(|error| bug(&error))?;
            let mut headers = HeaderMap::new();
            headers.insert(HEADER, HeaderValue::try_from(query).map_err(|error| bug(&error))?);
            let state = builder
                .with_query_planner(Arc::new(Prebuilt(sort_after_shuffles(plan)?)))
                .with_distributed_planner()
                .with_distributed_worker_resolver(Placement { workers, tasks_per_group: 1 })
                .with_distributed_desired_task_count_handler(tasks)
                .with_distributed_passthrough_headers(headers)?
                .build();
            let unused = LogicalPlanBuilder::empty(false).build()?;
            plan = state.query_planner().create_physical_plan(&unused, &state).await?;
            state
        } else {
            builder.build()
        };
        let mut batches = std::pin::pin!(collect(plan.clone(), state.task_ctx()));
        loop {
            match tokio::time::timeout(PROGRESS_EVERY, &mut batches).await {
                Ok(batches) => return Ok((plan, batches?)),
                Err(_) => self.progress.lock().done += 1,
            }
        }
    }
}

/// DataFusion may count on a repartition to keep its rows' order, and on columns that it knows to
/// be equal. The network keeps neither, so each such order is made again where it is needed.
fn sort_after_shuffles(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let sorted = |order, input| -> Arc<dyn ExecutionPlan> {
        Arc::new(SortExec::new(order, input).with_preserve_partitioning(true))
    };
    let mend = |node: Arc<dyn ExecutionPlan>| {
        if let Some(shuffle) = node.downcast_ref::<RepartitionExec>()
            && let hashed @ Partitioning::Hash(..) = shuffle.partitioning()
            && let Some(order) = node.output_ordering()
        {
            let unordered = RepartitionExec::try_new(shuffle.input().clone(), hashed.clone())?;
            return Ok(Transformed::yes(sorted(order.clone(), Arc::new(unordered))));
        }
        if (node.is::<BoundedWindowAggExec>() || node.is::<WindowAggExec>())
            && let Some(Some(order)) = node.required_input_ordering().pop()
        {
            let input = sorted(order.into_single().into(), node.children()[0].clone());
            let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
            return node.replace_children(vec![input], options).map(Transformed::yes);
        }
        Ok(Transformed::no(node))
    };
    plan.transform_up(mend).data()
}
