//! Turns a diff's changes into edits of stored rows. These are the rules of history.
//!
//! A key has at most one current row, and one run edits it at most once. A soft delete is a change
//! of `_deleted_at`, which every table with versions tracks.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Schema, SchemaRef, TimestampMicrosecondType};
use chrono::{DateTime, Utc};
use lockstep_diff::values::conform;
use lockstep_diff::{ChangeSink, Changes, Position};
use lockstep_plan::{Error, History, Result, same_name};
use serde_json::Value;

use crate::{
    DELETED_AT, Target, VALID_FROM, VALID_TO, has, instant_type, position, previous_column,
};

/// `rows` has the schema of [`Target::row_schema`]. No edit is empty.
pub enum Edit {
    /// Removes these current rows.
    Remove { at: Vec<Position> },
    /// Sets `_valid_to` of these current rows to the run's as-of.
    Close { at: Vec<Position> },
    /// Replaces these current rows. Their keys and surrogate keys stay.
    Overwrite { at: Vec<Position>, rows: RecordBatch },
    /// New rows or versions. Their surrogate key is NULL, for the warehouse to fill.
    Insert { rows: RecordBatch },
}

pub trait EditSink: Send {
    fn write(&mut self, edit: Edit) -> Result<()>;

    /// Gives a small receipt. A sink may also be dropped unfinished.
    fn finish(self: Box<Self>) -> Result<Value>;
}

/// Where a stored column's value comes from. The numbers are the pair's columns.
#[derive(Clone, Copy)]
enum Origin {
    Supplied(usize),
    /// The snapshot lacks the column, so a row keeps what it had.
    Carried,
    /// The old value of this column, when that changes.
    Previous(usize),
    Surrogate,
    ValidFrom,
    ValidTo,
    DeletedAt,
}

struct Column {
    origin: Origin,
    /// The same column among the pair's, if the table has it already.
    stored: Option<usize>,
}

/// A snapshot's rows for keys that the table holds, and which of their columns have changed.
type Update<'a> = (&'a RecordBatch, &'a [BooleanBuffer]);

pub struct Editor {
    target: Target,
    rows: SchemaRef,
    columns: Vec<Column>,
    /// The pair's columns whose changes open a version.
    tracked: Vec<usize>,
    valid_from: Option<usize>,
    sink: Box<dyn EditSink>,
}

impl Editor {
    pub fn new(target: &Target, pair: &Schema, sink: Box<dyn EditSink>) -> Result<Self> {
        let (layout, rows) = (&target.layout, target.row_schema(pair)?);
        let columns = rows.fields().iter().map(|field| {
            let (name, stored) = (field.name(), position(pair, field.name()));
            let is = |own: &str| same_name(own, name);
            let previous = layout.previous.iter().find(|column| is(&previous_column(column)));
            let origin = match (stored, previous.and_then(|column| position(pair, column))) {
                (Some(index), _) if target.supplies(name) => Origin::Supplied(index),
                (_, Some(index)) => Origin::Previous(index),
                _ if layout.surrogate_key.as_deref().is_some_and(is) => Origin::Surrogate,
                _ if layout.versioned && is(VALID_FROM) => Origin::ValidFrom,
                _ if layout.versioned && is(VALID_TO) => Origin::ValidTo,
                _ if layout.soft_deletes && is(DELETED_AT) => Origin::DeletedAt,
                _ => Origin::Carried,
            };
            Column { origin, stored }
        });
        let tracks = |name: &str| match &target.apply.history {
            History::None => false,
            History::All => true,
            History::Columns(names) => has(names, name) || name == DELETED_AT,
        };
        Ok(Self {
            target: target.clone(),
            columns: columns.collect(),
            tracked: (0..pair.fields().len()).filter(|&i| tracks(pair.field(i).name())).collect(),
            valid_from: position(pair, VALID_FROM),
            rows,
            sink,
        })
    }

    fn insert(&mut self, new: &RecordBatch) -> Result<()> {
        let count = new.num_rows();
        let columns =
            self.columns.iter().zip(self.rows.fields()).map(|(column, field)| {
                match column.origin {
                    Origin::Supplied(index) => new.column(index).clone(),
                    Origin::ValidFrom => instants(self.target.as_of, count),
                    _ => new_null_array(field.data_type(), count),
                }
            });
        let rows =
            RecordBatch::try_new(self.rows.clone(), columns.collect()).map_err(Error::bug)?;
        self.sink.write(Edit::Insert { rows })
    }

    fn delete(&mut self, old: &RecordBatch, at: &[Position]) -> Result<()> {
        if self.target.layout.soft_deletes {
            return self.change(old, at, None);
        }
        let closes = self.may_close(old)?;
        self.emit(&closes, at, |at| Ok(Edit::Close { at }))?;
        self.emit(&!&closes, at, |at| Ok(Edit::Remove { at }))
    }

