//! The changes that a diff finds, and the sink that takes them.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use itertools::{EitherOrBoth, Itertools};
use lockstep_plan::{Counts, Result};
use serde::{Deserialize, Serialize};

use crate::Position;

/// Changed rows of one kind. Every batch has the schema of the [`PairLayout`](crate::PairLayout).
#[derive(Clone, Debug)]
pub enum Changes {
    Inserted {
        new: RecordBatch,
    },
    Updated {
        old: RecordBatch,
        new: RecordBatch,
        old_at: Vec<Position>,
        /// For each column, the rows in which it changed. Ignored columns never do.
        changed: Vec<BooleanBuffer>,
    },
    Deleted {
        old: RecordBatch,
        old_at: Vec<Position>,
    },
}

/// Takes one task's changes. A sink that is dropped unfinished must leave no visible effect.
pub trait ChangeSink: Send {
    fn write(&mut self, changes: Changes) -> Result<()>;

    /// Returns a small receipt, such as the names of the files written.
    fn finish(self: Box<Self>) -> Result<serde_json::Value>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffStats {
    pub counts: Counts,
    /// How many updates changed each column of the schema.
    pub changes_per_column: Vec<u64>,
    /// How many rows `latest by` dropped in favour of a later row of their key.
    pub folded: u64,
}

impl DiffStats {
    pub(crate) fn count(&mut self, changes: &Changes) {
        match changes {
            Changes::Inserted { new } => self.counts.inserted += new.num_rows() as u64,
            Changes::Deleted { old, .. } => self.counts.deleted += old.num_rows() as u64,
            Changes::Updated { new, changed, .. } => {
                self.counts.updated += new.num_rows() as u64;
                self.add_per_column(changed.iter().map(|rows| rows.count_set_bits() as u64));
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts += other.counts;
        self.folded += other.folded;
        self.add_per_column(other.changes_per_column.iter().copied());
    }

    fn add_per_column(&mut self, more: impl Iterator<Item = u64>) {
        let sum = |both: EitherOrBoth<u64>| both.reduce(|a, b| a + b);
        self.changes_per_column =
            self.changes_per_column.iter().copied().zip_longest(more).map(sum).collect();
    }
}
