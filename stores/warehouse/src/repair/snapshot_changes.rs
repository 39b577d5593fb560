//! Saves how a restated snapshot differs from the table as it was at that time.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use lockstep_diff::Changes;
use lockstep_plan::Result;
use lockstep_storage::PinnedFile;
use lockstep_storage::parquet_io::LazyWriter;
use serde::{Deserialize, Serialize};

use super::key_rows::instants_in;
use crate::backend::ChangeWriter;
use crate::editor::select;
use crate::layout::{DELETED_AT, VALID_FROM};
use crate::target::Target;

/// The files have the columns of the diff.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SnapshotChanges {
    /// The snapshot's rows that are new or differ.
    pub(crate) held: Vec<PinnedFile>,
    /// The stored rows whose keys the snapshot lacks.
    pub(crate) lacked: Vec<PinnedFile>,
}

impl SnapshotChanges {
    pub(crate) fn add(&mut self, other: Self) {
        self.held.extend(other.held);
        self.lacked.extend(other.lacked);
    }
}

pub(crate) struct ChangeCollector {
    held: LazyWriter,
    lacked: LazyWriter,
    as_of: i64,
    /// Every version that starts at `as_of` came from the snapshot that this one replaces.
    replaces_all: bool,
}

impl ChangeCollector {
    pub fn new(target: &Target, name: &str) -> Self {
        let file = |kind| LazyWriter::new(target.scratch.join(format!("{kind}-{name}.parquet")));
        let repair = target.repair.as_ref();
        Self {
            held: file("held"),
            lacked: file("lacked"),
            as_of: target.as_of.timestamp_micros(),
            replaces_all: repair.is_some_and(|it| !it.removes.is_empty() && !it.shares_time),
        }
    }
}

impl ChangeWriter for ChangeCollector {
    type Receipt = SnapshotChanges;

    fn write(&mut self, changes: Changes) -> Result<()> {
        match changes {
            Changes::Inserted { new } | Changes::Updated { new, .. } => self.held.write(&new),
            Changes::Deleted { old, .. } => self.lacked.write(&old),
        }
    }

    /// A row that is not deleted still changes if the replaced snapshot wrote it, or if it may
    /// have been deleted earlier than is stored.
    fn spare(&mut self, old: &RecordBatch, spared: &BooleanBuffer) -> Result<()> {
        let (starts, deletions) = (instants_in(old, VALID_FROM)?, instants_in(old, DELETED_AT)?);
        let matters = BooleanBuffer::collect_bool(old.num_rows(), |row| {
            (self.replaces_all && starts[row] == Some(self.as_of))
                || deletions[row] > Some(self.as_of)
        });
        self.lacked.write(&select(old, &(spared & &matters))?)
    }

    fn finish(self) -> Result<SnapshotChanges> {
        let (held, lacked) = (self.held.finish()?, self.lacked.finish()?);
        Ok(SnapshotChanges { held: Vec::from_iter(held), lacked: Vec::from_iter(lacked) })
    }
}
