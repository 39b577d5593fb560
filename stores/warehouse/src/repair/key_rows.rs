//! All rows of some keys in memory, and versions that are made of their cells.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, RecordBatch, TimestampMicrosecondArray, new_null_array,
};
use arrow::compute::{concat, interleave};
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::{conform, differing};
use lockstep_plan::{Error, Result};

use crate::history::{History, Role};
use crate::layout::instant_type;
use crate::target::{column_index, position};

/// The end of a version that is current. Times are microseconds.
pub const OPEN: i64 = i64::MAX;

/// The place of a value in [`KeyRows`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub row: u32,
    pub column: u32,
}

#[derive(Clone, Debug)]
pub struct Version {
    /// One for each column. Those of the times and the surrogate key mean nothing.
    pub cells: Vec<Cell>,
    /// The row that the version last took its values from.
    pub row: usize,
    pub from: i64,
    pub to: i64,
    pub deleted_at: Option<i64>,
    pub surrogate: Option<i64>,
}

impl Version {
    pub fn is_live_at(&self, time: i64) -> bool {
        (self.from..self.to).contains(&time) && self.deleted_at.is_none()
    }
}

pub struct KeyRows {
    /// Its last row is all NULL.
    batch: RecordBatch,
    /// The hash of each cell, by column.
    hashes: Vec<Vec<u128>>,
    tolerance: Option<f64>,
}

impl KeyRows {
    pub fn new(rows: &RecordBatch, tolerance: Option<f64>) -> Result<Self> {
        let padded = |it: &ArrayRef| concat(&[it, &new_null_array(it.data_type(), 1)]);
        let columns: Vec<_> =
            rows.columns().iter().map(padded).try_collect().map_err(Error::bug)?;
        let hashes = |column| fingerprints(std::slice::from_ref(column), &[]).map(|it| it.1);
        let hashes = columns.iter().map(hashes).try_collect()?;
        let batch = RecordBatch::try_new(rows.schema(), columns).map_err(Error::bug)?;
        Ok(Self { batch, hashes, tolerance })
    }

    pub fn batch(&self) -> &RecordBatch {
        &self.batch
    }

    pub fn cell(row: usize, column: usize) -> Cell {
        Cell { row: row as u32, column: column as u32 }
    }

    pub fn null(&self, column: usize) -> Cell {
        Self::cell(self.batch.num_rows() - 1, column)
    }

    pub fn is_same(&self, a: Cell, b: Cell) -> bool {
        let hash = |cell: Cell| self.hashes[cell.column as usize][cell.row as usize];
        hash(a) == hash(b)
    }

    /// Whether a diff would call the two values a change.
    pub fn differs(&self, a: Cell, b: Cell) -> bool {
        let value =
            |cell: Cell| self.batch.column(cell.column as usize).slice(cell.row as usize, 1);
        let is_close =
            || differing(&value(a), &value(b), self.tolerance).is_ok_and(|it| !it.value(0));
        !(self.is_same(a, b) || (self.tolerance.is_some() && is_close()))
    }

    /// The versions as rows to store. `history` gives the columns their roles.
    pub fn build(&self, history: &History, versions: &[Version]) -> Result<RecordBatch> {
        let times = |time: fn(&Version) -> Option<i64>| -> ArrayRef {
            let times: TimestampMicrosecondArray = versions.iter().map(time).collect();
            Arc::new(times.with_data_type(instant_type()))
        };
        let column = |at: usize| match history.role(at) {
            Role::ValidFrom => Ok(times(|it| Some(it.from))),
            Role::ValidTo => Ok(times(|it| Some(it.to).filter(|to| *to != OPEN))),
            Role::DeletedAt => Ok(times(|it| it.deleted_at)),
            Role::SurrogateKey => {
                Ok(Arc::new(versions.iter().map(|it| it.surrogate).collect::<Int64Array>()) as _)
            }
            role => {
                let source = if let Role::Previous(Some(source)) = role { source } else { at };
                let arrays = [at, source].map(|at| self.batch.column(at).as_ref());
                let cells = versions.iter().map(|version| version.cells[at]);
                let places =
                    cells.map(|it| (usize::from(it.column as usize != at), it.row as usize));
                interleave(&arrays, &places.collect_vec())
            }
        };
        let columns: Result<Vec<_>, _> = (0..self.batch.num_columns()).map(column).collect();
        columns.and_then(|all| RecordBatch::try_new(self.batch.schema(), all)).map_err(Error::bug)
    }
}

/// The values of a column of times. They are all NULL if there is no such column.
pub fn instants_in(rows: &RecordBatch, name: &str) -> Result<Vec<Option<i64>>> {
    let Some(at) = position(rows.schema_ref(), name) else {
        return Ok(vec![None; rows.num_rows()]);
    };
    let instants = conform(rows.column(at), &instant_type())?;
    Ok(instants.as_primitive::<TimestampMicrosecondType>().iter().collect())
}

/// `rows` with the columns and types of `schema`. A column that they lack is NULL.
pub fn in_schema(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let index = column_index(rows.schema_ref());
    let columns = schema.fields().iter().map(|field| match index.position(field.name()) {
        Some(at) if !field.data_type().is_null() => conform(rows.column(at), field.data_type()),
        _ => Ok(new_null_array(field.data_type(), rows.num_rows())),
    });
    RecordBatch::try_new(schema.clone(), columns.try_collect()?).map_err(Error::bug)
}
