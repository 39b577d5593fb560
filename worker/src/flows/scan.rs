//! The leaf of every flow: reads some columns of a pinned source, a share of its splits on each core.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::{
    RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter,
};
use datafusion_distributed::DistributedTaskContext;
use futures::{StreamExt, stream};
use itertools::Itertools;
use lockstep_plan::{Error, fold_name};
use lockstep_sources::source::TypedSource;
use serde::{Deserialize, Serialize};

use super::expression::flow_type;
use crate::errors::to_datafusion;
use crate::exec::{Exec, PhysicalOperator, SharedPlan};

/// A hidden column after the source's own, which grows from each row to the next.
pub(super) const ROW: &str = "_lockstep_row";
/// How many batches a reader may be ahead.
const READ_AHEAD: usize = 8;

fn schema_of(source: &TypedSource) -> Schema {
    let fields = source.schema().fields().iter();
    let fields = fields.map(|it| Field::new(fold_name(it.name()), flow_type(it.data_type()), true));
    Schema::new(fields.chain([Field::new(ROW, DataType::Int64, true)]).collect_vec())
}

#[derive(Debug)]
pub(super) struct ScanTable(Arc<TypedSource>, SchemaRef);

impl ScanTable {
    pub fn shared(source: TypedSource) -> Arc<dyn TableProvider> {
        let schema = schema_of(&source).into();
        Arc::new(Self(source.into(), schema))
    }
}

#[async_trait]
impl TableProvider for ScanTable {
    fn schema(&self) -> SchemaRef {
        self.1.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<SharedPlan> {
        let columns = columns.cloned().unwrap_or_else(|| (0..self.1.fields().len()).collect());
        let partitions = (self.0.splits() as usize).clamp(1, session.config().target_partitions());
        Exec::shared(Scan { source: self.0.clone(), columns, partitions }, None)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scan {
    source: Arc<TypedSource>,
    columns: Vec<usize>,
    partitions: usize,
}

impl Scan {
    /// Over one partition DataFusion plans no shuffle, so such a scan must stay one task.
    pub fn most_tasks(&self) -> Option<usize> {
        (self.partitions > 1).then(|| self.source.splits() as usize)
    }

    fn read(
        &self,
        split: u32,
        schema: &SchemaRef,
        mut send: impl FnMut(RecordBatch) -> lockstep_plan::Result<()>,
    ) -> lockstep_plan::Result<()> {
        let own = self.source.schema().fields().len();
        let stored = self.columns.iter().copied().filter(|&at| at < own).collect_vec();
        self.source.read(split, &stored, true, |marks, mut arrays| {
            if let Some(at) = self.columns.iter().position(|&at| at == own) {
                let rows = marks.iter().map(|&mark| i64::from(split) << 32 | i64::from(mark));
                arrays.insert(at, Arc::new(Int64Array::from_iter_values(rows)) as ArrayRef);
            }
            let typed = arrays
                .iter()
                .zip(schema.fields())
                .map(|(it, to)| cast(it, to.data_type()).map(without_unused_buffers));
            let options = RecordBatchOptions::new().with_row_count(Some(marks.len()));
            let batch =
                |arrays| RecordBatch::try_new_with_options(schema.clone(), arrays, &options);
            send(typed.try_collect().and_then(batch).map_err(Error::bug)?)
        })
    }
}

/// Drops the buffers of a column whose texts all fit in their views. A join would gather those of
/// all its input, and hand thousands on with every batch.
fn without_unused_buffers(column: ArrayRef) -> ArrayRef {
    match column.as_string_view_opt() {
        Some(text) if text.total_buffer_bytes_used() == 0 => Arc::new(text.gc()),
        _ => column,
    }
}

impl PhysicalOperator for Scan {
    const NAME: &str = "ScanExec";

    fn output(&self, _: Option<&SharedPlan>) -> Result<(EquivalenceProperties, usize)> {
        let schema = Arc::new(schema_of(&self.source).project(&self.columns)?);
        let ascending = schema.index_of(ROW).ok().map(|at| {
            [PhysicalSortExpr::new_default(Arc::new(Column::new(ROW, at))).asc().nulls_last()]
        });
        Ok((EquivalenceProperties::new_with_orderings(schema, ascending), self.partitions))
    }

    fn estimated_rows(&self) -> Precision<usize> {
        Precision::Inexact(self.source.rows as usize)
    }

    fn execute(
        exec: &Exec<Self>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (scan, schema) = (exec.operator.clone(), exec.schema());
        let place = DistributedTaskContext::from_ctx(&context);
        let first = partition * place.task_count + place.task_index;
        let splits =
            (first as u32..scan.source.splits()).step_by(place.task_count * scan.partitions);
        // The thread starts with the first poll, so an input that has to wait holds none.
        let start = async move {
            let mut batches = RecordBatchReceiverStreamBuilder::new(schema.clone(), READ_AHEAD);
            let sender = batches.tx();
            batches.spawn_blocking(move || {
                let send = |batch| sender.blocking_send(Ok(batch)).map_err(|_| Error::cancelled());
                splits
                    .into_iter()
                    .try_for_each(|it| scan.read(it, &schema, send))
                    .map_err(to_datafusion)
            });
            batches.build()
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(exec.schema(), stream::once(start).flatten())))
    }
}
