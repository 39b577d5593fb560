//! Evaluates the rules of [`History`] over a diff's Arrow batches, for a back end that stores files.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, is_not_null};
use arrow::datatypes::{Schema, SchemaRef};
use chrono::{DateTime, Utc};
use lockstep_diff::values::conform;
use lockstep_diff::{Changes, Position};
use lockstep_plan::{Error, Result};

use crate::history::{Edit, Fact, History, Role, Value};
use crate::layout::instant_type;
use crate::target::{Target, column_index};

/// One [`Edit`] of many rows. `rows` has the schema of [`Target::row_schema`]. None is empty.
pub enum RowEdits {
    Remove {
        at: Vec<Position>,
    },
    Close {
        at: Vec<Position>,
        end: DateTime<Utc>,
    },
    /// With deletion vectors, a version is closed by replacing it with these rows.
    CloseByCopy {
        at: Vec<Position>,
        rows: RecordBatch,
    },
    Overwrite {
        at: Vec<Position>,
        rows: RecordBatch,
    },
    /// The surrogate key is NULL, for the back end to fill.
    Insert {
        rows: RecordBatch,
    },
}

pub struct Editor {
    history: History,
    edits: Vec<(Edit, Vec<bool>)>,
    schema: SchemaRef,
    /// Each stored column's position in the diff's batches, if it is there.
    in_diff: Vec<Option<usize>>,
    as_of: DateTime<Utc>,
    history_starts: Option<DateTime<Utc>>,
    closes_by_copy: bool,
}

/// Changed rows of one kind, in one shape for all kinds.
#[derive(Default)]
struct Changed {
    old: Option<RecordBatch>,
    new: Option<RecordBatch>,
    old_at: Vec<Position>,
    /// For each column of the diff, the rows in which it differs. Empty unless both sides are there.
    differs: Vec<BooleanBuffer>,
}

impl Changed {
    fn len(&self) -> usize {
        self.old.as_ref().or(self.new.as_ref()).map_or(0, RecordBatch::num_rows)
    }
}

impl Editor {
    /// `diff` is the schema of the diff's batches.
    pub fn new(target: &Target, diff: &Schema) -> Result<Self> {
        let (schema, index) = (target.row_schema(diff)?, column_index(diff));
        let columns: Vec<_> =
            schema.fields().iter().map(|it| (it.name().as_str(), false)).collect();
        let history = target.history(&columns);
        Ok(Self {
            edits: history.edits(),
            in_diff: columns.iter().map(|(name, _)| index.position(name)).collect(),
            as_of: target.as_of,
            history_starts: target.history_starts(),
            closes_by_copy: target.apply.deletion_vectors,
            history,
            schema,
        })
    }

    pub fn edit(&self, changes: Changes) -> Result<Vec<RowEdits>> {
        let changed = match changes {
            Changes::Inserted { new } => Changed { new: Some(new), ..Changed::default() },
            Changes::Deleted { old, old_at } => {
                Changed { old: Some(old), old_at, ..Changed::default() }
            }
            Changes::Updated { old, new, old_at, changed } => {
                Changed { old: Some(old), new: Some(new), old_at, differs: changed }
            }
        };
        let mut facts = vec![0_u8; changed.len()];
        for fact in Fact::ALL {
            self.holds(fact, &changed)?.set_indices().for_each(|row| facts[row] |= fact.bit());
        }
        let mut edits = Vec::new();
        for (edit, applies) in &self.edits {
            let chosen =
                BooleanBuffer::collect_bool(facts.len(), |row| applies[facts[row] as usize]);
            if chosen.count_set_bits() == 0 {
                continue;
            }
            let at = || chosen.set_indices().map(|row| changed.old_at[row]).collect();
            let rows = |values: &[Value]| select(&self.rows(values, &changed)?, &chosen);
            edits.push(match edit {
                Edit::Remove => RowEdits::Remove { at: at() },
                Edit::Close(end) if self.closes_by_copy => {
                    RowEdits::CloseByCopy { at: at(), rows: rows(&self.history.closed(*end))? }
                }
                Edit::Close(end) => RowEdits::Close { at: at(), end: *end },
                Edit::Overwrite(values) => RowEdits::Overwrite { at: at(), rows: rows(values)? },
                Edit::Insert(values) => RowEdits::Insert { rows: rows(values)? },
            });
        }
        Ok(edits)
    }

