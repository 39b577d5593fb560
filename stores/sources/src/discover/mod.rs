//! Proposes keys and references for tables that no catalog describes.
//!
//! Names only suggest what to try. Nothing is proposed unless it holds on every row.

mod keys;
mod references;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::conform;
use lockstep_plan::{CompareOptions, ReadOptions, Result};

pub use self::references::find_references;
use crate::source::{Pair, Side, Source};

/// The hashes of this many rows are held at once.
const ROWS_PER_PASS: u64 = 16 << 20;

/// A snapshot with its columns typed.
pub struct ProfiledTable {
    name: String,
    pair: Pair,
}

impl ProfiledTable {
    pub fn new(name: &str, source: Source, read: &ReadOptions) -> Result<Self> {
        let key = source.column_names().into_iter().take(1).collect();
        let compare = CompareOptions { key, ..CompareOptions::default() };
        let paired = |read: &ReadOptions| {
            Pair::new(Source::empty(name), source.clone(), read, &compare)?.fully_profiled()
        };
        // Dates that need a format, and values that do not fit their type, are for the run to judge.
        let pair = paired(read).or_else(|_| {
            paired(&ReadOptions { text: true, types: Default::default(), ..read.clone() })
        })?;
        Ok(Self { name: name.to_owned(), pair })
    }

    /// The settings that would pin what was found out about the table.
    pub fn findings(&self) -> ReadOptions {
        self.pair.findings()
    }

    fn columns(&self) -> Vec<(String, DataType)> {
        let schema = self.pair.schema();
        schema.fields().iter().map(|it| (it.name().clone(), it.data_type().clone())).collect()
    }

    fn batches(&self, columns: &[usize]) -> impl Iterator<Item = Result<RecordBatch>> + use<'_> {
        self.pair.scan(Side::New, columns)
    }

    fn passes(&self) -> u64 {
        self.pair.rows().div_ceil(ROWS_PER_PASS).max(1)
    }

    /// The sorted hashes that belong to one of `passes`, and whether a row was left out for a NULL.
    fn hashes(
        &self,
        columns: &[usize],
        as_type: Option<&DataType>,
        (pass, passes): (u64, u64),
    ) -> Result<(Vec<u64>, bool)> {
        let (mut hashes, mut has_nulls) = (Vec::new(), false);
        for batch in self.batches(columns) {
            let typed = |array: &ArrayRef| conform(array, as_type.unwrap_or(array.data_type()));
            let arrays: Vec<_> = batch?.columns().iter().map(typed).try_collect()?;
            let nulls = arrays.iter().filter_map(|array| array.logical_nulls()).collect_vec();
            has_nulls |= nulls.iter().any(|nulls| nulls.null_count() > 0);
            let rows = fingerprints(&arrays, &[])?.0.into_iter().enumerate();
            let whole = rows.filter(|(row, _)| nulls.iter().all(|nulls| nulls.is_valid(*row)));
            hashes.extend(whole.map(|(_, hash)| hash).filter(|hash| hash % passes == pass));
        }
        hashes.sort_unstable();
        Ok((hashes, has_nulls))
    }
}

/// Only the letters and digits, in lower case: `Order ID`, `orderId` and `order_id` are alike.
fn letters_and_digits(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// What one row of the table may be called.
fn singular_names(table: &str) -> Vec<String> {
    let name = letters_and_digits(table.rsplit('.').next().unwrap_or(table));
    let endings = [("", ""), ("s", ""), ("es", ""), ("ies", "y")];
    let names = endings
        .iter()
        .filter_map(|(plural, one)| Some(name.strip_suffix(plural)?.to_owned() + one));
    names.filter(|name| !name.is_empty()).collect()
}