    /// An update, or without `new` a soft delete.
    fn change(&mut self, old: &RecordBatch, at: &[Position], new: Option<Update>) -> Result<()> {
        let mut opens = self.may_close(old)?;
        if let Some((_, changed)) = new {
            let none = BooleanBuffer::new_unset(at.len());
            opens = &opens & &self.tracked.iter().fold(none, |any, &index| &any | &changed[index]);
        }
        if opens.count_set_bits() > 0 {
            self.emit(&opens, at, |at| Ok(Edit::Close { at }))?;
            let rows = select(&self.changed_rows(old, new, true)?, &opens)?;
            self.sink.write(Edit::Insert { rows })?;
        }
        let stays = !&opens;
        let rows = self.changed_rows(old, new, false)?;
        self.emit(&stays, at, |at| Ok(Edit::Overwrite { at, rows: select(&rows, &stays)? }))
    }

    /// The versions that a change would close. One that opened at this very instant is replaced.
    fn may_close(&self, old: &RecordBatch) -> Result<BooleanBuffer> {
        if !self.target.layout.versioned {
            return Ok(BooleanBuffer::new_unset(old.num_rows()));
        }
        let (opened, now) = (self.opened(old)?, self.target.as_of.timestamp_micros());
        Ok(opened
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .map(|t| t != Some(now))
            .collect())
    }

    fn opened(&self, old: &RecordBatch) -> Result<ArrayRef> {
        match (self.target.history_starts(), self.valid_from) {
            (None, Some(index)) => conform(old.column(index), &instant_type()),
            (start, _) => Ok(instants(start.unwrap_or(self.target.as_of), old.num_rows())),
        }
    }

    /// What the rows become, as new versions or in place.
    fn changed_rows(
        &self,
        old: &RecordBatch,
        new: Option<Update>,
        new_versions: bool,
    ) -> Result<RecordBatch> {
        let count = old.num_rows();
        let build = |column: &Column, data_type: &DataType| {
            let stored = || match column.stored {
                Some(index) => conform(old.column(index), data_type),
                None => Ok(new_null_array(data_type, count)),
            };
            match (column.origin, new) {
                (Origin::Supplied(index), Some((new, _))) => Ok(new.column(index).clone()),
                (Origin::Previous(index), Some((_, changed))) if !data_type.is_null() => {
                    let changed = BooleanArray::new(changed[index].clone(), None);
                    zip(&changed, old.column(index), &stored()?).map_err(Error::bug)
                }
                (Origin::Surrogate, _) if new_versions => Ok(new_null_array(data_type, count)),
                (Origin::ValidFrom, _) if !new_versions => self.opened(old),
                (Origin::ValidFrom, _) | (Origin::DeletedAt, None) => {
                    Ok(instants(self.target.as_of, count))
                }
                (Origin::ValidTo | Origin::DeletedAt, _) => Ok(new_null_array(data_type, count)),
                _ => stored(),
            }
        };
        let columns = (self.columns.iter().zip(self.rows.fields()))
            .map(|(column, field)| build(column, field.data_type()))
            .collect::<Result<_>>()?;
        RecordBatch::try_new(self.rows.clone(), columns).map_err(Error::bug)
    }

    fn emit(
        &mut self,
        chosen: &BooleanBuffer,
        at: &[Position],
        edit: impl FnOnce(Vec<Position>) -> Result<Edit>,
    ) -> Result<()> {
        let at: Vec<_> = chosen.set_indices().map(|row| at[row]).collect();
        if at.is_empty() { Ok(()) } else { self.sink.write(edit(at)?) }
    }
}

impl ChangeSink for Editor {
    fn write(&mut self, changes: Changes) -> Result<()> {
        match changes {
            Changes::Inserted { new } if new.num_rows() == 0 => Ok(()),
            Changes::Inserted { new } => self.insert(&new),
            Changes::Updated { old, new, old_at, changed } => {
                self.change(&old, &old_at, Some((&new, &changed)))
            }
            Changes::Deleted { old, old_at } => self.delete(&old, &old_at),
        }
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        self.sink.finish()
    }
}

pub fn instants(at: DateTime<Utc>, count: usize) -> ArrayRef {
    let instants = TimestampMicrosecondArray::from_value(at.timestamp_micros(), count);
    Arc::new(instants.with_data_type(instant_type()))
}

pub fn select(batch: &RecordBatch, rows: &BooleanBuffer) -> Result<RecordBatch> {
    filter_record_batch(batch, &BooleanArray::new(rows.clone(), None)).map_err(Error::bug)
}
