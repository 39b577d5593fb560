//! Keeps the rows outside a partial snapshot's `where` from being deleted, and gathers what the
//! guards need to know of a diff's changes on their way to the back end.

use arrow::array::{Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use lockstep_diff::{ChangeSink, Changes};
use lockstep_plan::{Counts, Error, Result};
use lockstep_sources::source::Pair;
use lockstep_storage::PinnedFile;
use lockstep_storage::parquet_io::LazyWriter;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::{ChangeWriter, RowPredicate};
use crate::digest::{ChangeTracker, WatchedChanges};
use crate::editor::select;
use crate::encoded::{Encoded, kind};
use crate::kept_out::KeptOut;
use crate::layout::DELETED_AT;
use crate::repair::SnapshotChanges;
use crate::target::{Target, position};

/// What one core's sink needs to know.
pub struct Scope<'a> {
    pub target: &'a Target,
    pub pair: &'a Pair,
    /// Unique within the run.
    pub name: &'a str,
    /// The columns that take part in references.
    pub linked: &'a [String],
    /// The hashes of the keys whose changes the guards need to know.
    pub watched: &'a [u64],
    /// Tells which of the table's rows a partial snapshot covers.
    pub covers: Option<RowPredicate>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    revived: u64,
    spared: u64,
    keeps_to_where: bool,
    uncovered: Option<PinnedFile>,
    soft_deleted: Option<PinnedFile>,
    watched_changes: WatchedChanges,
    backend: Encoded<kind::Receipt>,
}

/// How many of a diff's updates bring a soft-deleted row back.
pub(crate) fn revived(receipts: &[Value]) -> u64 {
    receipts.iter().flat_map(Receipt::deserialize).map(|receipt| receipt.revived).sum()
}

/// A table whose diff has finished, with what all of its sinks found.
pub struct DiffedTable {
    pub target: Target,
    /// The two snapshots, in the types that the diff settled on.
    pub pair: Pair,
    /// A soft-deleted key that comes back counts as an insert.
    pub counts: Counts,
    /// How many of the snapshot's rows an erasure keeps out.
    pub kept_out: u64,
    /// The linked columns of live rows that the snapshot does not cover.
    pub uncovered: Vec<PinnedFile>,
    /// The linked columns of soft-deleted rows.
    pub soft_deleted: Vec<PinnedFile>,
    pub(crate) watched_changes: WatchedChanges,
    pub(crate) receipts: Vec<Encoded<kind::Receipt>>,
}

impl DiffedTable {
    /// `counts` and `receipts` are the diff's.
    pub fn new(target: Target, pair: Pair, counts: Counts, receipts: &[Value]) -> Result<Self> {
        let (uncovered, soft_deleted, watched_changes, backend) = Default::default();
        let mut table = Self {
            target,
            pair,
            counts,
            kept_out: 0,
            uncovered,
            soft_deleted,
            watched_changes,
            receipts: backend,
        };
        for receipt in receipts {
            table.kept_out += KeptOut::correct(&mut table.counts, receipt)?;
            let receipt = Receipt::deserialize(receipt).map_err(Error::bug)?;
            table.counts.inserted += receipt.revived;
            table.counts.updated -= receipt.revived;
            table.counts.deleted -= receipt.spared;
            table.target.keeps_to_where &= receipt.keeps_to_where;
            table.uncovered.extend(receipt.uncovered);
            table.soft_deleted.extend(receipt.soft_deleted);
            table.watched_changes.add(receipt.watched_changes);
            table.receipts.push(receipt.backend);
        }
        Ok(table)
    }

    /// What the sinks of a repair's diff have saved.
    pub fn snapshot_changes(&self) -> Result<SnapshotChanges> {
        let mut all = SnapshotChanges::default();
        self.receipts.iter().try_for_each(|receipt| receipt.decode().map(|it| all.add(it)))?;
        Ok(all)
    }
}

pub(crate) struct ScopedWriter<W> {
    inner: W,
    covers: Option<RowPredicate>,
    soft_deletes: bool,
    deleted_at: Option<usize>,
    uncovered: KeptRows,
    soft_deleted: KeptRows,
    /// `None` on a first load, which has no earlier night to be compared with.
    tracker: Option<ChangeTracker>,
    /// Soft-deleted keys that came back, which the diff took for updates.
    revived: u64,
    /// Rows that stay, which the diff took for deletes.
    spared: u64,
    keeps_to_where: bool,
}

