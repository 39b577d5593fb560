//! The DataFusion operator that runs one step of some [`QueryWork`], a task for each partition.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::DistributedTaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use lockstep_diff::DiffStep;
use lockstep_plan::Error;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::TaskTracker;

use super::wire::SCHEMA;
use super::work::{QueryWork, TaskSlot};
use super::{Engine, to_datafusion};

/// The worker that a task finds itself on.
pub(super) struct HostEngine {
    pub engine: Engine,
    pub threads: TaskTracker,
}

#[derive(Clone, Debug)]
pub(super) struct StepExec {
    work: Arc<QueryWork>,
    step: DiffStep,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub fn new(
        work: Arc<QueryWork>,
        step: DiffStep,
        partitions: usize,
        input: Option<Arc<dyn ExecutionPlan>>,
    ) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(SCHEMA.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { work, step, input, properties }
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "StepExec: {:?}", self.step)
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.pop(), ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let host = context.session_config().get_extension::<HostEngine>();
        let host = host.ok_or_else(|| internal_datafusion_err!("this session has no engine"))?;
        let place = DistributedTaskContext::from_ctx(&context);
        let task = place.task_index * self.partitions() + partition;
        let tasks = place.task_count * self.partitions();
        // The input starts now, so that no peer's task idles until it expires.
        let input =
            self.input.as_ref().map(|input| input.execute(partition, context)).transpose()?;
        let (output, batches) = tokio::sync::mpsc::channel(2);
        let (work, step, engine) = (self.work.clone(), self.step, host.engine.clone());
        host.threads.spawn_blocking(move || {
            let slot = TaskSlot { settings: &engine.0, step, task, tasks, output: &output };
            let run = std::panic::AssertUnwindSafe(|| work.run(&slot, input));
            let ended = std::panic::catch_unwind(run)
                .unwrap_or_else(|_| Err(Error::bug("a task panicked")));
            // If nobody listens, the query has already failed for another reason.
            ended.or_else(|error| output.blocking_send(Err(error))).ok();
        });
        let batches = ReceiverStream::new(batches).map_err(to_datafusion);
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), batches)))
    }
}

/// Sends a [`StepExec`] to a peer.
#[derive(Debug)]
pub(super) struct StepCodec;

impl PhysicalExtensionCodec for StepCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (work, step, partitions) =
            serde_json::from_slice(bytes).map_err(|error| to_datafusion(Error::bug(error)))?;
        Ok(Arc::new(StepExec::new(work, step, partitions, inputs.first().cloned())))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let exec = node.downcast_ref::<StepExec>();
        let exec = exec.ok_or_else(|| internal_datafusion_err!("{} is no step", node.name()))?;
        serde_json::to_writer(bytes, &(&exec.work, exec.step, exec.partitions()))
            .map_err(|error| to_datafusion(Error::bug(error)))
    }
}