    /// The rows of which `fact` is true.
    fn holds(&self, fact: Fact, changed: &Changed) -> Result<BooleanBuffer> {
        let every = |is_true| BooleanBuffer::collect_bool(changed.len(), |_| is_true);
        let stored = |role| self.history.column(role).filter(|_| changed.old.is_some());
        let found = match (fact, stored(Role::DeletedAt), stored(Role::ValidFrom)) {
            (Fact::Stored, ..) => return Ok(every(changed.old.is_some())),
            (Fact::Incoming, ..) => return Ok(every(changed.new.is_some())),
            (Fact::Differs, ..) => return Ok(every(!changed.differs.is_empty())),
            (Fact::TrackedDiffers, ..) => {
                let tracked = (0..self.in_diff.len()).filter(|at| self.history.is_tracked(*at));
                let differs = tracked.filter_map(|at| changed.differs.get(self.in_diff[at]?));
                return Ok(differs.fold(every(false), |any, rows| &any | rows));
            }
            (Fact::SoftDeleted, Some(column), _) => is_not_null(&self.stored(column, changed)?),
            (Fact::StartsNow, _, Some(column)) => {
                not_distinct(&self.stored(column, changed)?, &instants(self.as_of, changed.len()))
            }
            (Fact::SoftDeleted | Fact::StartsNow, ..) => return Ok(every(false)),
        };
        Ok(found.map_err(Error::bug)?.values().clone())
    }

    fn stored(&self, column: usize, changed: &Changed) -> Result<ArrayRef> {
        let data_type = self.schema.field(column).data_type();
        let start = self.history_starts.filter(|_| self.history.role(column) == Role::ValidFrom);
        match (start, changed.old.as_ref().zip(self.in_diff[column])) {
            (Some(start), _) => Ok(instants(start, changed.len())),
            (None, Some((old, at))) => conform(old.column(at), data_type),
            (None, None) => Ok(new_null_array(data_type, changed.len())),
        }
    }

    fn rows(&self, values: &[Value], changed: &Changed) -> Result<RecordBatch> {
        let lacking = || Error::bug("an edit needs a value that the diff lacks");
        let array = |(column, value): (usize, &Value)| {
            let data_type = self.schema.field(column).data_type();
            match *value {
                Value::Incoming => {
                    let (new, at) =
                        changed.new.as_ref().zip(self.in_diff[column]).ok_or_else(lacking)?;
                    Ok(new.column(at).clone())
                }
                Value::Replaced(source) if !data_type.is_null() => {
                    let differs = self.in_diff[source].and_then(|at| changed.differs.get(at));
                    let differs = BooleanArray::new(differs.ok_or_else(lacking)?.clone(), None);
                    zip(&differs, &self.stored(source, changed)?, &self.stored(column, changed)?)
                        .map_err(Error::bug)
                }
                Value::Stored | Value::Replaced(_) => self.stored(column, changed),
                Value::Instant(at) => Ok(instants(at, changed.len())),
                Value::NextKey | Value::Default | Value::Null => {
                    Ok(new_null_array(data_type, changed.len()))
                }
            }
        };
        let columns = values.iter().enumerate().map(array).collect::<Result<_>>()?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::bug)
    }
}

pub fn instants(at: DateTime<Utc>, count: usize) -> ArrayRef {
    let instants = TimestampMicrosecondArray::from_value(at.timestamp_micros(), count);
    Arc::new(instants.with_data_type(instant_type()))
}

pub fn select(batch: &RecordBatch, rows: &BooleanBuffer) -> Result<RecordBatch> {
    filter_record_batch(batch, &BooleanArray::new(rows.clone(), None)).map_err(Error::bug)
}
