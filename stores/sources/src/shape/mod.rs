//! Finds the table among the rows of a text file or a sheet: its header, and the rows around it that
//! are no data.
//!
//! Every rule needs evidence. What has one sensible reading is read, and each skipped row is quoted
//! in a note. What has two is a [`Doubt`], which names the setting that decides it.

mod cells;
mod footer;
mod header;
mod stray_rows;
mod subheader;
mod units;

use lockstep_plan::{ColumnType, Error, ReadOptions, same_name};

pub(crate) use self::cells::Row;
pub(crate) use self::footer::{Footer, LAST_ROWS, find as find_footer};
pub(crate) use self::header::{Head, commonest_width, fits, likely_header};
use crate::selection::{ColumnSelection, hides_values};

/// A table's shape is settled by this many of its first rows.
pub(crate) const FIRST_ROWS: usize = 256;

/// Finds the top of a table. `rows` are its first ones, and at least one.
pub(crate) fn find_head(rows: &[Row], clues: &Clues) -> Result<Head, Doubt> {
    let mut head = header::find(rows, clues)?;
    if head.header.is_some() {
        subheader::skip(&mut head, rows, clues)?;
    }
    Ok(head)
}

/// What a caller knows of a table before it is read.
#[derive(Clone, Copy, Default)]
pub struct Expected<'a> {
    /// The key's columns, which may be none.
    pub key: &'a [String],
    /// The columns of the table's last load.
    pub columns: &'a [String],
    /// Rows that cannot be read are collected, and are no error.
    pub sets_aside: bool,
}

impl<'a> Expected<'a> {
    pub fn key(key: &'a [String]) -> Self {
        Self { key, ..Self::default() }
    }
}

/// What the rules go by, apart from the rows.
pub(crate) struct Clues<'a> {
    pub expected: Expected<'a>,
    pub options: &'a ReadOptions,
    pub selection: ColumnSelection,
}

impl<'a> Clues<'a> {
    pub fn new(expected: Expected<'a>, options: &'a ReadOptions) -> Self {
        Self { expected, options, selection: ColumnSelection::new(options) }
    }

    /// The declared type of one of the columns that the file calls `names`.
    fn declared(&self, names: &[String], column: usize) -> Option<ColumnType> {
        let name = self.column_name(names, column);
        let declared = self.options.types.iter().find(|(it, _)| same_name(it, &name));
        declared.map(|(_, kind)| *kind).or(self.options.text.then_some(ColumnType::Text))
    }

    /// The name by which settings know a column.
    fn column_name(&self, names: &[String], column: usize) -> String {
        let own = Some(names[column].clone()).filter(|name| !name.is_empty());
        self.selection.stored_name(&own.unwrap_or_else(|| numbered_name(column)))
    }

    /// Names a row in a message: by what it is, and by its text unless some values are secret.
    fn describe(&self, what: &str, row: &Row) -> String {
        match hides_values(self.options) {
            true => what.to_owned(),
            false => format!("{what} \"{}\"", row.quoted()),
        }
    }

    pub fn skipped(&self, what: &str, row: &Row) -> String {
        format!("skipped {}", self.describe(what, row))
    }
}

/// A row with two sensible readings.
pub(crate) struct Doubt {
    /// The row's [`Row::start`].
    pub start: u64,
    pub error: Error,
}

impl Doubt {
    fn new(row: &Row, message: String, hint: impl std::fmt::Display) -> Self {
        Self { start: row.start, error: Error::input(message).hint(hint) }
    }
}

/// The name of a column that has none.
pub(crate) fn numbered_name(index: usize) -> String {
    format!("column_{}", index + 1)
}

pub(crate) fn is_numbered_name(name: &str) -> bool {
    name.strip_prefix("column_").is_some_and(|number| number.parse::<u32>().is_ok())
}
