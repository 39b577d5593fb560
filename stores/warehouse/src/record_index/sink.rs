//! Takes the diff of a record index and a snapshot: new entries go to the index, and the keys and
//! places of all changes to a scratch file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::{ChangeSink, Changes, Position};
use lockstep_plan::{Error, Result};
use lockstep_sources::source::Pair;
use lockstep_storage::parquet_io::LazyWriter;
use lockstep_storage::{Location, PinnedFile};
use serde::{Deserialize, Serialize};

use super::files::new_name;
use crate::ledger::index::IndexFile;
use crate::{RowFilter, select};

/// Where the changes of a [`Pair::with_index`] go, in a form that can be sent to any worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexSink {
    pub(super) folder: Location,
    pub(super) entry: u64,
    pub run: String,
    /// The keys of erased rows stay out of the index too.
    pub(super) kept_out: RowFilter,
    /// `None` if the changes themselves are of no interest.
    pub(super) scratch: Option<Location>,
}

/// The member of a sink's receipt that holds a [`Receipt`].
pub(super) const RECEIPT: &str = "index";

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub file: Option<IndexFile>,
    /// Each changed key, and then its packed places in the snapshot and in the index, or NULL.
    pub changes: Option<PinnedFile>,
}

impl IndexSink {
    pub fn open(&self, pair: &Pair) -> Box<dyn ChangeSink> {
        Box::new(self.writer(pair.key(), pair.compared()))
    }

    /// Takes the [appended hashes](Pair::with_hashes_appended) out of a first load's rows, on their
    /// way to `table`.
    pub fn before(&self, table: Box<dyn ChangeSink>, pair: &Pair) -> Box<dyn ChangeSink> {
        let columns = pair.schema().fields().len();
        Box::new(FirstLoad {
            index: self.writer(pair.key(), &[columns, columns + 1]),
            table,
            columns,
        })
    }

    fn writer(&self, key: &[usize], hash: &[usize]) -> IndexWriter {
        let name = new_name(self.entry, &self.run);
        let changes = self.scratch.as_ref().map(|it| it.join(format_args!("changes-{name}")));
        IndexWriter {
            key: key.to_vec(),
            stored: [key, hash].concat(),
            kept_out: self.kept_out.clone(),
            entries: LazyWriter::scratch(self.folder.join(&name)),
            changes: changes.map(LazyWriter::scratch),
            file: IndexFile { name, size: 0, rows: 0, replaced: None },
        }
    }
}

struct FirstLoad {
    index: IndexWriter,
    table: Box<dyn ChangeSink>,
    /// How many columns the table gets.
    columns: usize,
}

impl ChangeSink for FirstLoad {
    fn write(&mut self, changes: Changes) -> Result<()> {
        let Changes::Inserted { new } = changes else {
            return Err(Error::bug("a first load only inserts"));
        };
        self.index.add(&new)?;
        let new = new.project(&(0..self.columns).collect_vec()).map_err(Error::bug)?;
        self.table.write(Changes::Inserted { new })
    }

    fn finish(self: Box<Self>) -> Result<serde_json::Value> {
        let Self { index, table, .. } = *self;
        let mut receipt = table.finish()?;
        receipt[RECEIPT] = Box::new(index).finish()?[RECEIPT].take();
        Ok(receipt)
    }
}

struct IndexWriter {
    key: Vec<usize>,
    /// The key's columns and the hash.
    stored: Vec<usize>,
    kept_out: RowFilter,
    entries: LazyWriter,
    changes: Option<LazyWriter>,
    file: IndexFile,
}

impl IndexWriter {
    fn add(&mut self, new: &RecordBatch) -> Result<()> {
        let mut entries = new.project(&self.stored).map_err(Error::bug)?;
        if !self.kept_out.is_empty() {
            entries = select(&entries, &!&self.kept_out.matches(new)?)?;
        }
        self.file.rows += entries.num_rows() as u64;
        self.entries.write(&entries)
    }

    /// The last column of `rows` is their place in the snapshot, which is NULL in an old row.
    fn note(&mut self, rows: &RecordBatch, old_at: Option<Vec<Position>>) -> Result<()> {
        let Some(changes) = &mut self.changes else { return Ok(()) };
        let old_at: ArrayRef = match old_at {
            Some(at) => Arc::new(UInt64Array::from_iter_values(at.into_iter().map_into())),
            None => new_null_array(&DataType::UInt64, rows.num_rows()),
        };
        let columns = self.key.iter().copied().chain([rows.num_columns() - 1]);
        let columns = columns.map(|at| rows.column(at).clone()).chain([old_at]);
        let named = columns.enumerate().map(|(at, column)| (at.to_string(), column, true));
        changes.write(&RecordBatch::try_from_iter_with_nullable(named).map_err(Error::bug)?)
    }
}

impl ChangeSink for IndexWriter {
    fn write(&mut self, changes: Changes) -> Result<()> {
        match changes {
            Changes::Inserted { new } => self.add(&new).and_then(|()| self.note(&new, None)),
            Changes::Updated { new, old_at, .. } => {
                self.add(&new).and_then(|()| self.note(&new, Some(old_at)))
            }
            Changes::Deleted { old, old_at } => self.note(&old, Some(old_at)),
        }
    }

    fn finish(self: Box<Self>) -> Result<serde_json::Value> {
        let Self { entries, changes, file, .. } = *self;
        let file = entries.finish()?.map(|it| IndexFile { size: it.size, ..file });
        let changes = changes.map(LazyWriter::finish).transpose()?.flatten();
        Ok(serde_json::json!({RECEIPT: Receipt { file, changes }}))
    }
}
