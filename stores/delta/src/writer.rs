//! Takes one core's edits. New rows go straight into data files; old rows are only marked.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, Int64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use lockstep_diff::{Changes, Position};
use lockstep_plan::{Error, Result};
use lockstep_sources::source::{Pair, Source};
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{
    ChangeWriter, CompileCondition, Editor, RepairWriter, RowEdits, RowRepair, Target, position,
};
use serde::{Deserialize, Serialize};

use crate::columns::{DeltaColumn, file_schema, store};
use crate::constraints::Constraints;
use crate::files::{FileSeries, RunFolder};
use crate::manifest::DataFile;
use crate::moves::{self, MovedRow, Moves};

/// What is to become of a stored row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MarkKind {
    /// The row gets this `_valid_to`.
    Closed(DateTime<Utc>),
    Removed,
    /// The row gets other times, and perhaps another surrogate key.
    Moved,
}

/// Some rows of one stored file, as a bitmap or a list of moves in a scratch file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowMarks {
    pub file: Location,
    pub kind: MarkKind,
    pub count: u64,
    bitmaps: Location,
    bytes: Range<u64>,
    /// The columns that moves change.
    columns: Vec<String>,
}

impl RowMarks {
    fn read(&self) -> Result<Bytes> {
        PinnedFile::immutable(self.bitmaps.clone(), self.bytes.end).open()?.read(self.bytes.clone())
    }
}

/// The moves among one file's marks.
pub fn moves(marks: &[RowMarks]) -> Result<Moves> {
    let moved = || marks.iter().filter(|marks| marks.kind == MarkKind::Moved);
    let encoded = moved().map(RowMarks::read).collect::<Result<Vec<_>>>()?.concat();
    Ok(Moves::decode(&encoded, moved().next().map(|it| it.columns.clone()).unwrap_or_default()))
}

