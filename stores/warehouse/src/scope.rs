//! Stands between a diff and a warehouse's sink, and spares the rows that a snapshot's silence says
//! nothing about: those outside its `where:`, and those soft-deleted already.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use lockstep_diff::{ChangeSink, Changes};
use lockstep_plan::{Counts, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Follower;
use crate::{DELETED_AT, Movement, Target, position, select, to_value};
use lockstep_sources::source::Pair;
use lockstep_storage::parts::PartWriter;
use lockstep_storage::{Location, PinnedFile};

/// Tells which of the table's rows the snapshot covers. NULL means no.
pub type Covers = Box<dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScopeReceipt {
    /// Soft-deleted keys that came back, which the diff took for updates.
    revived: u64,
    /// Rows that the diff took for deletes.
    spared: u64,
    /// The linked columns of live rows that the snapshot does not cover.
    pub uncovered: Option<PinnedFile>,
    /// The linked columns of soft-deleted rows.
    pub soft_deleted: Option<PinnedFile>,
    pub movement: Movement,
    /// The warehouse's own receipt.
    pub inner: Value,
}

impl ScopeReceipt {
    /// Turns the diff's counts into the table's.
    pub fn correct(&self, counts: &mut Counts) {
        counts.inserted += self.revived;
        counts.updated -= self.revived;
        counts.deleted -= self.spared;
    }
}

pub struct Scope {
    inner: Box<dyn ChangeSink>,
    covers: Option<Covers>,
    soft_deletes: bool,
    deleted_at: Option<usize>,
    uncovered: Kept,
    soft_deleted: Kept,
    /// `None` on a first load, which has no earlier night to be compared with.
    follower: Option<Follower>,
    receipt: ScopeReceipt,
}

impl Scope {
    /// `linked` names the columns that take part in references, and `watched` has the hashes of
    /// the keys whose fate the receipt is to tell.
    pub fn new(
        target: &Target,
        pair: &Pair,
        unique: &str,
        linked: &[String],
        watched: &[u64],
        covers: Option<Covers>,
        inner: Box<dyn ChangeSink>,
    ) -> Self {
        let follower = target.before.as_ref().map(|_| Follower::new(target, pair, watched));
        let pair = &pair.schema();
        let kept = |kind: &str| Kept {
            location: target.scratch.join(format!("{kind}-{unique}.parquet")),
            columns: linked.iter().filter_map(|name| position(pair, name)).collect(),
            writer: None,
        };
        let soft_deletes = target.layout.soft_deletes;
        Self {
            inner,
            covers,
            soft_deletes,
            deleted_at: position(pair, DELETED_AT).filter(|_| soft_deletes),
            uncovered: kept("uncovered"),
            soft_deleted: kept("soft-deleted"),
            follower,
            receipt: ScopeReceipt::default(),
        }
    }

    fn deleted_already(&self, old: &RecordBatch) -> BooleanBuffer {
        match self.deleted_at.map(|index| old.column(index).logical_nulls()) {
            Some(Some(nulls)) => nulls.into_inner(),
            Some(None) => BooleanBuffer::new_set(old.num_rows()),
            None => BooleanBuffer::new_unset(old.num_rows()),
        }
    }

    /// Of the rows that the snapshot lacks, those to delete.
    fn doomed(&mut self, old: &RecordBatch) -> Result<BooleanBuffer> {
        let gone = self.deleted_already(old);
        let mut doomed = !&gone;
        if let Some(covers) = &self.covers {
            let covered: BooleanBuffer = covers(old)?.iter().map(|row| row == Some(true)).collect();
            self.uncovered.write(old, &(&doomed & &!&covered))?;
            doomed = &doomed & &covered;
        }
        if self.soft_deletes {
            self.soft_deleted.write(old, &(&gone | &doomed))?;
        }
        Ok(doomed)
    }
}

impl ChangeSink for Scope {
    fn write(&mut self, changes: Changes) -> Result<()> {
        let mut revived = BooleanBuffer::new_unset(0);
        let changes = match changes {
            Changes::Deleted { old, old_at } if self.covers.is_some() || self.soft_deletes => {
                let doomed = self.doomed(&old)?;
                let old_at: Vec<_> = doomed.set_indices().map(|row| old_at[row]).collect();
                self.receipt.spared += (old.num_rows() - old_at.len()) as u64;
                if old_at.is_empty() {
                    return Ok(());
                }
                Changes::Deleted { old: select(&old, &doomed)?, old_at }
            }
            Changes::Updated { ref old, .. } => {
                revived = self.deleted_already(old);
                self.receipt.revived += revived.count_set_bits() as u64;
                changes
            }
            _ => changes,
        };
        self.follower.iter_mut().try_for_each(|follower| follower.follow(&changes, &revived))?;
        self.inner.write(changes)
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        to_value(&ScopeReceipt {
            uncovered: self.uncovered.finish()?,
            soft_deleted: self.soft_deleted.finish()?,
            movement: self.follower.map(|follower| follower.movement).unwrap_or_default(),
            inner: self.inner.finish()?,
            ..self.receipt
        })
    }
}

/// Rows that stay in the table although the snapshot lacks them. The reference guard needs them.
struct Kept {
    location: Location,
    columns: Vec<usize>,
    writer: Option<PartWriter>,
}

impl Kept {
    fn write(&mut self, old: &RecordBatch, rows: &BooleanBuffer) -> Result<()> {
        if self.columns.is_empty() || rows.count_set_bits() == 0 {
            return Ok(());
        }
        let batch = select(&old.project(&self.columns).map_err(Error::bug)?, rows)?;
        match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(PartWriter::new(&self.location, batch.schema())?),
        }
        .write(&batch)
    }

    fn finish(self) -> Result<Option<PinnedFile>> {
        self.writer.map(|writer| writer.close()?.0.finish()).transpose()
    }
}
