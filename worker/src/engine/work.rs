//! What one task of a query does, on a thread of its own.

use std::cell::Cell;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use itertools::Itertools;
use lockstep_diff::{DiffJob, DiffStep, DiffTask, OuterJoin, ShuffleBlock, SortMergeJoin};
use lockstep_plan::{Error, Result};
use lockstep_sources::source::Pair;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::hash_join::HashJoin;
use super::wire::{Addresses, ShuffleMessage, TaskEvent, messages};
use super::{EngineSettings, Sink};
use crate::errors::from_shuffle;
use crate::table_work::Task;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum QueryWork {
    Diff(Box<DiffWork>),
    Tasks(Vec<Task>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DiffWork {
    pub pair: Pair,
    pub job: DiffJob,
    pub sort_merge: bool,
    pub sink: Sink,
    /// This id differs for every try, and holds no hyphen.
    pub try_id: String,
}

/// A task's place in its query.
pub(super) struct TaskSlot<'a> {
    pub settings: &'a EngineSettings,
    pub step: DiffStep,
    pub task: usize,
    pub tasks: usize,
    /// This channel closes once the query has failed or been dropped.
    pub output: &'a Sender<Result<RecordBatch>>,
}

impl QueryWork {
    pub fn steps(&self) -> &'static [DiffStep] {
        match self {
            Self::Diff(diff) => diff.job.steps(),
            Self::Tasks(_) => &[DiffStep::Scan],
        }
    }

    pub fn run(&self, slot: &TaskSlot, input: Option<SendableRecordBatchStream>) -> Result<()> {
        let channel = TaskChannel {
            slot,
            addresses: Addresses::new(slot.tasks)?,
            unsent: Cell::new((0, Instant::now())),
        };
        match self {
            Self::Diff(diff) => diff.run(&channel, input),
            Self::Tasks(tasks) => {
                let (stop, output) = (CancellationToken::new(), slot.output.clone());
                let stopping = stop.clone();
                let _watch = AbortOnDropHandle::new(Handle::current().spawn(async move {
                    output.closed().await;
                    stopping.cancel();
                }));
                tasks.iter().enumerate().skip(slot.task).step_by(slot.tasks).try_for_each(
                    |(task, work)| {
                        channel.event(&TaskEvent::Answer { task, answer: work.run(&stop)? })
                    },
                )
            }
        }
    }
}

impl DiffWork {
    fn run(&self, channel: &TaskChannel, input: Option<SendableRecordBatchStream>) -> Result<()> {
        let &TaskSlot { settings, step, task, .. } = channel.slot;
        let snapshots = self.pair.reader();
        let join: &dyn OuterJoin = if self.sort_merge { &SortMergeJoin } else { &HashJoin::new() };
        let unique = format!("{}-{}{task}", self.try_id, step as u8);
        let runner = DiffTask {
            job: &self.job,
            snapshots: &snapshots,
            join,
            open_sink: &|| self.sink.open(&self.pair, &unique),
            advance: &|rows| channel.advance(rows),
            spill: &settings.spill,
        };
        let mut send = |blocks| channel.send(channel.addresses.blocks(blocks)?);
        let report = runner.run(step, task, &mut channel.blocks(input), &mut send)?.into();
        let worker = settings.url.clone().unwrap_or_else(|| "local".to_owned());
        channel.event(&TaskEvent::Progress(channel.unsent.get().0))?;
        let bytes_read = snapshots.bytes_read();
        channel.event(&TaskEvent::Ended { step, task, worker, bytes_read, report })
    }
}

/// A task's input and output.
struct TaskChannel<'a> {
    slot: &'a TaskSlot<'a>,
    addresses: Addresses,
    /// The progress that has not been reported, and the time of the last report.
    unsent: Cell<(u64, Instant)>,
}

impl TaskChannel<'_> {
    fn send(&self, batch: RecordBatch) -> Result<()> {
        self.slot.output.blocking_send(Ok(batch)).map_err(|_| Error::cancelled())
    }

    fn event(&self, event: &TaskEvent) -> Result<()> {
        self.send(self.addresses.event(event)?)
    }

    fn advance(&self, rows: u64) -> Result<()> {
        let (unsent, since) = self.unsent.get();
        if since.elapsed() < PROGRESS_EVERY {
            self.unsent.set((unsent + rows, since));
            return if self.slot.output.is_closed() { Err(Error::cancelled()) } else { Ok(()) };
        }
        self.unsent.set((0, Instant::now()));
        // Progress is at least one, so that a long join does not look like a stall.
        self.event(&TaskEvent::Progress((unsent + rows).max(1)))
    }

    /// Yields the blocks for this task, and forwards events to the next step.
    fn blocks(
        &self,
        mut input: Option<SendableRecordBatchStream>,
    ) -> impl Iterator<Item = Result<ShuffleBlock>> {
        let batches = std::iter::from_fn(move || {
            let input = input.as_mut()?;
            Handle::current().block_on(async {
                tokio::select! {
                    batch = input.next() => batch.map(|batch| batch.map_err(from_shuffle)),
                    () = self.slot.output.closed() => Some(Err(Error::cancelled())),
                }
            })
        });
        batches.map(|batch| messages(&batch?)).flatten_ok().filter_map(|message| match message {
            Ok(ShuffleMessage::Block(block)) => Some(Ok(block)),
            Ok(ShuffleMessage::Event(event)) => self.event(&event).err().map(Err),
            Err(error) => Some(Err(error)),
        })
    }
}