/// The rows that have a mark of this kind.
pub fn marked(marks: &[RowMarks], kind: MarkKind, rows: u64) -> Result<BooleanBuffer> {
    let mut all = vec![0_u8; rows.div_ceil(8) as usize];
    for marks in marks.iter().filter(|marks| marks.kind == kind) {
        all.iter_mut().zip(marks.read()?).for_each(|(all, bits)| *all |= bits);
    }
    Ok(BooleanBuffer::new(Buffer::from_vec(all), 0, rows as usize))
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WrittenFiles {
    pub files: Vec<DataFile>,
    /// Files whose rows are all still without their surrogate keys.
    pub unnumbered: Vec<DataFile>,
    pub marks: Vec<RowMarks>,
}

pub struct DeltaWriter {
    editor: Editor,
    old: Source,
    schema: SchemaRef,
    constraints: Constraints,
    dry_run: bool,
    files: FileSeries,
    /// Closed versions get files of their own, which later runs do not read.
    closed: FileSeries,
    /// `None` for a table without a surrogate key.
    unnumbered: Option<FileSeries>,
    /// The surrogate key, if it may not be NULL even until it is filled in.
    required_number: Option<String>,
    bitmaps: Location,
    marks: BTreeMap<(usize, MarkKind), BooleanBufferBuilder>,
    /// By the file's index.
    moved: BTreeMap<usize, Vec<MovedRow>>,
    moved_columns: Vec<String>,
}

impl DeltaWriter {
    pub fn new(
        target: &Target,
        pair: &Pair,
        folder: RunFolder,
        columns: &[DeltaColumn],
        name: &str,
        compile: CompileCondition,
    ) -> Result<Self> {
        let schema = file_schema(columns)?;
        let series = || FileSeries::new(folder.clone(), schema.clone());
        let is_required =
            |name: &String| position(&schema, name).is_some_and(|i| !schema.field(i).is_nullable());
        Ok(Self {
            editor: Editor::new(target, &pair.schema())?,
            old: pair.old().clone(),
            constraints: Constraints::new(columns, &target.layout, compile)?,
            required_number: target.layout.surrogate_key.clone().filter(is_required),
            dry_run: target.dry_run,
            files: series(),
            closed: series(),
            unnumbered: target.layout.surrogate_key.as_ref().map(|_| series()),
            bitmaps: target.scratch.join(format_args!("marks-{name}")),
            marks: BTreeMap::new(),
            moved: BTreeMap::new(),
            moved_columns: moves::moved_columns(target.layout.surrogate_key.as_ref()),
            schema,
        })
    }

    fn mark(&mut self, positions: Vec<Position>, kind: MarkKind) {
        for position in positions {
            let (file, row) = self.old.parquet_row(position);
            let bits =
                self.marks.entry((file, kind)).or_insert_with(|| BooleanBufferBuilder::new(0));
            bits.append_n((row as usize + 1).saturating_sub(bits.len()), false);
            bits.set_bit(row as usize, true);
        }
    }

    fn add(&mut self, rows: &RecordBatch, numbered: bool) -> Result<()> {
        // A dry run still learns whether the values can be stored.
        self.constraints.check(rows)?;
        let mut rows = rows.clone();
        let number = self.required_number.as_ref().filter(|_| !numbered);
        if let Some(index) = number.and_then(|name| position(rows.schema_ref(), name)) {
            let (schema, mut columns, count) = rows.into_parts();
            columns[index] = Arc::new(Int64Array::from_value(0, count));
            rows = RecordBatch::try_new(schema, columns).map_err(Error::bug)?;
        }
        let rows = store(&rows, &self.schema)?;
        match &mut self.unnumbered {
            _ if self.dry_run => Ok(()),
            Some(unnumbered) if !numbered => unnumbered.write(&rows),
            _ => self.files.write(&rows),
        }
    }
}

impl ChangeWriter for DeltaWriter {
    type Receipt = WrittenFiles;

    fn write(&mut self, changes: Changes) -> Result<()> {
        for edits in self.editor.edit(changes)? {
            match edits {
                RowEdits::Remove { at } => self.mark(at, MarkKind::Removed),
                RowEdits::Close { at, end } => self.mark(at, MarkKind::Closed(end)),
                RowEdits::CloseByCopy { at, rows } => {
                    self.mark(at, MarkKind::Removed);
                    if !self.dry_run {
                        self.closed.write(&store(&rows, &self.schema)?)?;
                    }
                }
                RowEdits::Overwrite { at, rows } => {
                    self.mark(at, MarkKind::Removed);
                    self.add(&rows, true)?;
                }
                RowEdits::Insert { rows } => self.add(&rows, false)?,
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<WrittenFiles> {
        let mut receipt = WrittenFiles {
            files: [self.closed.finish()?, self.files.finish()?].concat(),
            unnumbered: self.unnumbered.map_or(Ok(Vec::new()), FileSeries::finish)?,
            marks: Vec::new(),
        };
        if !self.marks.is_empty() || !self.moved.is_empty() {
            let (mut out, mut end) = (self.bitmaps.create()?, 0);
            let bitmaps = self.marks.into_iter().map(|((file, kind), mut bits)| {
                let encoded = bits.as_slice().to_vec();
                (file, kind, encoded, bits.finish().count_set_bits(), Vec::new())
            });
            let moved = self.moved.iter().map(|(&file, rows)| {
                (file, MarkKind::Moved, moves::encode(rows), rows.len(), self.moved_columns.clone())
            });
            for (file, kind, encoded, count, columns) in bitmaps.chain(moved) {
                out.write_all(&encoded).map_err(|error| Error::io(&self.bitmaps, &error))?;
                let bytes = end..end + encoded.len() as u64;
                end = bytes.end;
                let (count, bitmaps) = (count as u64, self.bitmaps.clone());
                let file = self.old.parquet_file(file).map(|file| file.location.clone());
                let file = file.ok_or_else(|| Error::bug("a changed row lies in no file"))?;
                receipt.marks.push(RowMarks { file, kind, count, bitmaps, bytes, columns });
            }
            out.finish()?;
        }
        Ok(receipt)
    }
}

impl RepairWriter for DeltaWriter {
    fn repair(&mut self, rows: RowRepair) -> Result<()> {
        match rows {
            RowRepair::Remove { at, .. } => self.mark(at, MarkKind::Removed),
            RowRepair::Move { at, new, .. } => {
                let (files, numbers): (Vec<_>, Vec<_>) =
                    at.into_iter().map(|position| self.old.parquet_row(position)).unzip();
                let rows = moves::moved_rows(&numbers, &new, &self.moved_columns)?;
                for (file, row) in files.into_iter().zip(rows) {
                    self.moved.entry(file).or_default().push(row);
                }
            }
            RowRepair::Add { new } => self.add(&new, true)?,
        }
        Ok(())
    }
}
