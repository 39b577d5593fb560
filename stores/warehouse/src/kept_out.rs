//! Takes the rows that an erasure keeps out from a diff's changes, as if the snapshot lacked them.
//!
//! No such row is stored, so each one is among the changes, and no unchanged row need be tested.

use arrow::buffer::BooleanBuffer;
use lockstep_diff::{ChangeSink, Changes};
use lockstep_plan::{Counts, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::editor::select;
use crate::erased_keys::RowFilter;

const RECEIPT: &str = "kept_out";

/// How many rows were kept out, by what the diff took them for.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeptOut {
    inserts: u64,
    /// Stored rows that have come to refer to an erased row. They are deleted.
    updates: u64,
}

impl KeptOut {
    /// Corrects the diff's `counts` by one sink's receipt, and gives the number of its rows.
    pub fn correct(counts: &mut Counts, receipt: &Value) -> Result<u64> {
        let found = Option::<Self>::deserialize(&receipt[RECEIPT]).map_err(Error::bug)?;
        let Self { inserts, updates } = found.unwrap_or_default();
        counts.inserted -= inserts;
        counts.updated -= updates;
        counts.deleted += updates;
        Ok(inserts + updates)
    }
}

pub(crate) struct FilteredSink {
    inner: Box<dyn ChangeSink>,
    filter: RowFilter,
    kept_out: KeptOut,
}

impl FilteredSink {
    pub fn around(inner: Box<dyn ChangeSink>, filter: &RowFilter) -> Box<dyn ChangeSink> {
        match filter.is_empty() {
            true => inner,
            false => Box::new(Self { inner, filter: filter.clone(), kept_out: KeptOut::default() }),
        }
    }
}

impl ChangeSink for FilteredSink {
    fn write(&mut self, changes: Changes) -> Result<()> {
        let erased = match &changes {
            Changes::Inserted { new } | Changes::Updated { new, .. } => self.filter.matches(new)?,
            Changes::Deleted { .. } => BooleanBuffer::new_unset(0),
        };
        let (count, others) = (erased.count_set_bits(), !&erased);
        let rest = match changes {
            Changes::Inserted { new } if count > 0 => {
                self.kept_out.inserts += count as u64;
                Changes::Inserted { new: select(&new, &others)? }
            }
            Changes::Updated { old, new, old_at, changed } if count > 0 => {
                self.kept_out.updates += count as u64;
                let at = |rows: &BooleanBuffer| rows.set_indices().map(|row| old_at[row]).collect();
                self.inner
                    .write(Changes::Deleted { old: select(&old, &erased)?, old_at: at(&erased) })?;
                let of_others = |rows: &BooleanBuffer| {
                    others.set_indices().map(|row| rows.value(row)).collect()
                };
                Changes::Updated {
                    old: select(&old, &others)?,
                    new: select(&new, &others)?,
                    old_at: at(&others),
                    changed: changed.iter().map(of_others).collect(),
                }
            }
            all => return self.inner.write(all),
        };
        if count == erased.len() { Ok(()) } else { self.inner.write(rest) }
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        let mut receipt = self.inner.finish()?;
        receipt[RECEIPT] = serde_json::to_value(self.kept_out).map_err(Error::bug)?;
        Ok(receipt)
    }
}
