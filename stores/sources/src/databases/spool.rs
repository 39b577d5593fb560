//! Collects a database's rows, cell by cell, into a scratch Parquet file.
//!
//! The file is read once or twice and then removed, so it has no compression, dictionaries or
//! statistics. Rows keep their order. Once a value does not fit its column, nothing more is
//! written: the caller reads on to find every such column, and starts again with wider types.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, NullBufferBuilder, RecordBatch, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, Schema, SchemaRef, TimeUnit};
use itertools::Itertools;
use lockstep_plan::{Error, Result, fold_name};
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::source::{Labelled, ParquetInput, Untyped};
use lockstep_storage::{FileWriter, Location, PinnedFile};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;

/// The days from 1970 that every warehouse can hold: the years 1 to 9999.
pub(crate) const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(crate) fn timestamp(zoned: bool) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, zoned.then(|| "UTC".into()))
}

/// One column's values since the last batch.
pub(crate) struct Cells {
    values: MutableBuffer,
    ends: Vec<i32>,
    nulls: NullBufferBuilder,
    /// The bytes of one value, or `None` where they vary.
    width: Option<usize>,
}

impl Cells {
    fn new(data_type: &DataType) -> Self {
        let width = data_type.primitive_width().or((*data_type == DataType::Boolean).then_some(1));
        let nulls = NullBufferBuilder::new(BATCH_ROWS);
        Self { values: MutableBuffer::new(0), ends: vec![0], nulls, width }
    }

    /// A value of the column's native type; a boolean is one byte.
    #[inline]
    pub fn fixed<T: ArrowNativeType>(&mut self, value: T) {
        self.values.push(value);
        self.nulls.append_non_null();
    }

    #[inline]
    pub fn bytes(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
        self.ends.push(self.values.len() as i32);
        self.nulls.append_non_null();
    }

    #[inline]
    pub fn null(&mut self) {
        match self.width {
            Some(width) => self.values.extend_zeros(width),
            None => self.ends.push(self.values.len() as i32),
        }
        self.nulls.append_null();
    }

    fn take(&mut self, field: &Field) -> Result<ArrayRef> {
        let mut next = Self::new(field.data_type());
        next.values.reserve(self.values.len());
        let Self { values, ends, mut nulls, width } = std::mem::replace(self, next);
        if *field.data_type() == DataType::Boolean {
            let bits = values.iter().map(|byte| *byte != 0).collect();
            return Ok(Arc::new(BooleanArray::new(bits, nulls.finish())));
        }
        let offsets = width.is_none().then(|| Buffer::from_vec(ends));
        let data = ArrayData::builder(field.data_type().clone())
            .len(nulls.len())
            .nulls(nulls.finish())
            .buffers(offsets.into_iter().chain([values.into()]).collect())
            .build();
        data.map(make_array).map_err(|error| {
            Error::input(format!("column `{}`: {error}", field.name()))
                .hint("read it through a query that casts it to bytes")
        })
    }
}

pub(crate) struct Spool {
    location: Location,
    schema: SchemaRef,
    writer: ArrowWriter<FileWriter>,
    rows: usize,
    misfits: BTreeSet<usize>,
    pub columns: Vec<Cells>,
}

pub(crate) enum Spooled {
    File(PinnedFile),
    /// The columns that need a wider type.
    Misfits(BTreeSet<usize>),
}

impl Spool {
    pub fn new(
        scratch: &Location,
        columns: impl IntoIterator<Item = (String, DataType)>,
    ) -> Result<Self> {
        let fields = columns.into_iter().map(|(name, kind)| Field::new(name, kind, true));
        let fields = fields.collect_vec();
        if let Some(field) = fields.iter().duplicates_by(|field| fold_name(field.name())).next() {
            return Err(Error::input(format!("two columns are called `{}`", field.name()))
                .hint("read it through a query that renames one with AS"));
        }
        if fields.is_empty() {
            return Err(Error::input("it has no columns").hint("give a table or a SELECT"));
        }
        let columns = fields.iter().map(|field| Cells::new(field.data_type())).collect();
        let schema = Arc::new(Schema::new(fields));
        let location = scratch.join(format!("extract-{}.parquet", uuid::Uuid::new_v4().simple()));
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_write_batch_size(BATCH_ROWS)
            .set_max_row_group_row_count(Some(GROUP_ROWS));
        let writer =
            ArrowWriter::try_new(location.create()?, schema.clone(), Some(properties.build()))
                .map_err(|error| write_error(&location, error))?;
        Ok(Self { location, schema, writer, rows: 0, misfits: BTreeSet::new(), columns })
    }

    /// Stands in for a value that the column's type cannot hold.
    pub fn misfit(&mut self, column: usize) {
        self.misfits.insert(column);
        self.columns[column].null();
    }

    /// To be called once every column has been given a cell.
    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        let bytes: usize = self.columns.iter().map(|cells| cells.values.len()).sum();
        if self.rows < BATCH_ROWS && bytes < BATCH_BYTES { Ok(()) } else { self.write_batch() }
    }

    fn write_batch(&mut self) -> Result<()> {
        self.rows = 0;
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let arrays = columns.map(|(cells, field)| cells.take(field)).try_collect()?;
        if !self.misfits.is_empty() {
            return Ok(());
        }
        let batch = RecordBatch::try_new(self.schema.clone(), arrays).map_err(Error::bug)?;
        let mut written = self.writer.write(&batch);
        if written.is_ok() && self.writer.in_progress_size() > GROUP_BYTES {
            written = self.writer.flush();
        }
        written.map_err(|error| write_error(&self.location, error))
    }

    pub fn finish(mut self) -> Result<Spooled> {
        self.write_batch()?;
        if !self.misfits.is_empty() {
            return Ok(Spooled::Misfits(self.misfits));
        }
        let file = self.writer.into_inner().map_err(|error| write_error(&self.location, error))?;
        file.finish().map(Spooled::File)
    }
}

fn write_error(location: &Location, error: ParquetError) -> Error {
    match error {
        ParquetError::External(inner) => match inner.downcast::<std::io::Error>() {
            Ok(error) => Error::io(location, &error),
            Err(error) => Error::retry(format!("{location}: {error}")),
        },
        other => Error::retry(format!("{location}: {other}")),
    }
}

/// A spooled file as a source reads it. Errors name `label`, never the scratch file.
pub(crate) fn input(
    file: PinnedFile,
    label: &str,
    untyped: Vec<(String, Untyped)>,
) -> ParquetInput {
    let file = Labelled { file, label: label.to_owned(), constants: Vec::new() };
    ParquetInput { untyped, ..file.into() }
}
