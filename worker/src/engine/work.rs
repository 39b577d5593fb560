//! What one task of a query does, on a thread of its own.

use std::cell::Cell;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use itertools::Itertools;
use lockstep_diff::{Job, OuterJoin, Parcel, SortMergeJoin, Step, Task};
use lockstep_plan::{Error, Result};
use lockstep_sources::source::Pair;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use super::errors::from_shuffle;
use super::hash_join::HashJoin;
use super::wire::{Addresses, Message, Note, messages};
use super::{Chore, EngineSettings, Sink};

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Work {
    Diff(Box<DiffWork>),
    Chores(Vec<Chore>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DiffWork {
    pub pair: Pair,
    pub job: Job,
    pub sort_merge: bool,
    pub sink: Sink,
    /// Differs for every try, and holds no hyphen.
    pub try_id: String,
}

/// A task's place in its query.
pub(super) struct Slot<'a> {
    pub settings: &'a EngineSettings,
    pub step: Step,
    pub task: usize,
    pub tasks: usize,
    /// Closed once the query has failed or been dropped.
    pub output: &'a Sender<Result<RecordBatch>>,
}

impl Work {
    pub fn steps(&self) -> &'static [Step] {
        match self {
            Self::Diff(diff) => diff.job.steps(),
            Self::Chores(_) => &[Step::Scan],
        }
    }

    pub fn run(&self, slot: &Slot, input: Option<SendableRecordBatchStream>) -> Result<()> {
        let link = Link {
            slot,
            addresses: Addresses::new(slot.tasks)?,
            unsent: Cell::new((0, Instant::now())),
        };
        match self {
            Self::Diff(diff) => diff.run(&link, input),
            Self::Chores(chores) => {
                chores.iter().enumerate().skip(slot.task).step_by(slot.tasks).try_for_each(
                    |(chore, work)| link.note(&Note::Answer { chore, answer: work.run()? }),
                )
            }
        }
    }
}

impl DiffWork {
    fn run(&self, link: &Link, input: Option<SendableRecordBatchStream>) -> Result<()> {
        let &Slot { settings, step, task, .. } = link.slot;
        let snapshots = self.pair.reader();
        let join: &dyn OuterJoin = if self.sort_merge { &SortMergeJoin } else { &HashJoin::new() };
        let unique = format!("{}-{}{task}", self.try_id, step as u8);
        let runner = Task {
            job: &self.job,
            snapshots: &snapshots,
            join,
            open_sink: &|| self.sink.open(&self.pair, &unique),
            advance: &|rows| link.advance(rows),
            spill: &settings.spill,
        };
        let mut send = |parcels| link.send(link.addresses.parcels(parcels)?);
        let report = runner.run(step, task, &mut link.parcels(input), &mut send)?.into();
        let worker = settings.url.clone().unwrap_or_else(|| "local".to_owned());
        link.note(&Note::Progress(link.unsent.get().0))?;
        link.note(&Note::Ended { step, task, worker, bytes_read: snapshots.bytes_read(), report })
    }
}

/// A task's two ends of the query.
struct Link<'a> {
    slot: &'a Slot<'a>,
    addresses: Addresses,
    /// Progress that has not been told, and since when.
    unsent: Cell<(u64, Instant)>,
}

impl Link<'_> {
    fn send(&self, batch: RecordBatch) -> Result<()> {
        self.slot.output.blocking_send(Ok(batch)).map_err(|_| Error::cancelled())
    }

    fn note(&self, note: &Note) -> Result<()> {
        self.send(self.addresses.note(note)?)
    }

    fn advance(&self, rows: u64) -> Result<()> {
        let (unsent, since) = self.unsent.get();
        if since.elapsed() < PROGRESS_EVERY {
            self.unsent.set((unsent + rows, since));
            return if self.slot.output.is_closed() { Err(Error::cancelled()) } else { Ok(()) };
        }
        self.unsent.set((0, Instant::now()));
        // At least one, so that a long join does not look like a stall.
        self.note(&Note::Progress((unsent + rows).max(1)))
    }

    /// The parcels for this task. Notes go straight on.
    fn parcels(
        &self,
        mut input: Option<SendableRecordBatchStream>,
    ) -> impl Iterator<Item = Result<Parcel>> {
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
            Ok(Message::Parcel(parcel)) => Some(Ok(parcel)),
            Ok(Message::Note(note)) => self.note(&note).err().map(Err),
            Err(error) => Some(Err(error)),
        })
    }
}
