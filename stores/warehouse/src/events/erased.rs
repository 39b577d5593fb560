//! Erases events. Each leaves a tombstone, so that the others keep their numbers.
//!
//! A tombstone has no values. Its id is a keyed hash of the event's, since an id may be personal too.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, StringViewArray};
use arrow::compute::nullif;
use lockstep_plan::{Error, Result, fold_name};

use super::log::{EventLog, EventStreams};
use super::stored::{ID, text_column, value_column};
use crate::erased_keys::{ErasedKeys, KeyTest, RowFilter, Tie};

/// The id of a tombstone starts with this, and no pushed event's may.
pub(super) const TOMBSTONE: &str = "lockstep-erased:";

/// The filter of each stream that holds erased keys, over its stored columns.
pub fn event_filters(erased: &BTreeMap<String, Vec<ErasedKeys>>) -> BTreeMap<String, RowFilter> {
    let mut filters = BTreeMap::<_, RowFilter>::new();
    for keys in erased.values().flatten() {
        for (stream, columns) in &keys.streams {
            let columns = columns.iter().map(|name| value_column(&fold_name(name))).collect();
            let test = KeyTest { tie: Tie::Key, columns, keys: keys.clone() };
            filters.entry(stream.clone()).or_default().tests.push(test);
        }
    }
    filters
}

pub fn erase_events(warehouse: &dyn EventStreams, stream: &str, filter: &RowFilter) -> Result<()> {
    let (log, mut tombstones) = (EventLog::open(warehouse, stream)?, Tombstones::new(filter));
    log.read(|batch| tombstones.add(&batch))?;
    log.rewrite(|batch| tombstones.replace(batch))
}

pub(super) struct Tombstones<'a> {
    filter: &'a RowFilter,
    ids: HashSet<String>,
}

impl<'a> Tombstones<'a> {
    pub fn new(filter: &'a RowFilter) -> Self {
        Self { filter, ids: HashSet::new() }
    }

    /// The id that each event has as a tombstone.
    fn ids_of(&self, events: &RecordBatch) -> Result<Vec<String>> {
        let ids: StringArray = text_column(events, ID).iter().collect();
        let Some(test) = self.filter.tests.first() else { return Ok(Vec::new()) };
        let hashes = test.keys.hash_text(std::slice::from_ref(&ids))?;
        let id = |(id, hash): (Option<&str>, u128)| match id {
            Some(id) if id.starts_with(TOMBSTONE) => id.to_owned(),
            _ => format!("{TOMBSTONE}{hash:032x}"),
        };
        Ok(ids.iter().zip(hashes).map(id).collect())
    }

    /// Learns which of `events` are erased. Each must be the first with its id.
    pub fn add(&mut self, events: &RecordBatch) -> Result<()> {
        let (matched, own) = (self.filter.matches(events)?, text_column(events, ID));
        let ids = self.ids_of(events)?.into_iter().enumerate();
        let erased = ids.filter(|(row, id)| matched.value(*row) || id == own.value(*row));
        self.ids.extend(erased.map(|(_, id)| id));
        Ok(())
    }

    /// A repeat of an erased event gets the same tombstone, and so stays a repeat.
    pub fn replace(&self, events: &RecordBatch) -> Result<RecordBatch> {
        let (matched, own) = (self.filter.matches(events)?, text_column(events, ID));
        let tombstones = self.ids_of(events)?;
        let tombstone = |row: usize| tombstones.get(row).filter(|id| self.ids.contains(*id));
        let rows = || 0..events.num_rows();
        let ids = rows().map(|row| tombstone(row).map_or(own.value(row), String::as_str));
        let ids: ArrayRef = Arc::new(StringViewArray::from_iter_values(ids));
        let emptied: BooleanArray =
            rows().map(|row| Some(matched.value(row) || tombstone(row).is_some())).collect();
        let fields = events.schema_ref().fields().iter().zip(events.columns());
        let columns = fields.map(|(field, values)| match field.name() == ID {
            true => Ok(ids.clone()),
            false => nullif(values, &emptied),
        });
        let columns = columns.collect::<Result<_, _>>().map_err(Error::bug)?;
        RecordBatch::try_new(events.schema(), columns).map_err(Error::bug)
    }
}
