//! The DataFusion operator that runs one step of some [`QueryWork`], a task for each partition.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::DistributedTaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use lockstep_diff::DiffStep;
use lockstep_plan::Error;
use serde::{Deserialize, Serialize};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::TaskTracker;

use super::Engine;
use super::wire::SCHEMA;
use super::work::{QueryWork, TaskSlot};
use crate::errors::to_datafusion;
use crate::exec::{Exec, PhysicalOperator, SharedPlan};

/// The engine of the worker on which a task runs.
pub(super) struct HostEngine {
    pub engine: Engine,
    pub threads: TaskTracker,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct StepOperator {
    pub work: Arc<QueryWork>,
    pub step: DiffStep,
    pub partitions: usize,
}

impl PhysicalOperator for StepOperator {
    const NAME: &str = "StepExec";

    fn output(&self, _: Option<&SharedPlan>) -> Result<(EquivalenceProperties, usize)> {
        Ok((EquivalenceProperties::new(SCHEMA.clone()), self.partitions))
    }

    fn execute(
        exec: &Exec<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let host = context.session_config().get_extension::<HostEngine>();
        let host = host.ok_or_else(|| internal_datafusion_err!("this session has no engine"))?;
        let Self { work, step, partitions } = exec.operator.clone();
        let place = DistributedTaskContext::from_ctx(&context);
        let task = place.task_index * partitions + partition;
        let tasks = place.task_count * partitions;
        // The input starts now, so that no peer's task idles until it expires.
        let input =
            exec.input.as_ref().map(|input| input.execute(partition, context)).transpose()?;
        let (output, batches) = tokio::sync::mpsc::channel(2);
        let engine = host.engine.clone();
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

/// Sends a [`StepOperator`] to a peer.
#[derive(Debug)]
pub(super) struct StepCodec;

impl PhysicalExtensionCodec for StepCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[SharedPlan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<SharedPlan> {
        let operator: StepOperator =
            serde_json::from_slice(bytes).map_err(|error| to_datafusion(Error::bug(error)))?;
        Exec::shared(operator, inputs.first().cloned())
    }

    fn try_encode(
        &self,
        node: SharedPlan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let exec = node.downcast_ref::<Exec<StepOperator>>();
        let exec = exec.ok_or_else(|| internal_datafusion_err!("{} is no step", node.name()))?;
        serde_json::to_writer(bytes, &exec.operator)
            .map_err(|error| to_datafusion(Error::bug(error)))
    }
}