impl<W> ScopedWriter<W> {
    pub fn new(Scope { target, pair, name, linked, watched, covers }: Scope, inner: W) -> Self {
        let (schema, soft_deletes) = (&pair.schema(), target.layout.soft_deletes);
        let kept = |kind: &str| KeptRows {
            columns: linked.iter().filter_map(|name| position(schema, name)).collect(),
            writer: LazyWriter::new(target.scratch.join(format!("{kind}-{name}.parquet"))),
        };
        Self {
            inner,
            covers,
            soft_deletes,
            deleted_at: position(schema, DELETED_AT).filter(|_| soft_deletes),
            uncovered: kept("uncovered"),
            soft_deleted: kept("soft-deleted"),
            tracker: target.before.as_ref().map(|_| ChangeTracker::new(target, pair, watched)),
            revived: 0,
            spared: 0,
            keeps_to_where: target.keeps_to_where,
        }
    }

    fn deleted_already(&self, old: &RecordBatch) -> BooleanBuffer {
        match self.deleted_at.map(|index| old.column(index).logical_nulls()) {
            Some(Some(nulls)) => nulls.into_inner(),
            Some(None) => BooleanBuffer::new_set(old.num_rows()),
            None => BooleanBuffer::new_unset(old.num_rows()),
        }
    }

    /// Chooses the rows to delete among those that the snapshot lacks.
    fn choose_deletes(&mut self, old: &RecordBatch) -> Result<BooleanBuffer> {
        let gone = self.deleted_already(old);
        let mut to_delete = !&gone;
        if let Some(covers) = &self.covers {
            let covered: BooleanBuffer = covers(old)?.iter().map(|row| row == Some(true)).collect();
            self.uncovered.write(old, &(&to_delete & &!&covered))?;
            to_delete = &to_delete & &covered;
        }
        if self.soft_deletes {
            self.soft_deleted.write(old, &(&gone | &to_delete))?;
        }
        Ok(to_delete)
    }
}

impl<W: ChangeWriter> ChangeSink for ScopedWriter<W> {
    fn write(&mut self, changes: Changes) -> Result<()> {
        if let (Changes::Inserted { new } | Changes::Updated { new, .. }, Some(covers)) =
            (&changes, &self.covers)
        {
            let is_covered = || covers(new).is_ok_and(|it| it.true_count() == it.len());
            self.keeps_to_where = self.keeps_to_where && is_covered();
        }
        let mut revived = BooleanBuffer::new_unset(0);
        let changes = match changes {
            Changes::Deleted { old, old_at } if self.covers.is_some() || self.soft_deletes => {
                let to_delete = self.choose_deletes(&old)?;
                self.inner.spare(&old, &!&to_delete)?;
                let old_at: Vec<_> = to_delete.set_indices().map(|row| old_at[row]).collect();
                self.spared += (old.num_rows() - old_at.len()) as u64;
                if old_at.is_empty() {
                    return Ok(());
                }
                Changes::Deleted { old: select(&old, &to_delete)?, old_at }
            }
            Changes::Updated { ref old, .. } => {
                revived = self.deleted_already(old);
                self.revived += revived.count_set_bits() as u64;
                changes
            }
            _ => changes,
        };
        self.tracker.iter_mut().try_for_each(|tracker| tracker.track(&changes, &revived))?;
        self.inner.write(changes)
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        let receipt = Receipt {
            revived: self.revived,
            spared: self.spared,
            keeps_to_where: self.keeps_to_where,
            uncovered: self.uncovered.writer.finish()?,
            soft_deleted: self.soft_deleted.writer.finish()?,
            watched_changes: self
                .tracker
                .map(|tracker| tracker.watched_changes)
                .unwrap_or_default(),
            backend: Encoded::new(&self.inner.finish()?)?,
        };
        serde_json::to_value(receipt).map_err(Error::bug)
    }
}

/// Rows that stay in the table although the snapshot lacks them. The reference guard needs them.
struct KeptRows {
    columns: Vec<usize>,
    writer: LazyWriter,
}

impl KeptRows {
    fn write(&mut self, old: &RecordBatch, rows: &BooleanBuffer) -> Result<()> {
        if self.columns.is_empty() || rows.count_set_bits() == 0 {
            return Ok(());
        }
        self.writer.write(&select(&old.project(&self.columns).map_err(Error::bug)?, rows)?)
    }
}
