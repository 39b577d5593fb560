//! What flows between steps, as Arrow batches with a row for each message.

use std::sync::{Arc, LazyLock};

use arrow::array::builder::make_view;
use arrow::array::{ArrayRef, AsArray, BinaryViewArray, RecordBatch, UInt8Array, UInt32Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type, UInt32Type};
use datafusion::physical_expr::{PhysicalExpr, expressions::Column};
use datafusion::physical_plan::repartition::BatchPartitioner;
use lockstep_diff::{BlockKind, DiffStep, ShuffleBlock, TaskReport};
use lockstep_plan::{Error, Result};
use serde::{Deserialize, Serialize};

pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("address", DataType::UInt32, false),
        Field::new("route", DataType::UInt32, false),
        Field::new("content", DataType::UInt8, false),
        Field::new("bytes", DataType::BinaryView, false),
    ]))
});

/// The kind of a row that holds a [`TaskEvent`].
const EVENT: u8 = u8::MAX;

/// A task's message to the leader. Later steps pass it on.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum TaskEvent {
    Progress(u64),
    /// A task has ended. Each sends exactly one.
    Ended {
        step: DiffStep,
        task: usize,
        worker: String,
        bytes_read: u64,
        report: Box<TaskReport>,
    },
    Answer {
        task: usize,
        answer: serde_json::Value,
    },
}

pub(super) enum ShuffleMessage {
    Block(ShuffleBlock),
    Event(TaskEvent),
}

/// What the repartition hashes.
pub(super) fn address_column() -> Vec<Arc<dyn PhysicalExpr>> {
    vec![Arc::new(Column::new("address", 0))]
}

/// For each task of the next step, a value that DataFusion's hash sends there.
///
/// Hashing the few hundred routes themselves would give some tasks a tenth more work than others.
/// All workers are of one build, so they agree on the hash.
pub(super) struct Addresses(Vec<u32>);

impl Addresses {
    pub fn new(tasks: usize) -> Result<Self> {
        let mut partitioner =
            BatchPartitioner::new_hash_partitioner(address_column(), tasks, Default::default())
                .map_err(Error::bug)?;
        let candidates = Arc::new(UInt32Array::from_iter_values(0..32 * tasks as u32)) as ArrayRef;
        let candidates =
            RecordBatch::try_from_iter([("address", candidates)]).map_err(Error::bug)?;
        // A task that no candidate reaches only goes without work.
        let mut addresses = vec![0; tasks];
        let keep_first = |task: usize, batch: RecordBatch| {
            addresses[task] =
                batch.column(0).as_primitive::<UInt32Type>().values().first().copied().unwrap_or(0);
            Ok(())
        };
        partitioner.partition(candidates, keep_first).map_err(Error::bug)?;
        Ok(Self(addresses))
    }

    pub fn blocks(&self, blocks: Vec<ShuffleBlock>) -> Result<RecordBatch> {
        self.batch(blocks.into_iter().map(|p| (p.route, p.kind.code(), p.bytes)).collect())
    }

    pub fn event(&self, event: &TaskEvent) -> Result<RecordBatch> {
        let json = serde_json::to_vec(event).map_err(Error::bug)?;
        self.batch(vec![(0, EVENT, Buffer::from_vec(json))])
    }

    /// Each row's bytes are a buffer of their own, so a repartition copies none of them.
    fn batch(&self, rows: Vec<(u32, u8, Buffer)>) -> Result<RecordBatch> {
        if rows.iter().any(|row| i32::try_from(row.2.len()).is_err()) {
            return Err(Error::input("a few rows take more than 2 GiB")
                .hint("leave out their largest column"));
        }
        let address = |route: u32| self.0[route as usize % self.0.len()];
        let views = (0..).zip(&rows).map(|(buffer, row)| make_view(&row.2, buffer, 0)).collect();
        let buffers: Vec<_> = rows.iter().map(|row| row.2.clone()).collect();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(UInt32Array::from_iter_values(rows.iter().map(|row| address(row.0)))),
            Arc::new(UInt32Array::from_iter_values(rows.iter().map(|row| row.0))),
            Arc::new(UInt8Array::from_iter_values(rows.iter().map(|row| row.1))),
            Arc::new(BinaryViewArray::try_new(views, buffers, None).map_err(Error::bug)?),
        ];
        RecordBatch::try_new(SCHEMA.clone(), columns).map_err(Error::bug)
    }
}

pub(super) fn messages(batch: &RecordBatch) -> Result<Vec<ShuffleMessage>> {
    let routes = batch.column(1).as_primitive::<UInt32Type>();
    let kinds = batch.column(2).as_primitive::<UInt8Type>();
    let cells = batch.column(3).as_binary_view();
    let message = |row| {
        let Some(kind) = BlockKind::from_code(kinds.value(row)) else {
            return serde_json::from_slice(cells.value(row))
                .map(ShuffleMessage::Event)
                .map_err(Error::bug);
        };
        let view = arrow::array::ByteView::from(cells.views()[row]);
        let bytes = match view.length {
            // A short value is held in the view itself.
            ..=12 => Buffer::from(cells.value(row)),
            length => cells.data_buffers()[view.buffer_index as usize]
                .slice_with_length(view.offset as usize, length as usize),
        };
        Ok(ShuffleMessage::Block(ShuffleBlock { route: routes.value(row), kind, bytes }))
    };
    (0..batch.num_rows()).map(message).collect()
}
