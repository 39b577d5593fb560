//! Finds erased keys in the rows that were set aside.
//!
//! Such a row is only text, and its fields may have shifted. So where its own key does not settle
//! the matter, any field counts: it is better to lose another's bad row than to keep the person's.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::buffer::BooleanBuffer;
use itertools::{Itertools, izip};
use lockstep_plan::{Error, Result, same_name};
use lockstep_sources::source::BadRow;

/// The columns of a table of bad rows that [`matches`] takes.
pub(crate) const COLUMNS: [&str; 4] = ["table", "key", "text", "reason"];
/// How many choices of fields are tried for one row, where a key has several columns.
const MOST_CHOICES: usize = 10_000;

/// Its columns tell, so it is found even when no plan names it any longer.
pub(crate) fn holds_bad_rows(columns: &[String]) -> bool {
    COLUMNS.iter().chain(&["file", "line"]).all(|name| columns.iter().any(|it| same_name(it, name)))
}

/// Which rows came from the table `from` and hold an erased key, as their own if `is_key`.
/// `has_erased` tests some keys, which come as `width` columns.
pub(crate) fn matches(
    columns: &[StringArray],
    from: &str,
    is_key: bool,
    width: usize,
    has_erased: impl Fn(&[ArrayRef]) -> Result<bool>,
) -> Result<BooleanBuffer> {
    let [tables, own_keys, rows, reasons] = columns else {
        return Err(Error::bug("bad rows have other columns"));
    };
    let is_erased = |(table, key, row, reason): (Option<&str>, Option<&str>, _, Option<&str>)| {
        if !table.is_some_and(|table| same_name(table, from)) {
            return Ok(false);
        }
        let key = key.and_then(|key| serde_json::from_str::<Vec<String>>(key).ok());
        let key = key.filter(|key| is_key && key.len() == width);
        let mut choices =
            key.iter().map(|key| key.iter().map(String::as_str).collect_vec()).collect_vec();
        if key.is_none() || !reason.is_some_and(BadRow::has_sound_fields) {
            choices.extend(fields(row).permutations(width).take(MOST_CHOICES));
        }
        let column = |at: usize| {
            Arc::new(StringArray::from_iter_values(choices.iter().map(|it| it[at]))) as ArrayRef
        };
        has_erased(&(0..width).map(column).collect_vec())
    };
    izip!(tables, own_keys, rows, reasons).map(is_erased).collect()
}

/// The values in a line of CSV or JSON, however broken it is.
fn fields(row: Option<&str>) -> impl Iterator<Item = &str> {
    let parts = row.unwrap_or_default().split([',', ';', '|', '"', '\t', '\n']);
    let is_syntax = |it: char| it.is_whitespace() || ":{}[]".contains(it);
    parts.map(move |part| part.trim_matches(is_syntax)).filter(|part| !part.is_empty())
}
