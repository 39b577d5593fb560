//! New times and surrogate keys for some rows of a data file, which a repair of history gives them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;
use lockstep_diff::values::conform;
use lockstep_plan::{Error, Result};
use lockstep_warehouse::{VALID_FROM, VALID_TO, instant_type, position};

/// A row's number in its file, and then its `_valid_from`, `_valid_to` and surrogate key.
pub type MovedRow = [i64; 4];

const NULL: i64 = i64::MIN;

pub struct Moves {
    /// The columns that the values are for.
    pub columns: Vec<String>,
    /// In the order of the file.
    rows: Vec<MovedRow>,
}

/// The columns that a move changes, in a table with that surrogate key.
pub fn moved_columns(surrogate_key: Option<&String>) -> Vec<String> {
    [VALID_FROM, VALID_TO].map(String::from).into_iter().chain(surrogate_key.cloned()).collect()
}

/// The moves that make the rows with those `numbers` like `new`.
pub fn moved_rows(numbers: &[u64], new: &RecordBatch, columns: &[String]) -> Result<Vec<MovedRow>> {
    let mut rows = numbers.iter().map(|&number| [number as i64, NULL, NULL, NULL]).collect_vec();
    for (place, at) in
        columns.iter().filter_map(|name| position(new.schema_ref(), name)).enumerate()
    {
        for (row, value) in rows.iter_mut().zip(integers(new.column(at))?) {
            row[place + 1] = value;
        }
    }
    Ok(rows)
}

pub fn encode(rows: &[MovedRow]) -> Vec<u8> {
    rows.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect()
}

fn integers(values: &ArrayRef) -> Result<Vec<i64>> {
    let values = cast(values, &DataType::Int64).map_err(Error::bug)?;
    Ok(values.as_primitive::<Int64Type>().iter().map(|value| value.unwrap_or(NULL)).collect())
}

impl Moves {
    /// `encoded` is what [`encode`] gave, any number of times over.
    pub fn decode(encoded: &[u8], columns: Vec<String>) -> Self {
        let numbers = encoded.as_chunks().0.iter().map(|it| i64::from_le_bytes(*it)).collect_vec();
        Self { columns, rows: numbers.as_chunks().0.iter().copied().sorted().collect() }
    }

    /// The new values of one of the columns from the `first` row on, unless they all stay.
    pub fn apply(&self, column: usize, first: usize, old: &ArrayRef) -> Result<Option<ArrayRef>> {
        let start = |number: usize| self.rows.partition_point(|row| row[0] < number as i64);
        let moved = &self.rows[start(first)..start(first + old.len())];
        let wide = if column < 2 { instant_type() } else { DataType::Int64 };
        let (mut values, mut has_changed) = (integers(&conform(old, &wide)?)?, false);
        for row in moved {
            let value = std::mem::replace(&mut values[row[0] as usize - first], row[column + 1]);
            has_changed |= value != row[column + 1];
        }
        if !has_changed {
            return Ok(None);
        }
        let values: Int64Array = values.into_iter().map(|it| (it != NULL).then_some(it)).collect();
        let values = cast(&(Arc::new(values) as ArrayRef), &wide).map_err(Error::bug)?;
        conform(&values, old.data_type()).map(Some)
    }
}
