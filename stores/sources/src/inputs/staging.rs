//! Collects records of named text fields into scratch Parquet files.
//!
//! Values stay as they were spelled, so no digit is lost before the column is typed. A column may
//! first appear in any record: that starts a new file, and files are united by column name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, RecordBatch, StringBuilder, UInt64Builder};
use lockstep_plan::{Error, Result, fold_name};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::parts::Part;
use super::{MAX_NESTING, check_wanted};
use crate::source::{LINE_COLUMN, Labelled, MAX_COLUMNS, MAX_RECORD_BYTES, ParquetInput, Untyped};
use lockstep_storage::Location;
use lockstep_storage::parts::PartWriter;

const BATCH_BYTES: usize = 2 << 20;
const ROW_GROUP_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 128 << 10;

struct Column {
    name: String,
    /// `None` until it has a value.
    kind: Option<Untyped>,
    values: StringBuilder,
}

pub(super) struct Records<'a> {
    part: &'a Part,
    scratch: &'a Location,
    columns: Vec<Column>,
    by_name: HashMap<String, usize>,
    /// Records tend to repeat their order of fields.
    likely_next: usize,
    lines: UInt64Builder,
    line: u64,
    buffered: usize,
    /// With its number of columns.
    open: Option<(PartWriter, usize)>,
    closed: Vec<(Labelled, usize)>,
}

/// What some records were staged to.
pub(super) struct Staged {
    /// Each holds so many of the first columns.
    files: Vec<(Labelled, usize)>,
    columns: Vec<(String, Option<Untyped>)>,
    /// The format shows where it ends, so no records means an empty table, not a failed export.
    pub has_end_mark: bool,
}

impl Staged {
    pub fn with_end_mark(self, has_end_mark: bool) -> Self {
        Self { has_end_mark, ..self }
    }
}

impl<'a> Records<'a> {
    pub fn new(part: &'a Part, scratch: &'a Location) -> Self {
        Self {
            part,
            scratch,
            columns: Vec::new(),
            by_name: HashMap::new(),
            likely_next: 0,
            lines: UInt64Builder::new(),
            line: 1,
            buffered: 0,
            open: None,
            closed: Vec::new(),
        }
    }

    pub fn label(&self) -> &'a str {
        &self.part.label
    }

    /// The file and the line of the present record.
    pub fn place(&self) -> String {
        format!("{} line {}", self.part.label, self.line)
    }

    pub fn begin(&mut self, line: u64) {
        (self.line, self.likely_next) = (line, 0);
    }

    /// The index of the column of this name, which is added if it is new.
    pub fn column(&mut self, name: &str) -> Result<usize> {
        let mut index = self.likely_next;
        if self.columns.get(index).is_none_or(|column| column.name != name) {
            index = *self.by_name.entry(fold_name(name)).or_insert(self.columns.len());
        }
        if index == self.columns.len() {
            if index == MAX_COLUMNS {
                return Err(Error::input(format!(
                    "{}: more than {MAX_COLUMNS} columns",
                    self.place()
                ))
                .hint("split the table, or nest the fields whose names vary under one name"));
            }
            let mut values = StringBuilder::with_capacity(0, 0);
            values.append_nulls(self.lines.len());
            self.columns.push(Column { name: name.to_owned(), kind: None, values });
        }
        self.likely_next = index + 1;
        Ok(index)
    }

    pub fn set(&mut self, index: usize, value: Option<(&str, Untyped)>) -> Result<()> {
        if self.columns[index].values.len() > self.lines.len() {
            return Err(self.repeated(&self.columns[index].name));
        }
        let column = &mut self.columns[index];
        let Some((text, kind)) = value else {
            column.values.append_null();
            return Ok(());
        };
        column.kind = either(column.kind, Some(kind));
        column.values.append_value(text);
        self.buffered += text.len();
        Ok(())
    }

    pub fn end(&mut self) -> Result<()> {
        self.lines.append_value(self.line);
        let rows = self.lines.len();
        for column in self.columns.iter_mut().filter(|column| column.values.len() < rows) {
            column.values.append_null();
        }
        self.buffered += size_of::<u64>() + self.columns.len() * size_of::<i32>();
        if self.buffered >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Staged> {
        if !self.lines.is_empty() || (self.open.is_none() && !self.columns.is_empty()) {
            self.flush()?;
        }
        self.close()?;
        let columns = self.columns.into_iter().map(|column| (column.name, column.kind)).collect();
        Ok(Staged { files: self.closed, columns, has_end_mark: false })
    }

    fn flush(&mut self) -> Result<()> {
        check_wanted(&self.part.stop)?;
        let width = self.columns.len();
        if self.open.as_ref().is_some_and(|(_, columns)| *columns != width) {
            self.close()?;
        }
        let lines = (LINE_COLUMN, Arc::new(self.lines.finish()) as ArrayRef, false);
        let values = self.columns.iter_mut().map(|column| {
            (column.name.as_str(), Arc::new(column.values.finish()) as ArrayRef, true)
        });
        let batch =
            RecordBatch::try_from_iter_with_nullable(values.chain([lines])).map_err(Error::bug)?;
        let (file, _) = match &mut self.open {
            Some(open) => open,
            None => {
                let location = self.scratch.join(format!("{}.parquet", self.closed.len()));
                let file = PartWriter::with(&location, batch.schema(), read_once(&location))?;
                self.open.insert((file, width))
            }
        };
        self.buffered = 0;
        file.write(&batch)
    }

    fn close(&mut self) -> Result<()> {
        if let Some((file, width)) = self.open.take() {
            self.closed.push((self.part.held_in(file.close()?.0.finish()?), width));
        }
        Ok(())
    }

    pub fn repeated(&self, name: &str) -> Error {
        Error::input(format!("{}: the column name `{name}` is repeated", self.place()))
            .hint("rename one; case and outer spaces do not tell names apart")
    }
}

/// A file that is read once is worth compressing only if it crosses a network.
fn read_once(file: &Location) -> WriterProperties {
    let codec = file.local().map_or(Compression::SNAPPY, |_| Compression::UNCOMPRESSED);
    WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .set_data_page_size_limit(PAGE_BYTES)
        .build()
}

/// A column that mixes kinds of value is text.
fn either(a: Option<Untyped>, b: Option<Untyped>) -> Option<Untyped> {
    match (a, b) {
        (Some(a), Some(b)) if a != b => Some(Untyped::Quoted),
        _ => a.or(b),
    }
}

/// The files of all parts, with one kind for each column.
pub(super) fn unite(parts: Vec<Staged>) -> Vec<ParquetInput> {
    let mut kinds = HashMap::new();
    for (name, kind) in parts.iter().flat_map(|part| &part.columns) {
        let known = kinds.entry(fold_name(name)).or_default();
        *known = either(*known, *kind);
    }
    let mut inputs = Vec::new();
    for Staged { files, columns, .. } in parts {
        let untyped: Vec<_> = columns
            .into_iter()
            .map(|(name, _)| (kinds[&fold_name(&name)].unwrap_or(Untyped::Free), name))
            .map(|(kind, name)| (name, kind))
            .collect();
        inputs.extend(files.into_iter().map(|(file, width)| ParquetInput {
            untyped: untyped[..width].to_vec(),
            ..file.into()
        }));
    }
    inputs
}

pub(super) fn too_large(place: &str) -> Error {
    Error::input(format!("{place}: the record is larger than {} MiB", MAX_RECORD_BYTES >> 20))
}

pub(super) fn too_deep(place: &str) -> Error {
    Error::input(format!("{place}: values nest more than {MAX_NESTING} levels deep"))
        .hint("export deep values as text")
}
