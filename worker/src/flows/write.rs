//! The root of each output of a stage: every partition writes a Parquet file, and gives a receipt.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::DistributedTaskContext;
use futures::{TryStreamExt, stream};
use itertools::Itertools;
use lockstep_plan::Error;
use lockstep_storage::parquet_io::ParquetWriter;
use lockstep_storage::{Location, PinnedFile};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{Receiver, channel};

use crate::busy::Busy;
use crate::errors::to_datafusion;
use crate::exec::{Exec, PhysicalOperator, SharedPlan};

static RECEIPTS: LazyLock<SchemaRef> =
    LazyLock::new(|| Schema::new(vec![Field::new("receipt", DataType::Utf8, false)]).into());

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WriteSpec {
    pub run: String,
    /// A folder of this try at the query alone.
    pub folder: Location,
    pub output: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WriteReceipt {
    pub output: usize,
    pub part: usize,
    parts: usize,
    pub worker: String,
    /// `None` if the part has no rows.
    pub file: Option<PinnedFile>,
}

impl WriteReceipt {
    pub fn all_in(batch: &RecordBatch) -> lockstep_plan::Result<Vec<Self>> {
        let texts = batch.column(0).as_string::<i32>().iter().flatten();
        texts.map(|json| serde_json::from_str(json).map_err(Error::bug)).collect()
    }

    /// Whether every part reported. A stream can end early without an error.
    pub fn are_all(receipts: &[&Self]) -> bool {
        let parts: BTreeSet<_> = receipts.iter().map(|receipt| receipt.part).collect();
        !parts.is_empty() && receipts.iter().all(|receipt| receipt.parts == parts.len())
    }
}

/// The URL of the worker that runs a task, for its receipts.
pub(super) struct WorkerName(pub String);

/// `None` ends the rows. If the channel closes before that, the query has failed.
fn write_file(
    file: &Location,
    mut batches: Receiver<Option<RecordBatch>>,
) -> lockstep_plan::Result<Option<PinnedFile>> {
    let mut open = None;
    while let Some(batch) = batches.blocking_recv().ok_or_else(Error::cancelled)? {
        let writer = match &mut open {
            Some(writer) => writer,
            None => open.insert(ParquetWriter::scratch(file, batch.schema())?),
        };
        writer.write(&batch)?;
    }
    open.map(ParquetWriter::finish).transpose()
}

impl PhysicalOperator for WriteSpec {
    const NAME: &str = "WriteExec";
    const EMISSION: EmissionType = EmissionType::Final;

    fn output(&self, input: Option<&SharedPlan>) -> Result<(EquivalenceProperties, usize)> {
        let partitions = input.map_or(0, |input| input.output_partitioning().partition_count());
        Ok((EquivalenceProperties::new(RECEIPTS.clone()), partitions))
    }

    fn execute(
        exec: &Exec<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some(rows) = &exec.input else { return internal_err!("a write has no input") };
        let place = DistributedTaskContext::from_ctx(&context);
        let partitions = rows.output_partitioning().partition_count();
        let (part, parts) =
            (place.task_index * partitions + partition, place.task_count * partitions);
        let host = context.session_config().get_extension::<WorkerName>();
        let worker = host.map(|host| host.0.clone()).unwrap_or_default();
        let WriteSpec { run, folder, output } = exec.operator.clone();
        let mut input = rows.execute(partition, context)?;
        // Whatever the plan says of them, all columns are stored as nullable.
        let fields = rows.schema().fields().clone();
        let fields =
            fields.iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let write = async move {
            let ((sender, batches), busy) = (channel(4), Busy::new(&run));
            let thread = tokio::task::spawn_blocking(move || {
                let _busy = busy;
                write_file(&folder.join(format_args!("{output}-{part}.parquet")), batches)
            });
            // A send fails only if the thread has failed, and joining it gives the reason.
            while let Some(batch) = input.try_next().await? {
                let batch = RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?;
                if batch.num_rows() > 0 && sender.send(Some(batch)).await.is_err() {
                    break;
                }
            }
            sender.send(None).await.ok();
            let file = thread.await.map_err(Error::bug).flatten().map_err(to_datafusion)?;
            let receipt =
                serde_json::to_string(&WriteReceipt { output, part, parts, worker, file });
            let receipt =
                StringArray::from(vec![receipt.map_err(|it| to_datafusion(Error::bug(it)))?]);
            Ok(RecordBatch::try_new(RECEIPTS.clone(), vec![Arc::new(receipt)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(RECEIPTS.clone(), stream::once(write))))
    }
}
