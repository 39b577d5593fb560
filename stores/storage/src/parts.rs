//! Writes and reads the Parquet files that a load makes, a row group at a time.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::{Buf, Bytes};
use lockstep_plan::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{ChunkReader, Length};

use crate::damage::without_panic;
use crate::int96;
use crate::{FileWriter, Location, OpenFile, PinnedFile};

const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
const BATCH_ROWS: usize = 8192;
const TAIL: u64 = 8;

pub fn properties() -> WriterProperties {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_max_row_group_bytes(Some(GROUP_BYTES))
        // A column with many distinct values should give up on its dictionary early.
        .set_dictionary_page_size_limit(64 << 10)
        // Without page indexes, a column chunk can be copied by its metadata alone.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .build()
}

pub fn parquet_error(place: impl Display, error: ParquetError) -> Error {
    let cause = match &error {
        ParquetError::External(cause) => cause.downcast_ref::<std::io::Error>(),
        _ => None,
    };
    match cause {
        Some(cause) => Error::io(place, cause),
        None => Error::input(format!("{place}: {error}")),
    }
}

fn damaged(file: &Location, cause: impl Display) -> Error {
    crate::damage::damaged(file.as_str(), cause).hint("restore the file from a backup")
}

pub struct PartWriter {
    location: Location,
    writer: ArrowWriter<FileWriter>,
}

impl PartWriter {
    pub fn new(location: &Location, schema: SchemaRef) -> Result<Self> {
        Self::with(location, schema, properties())
    }

    pub fn with(
        location: &Location,
        schema: SchemaRef,
        properties: WriterProperties,
    ) -> Result<Self> {
        let options = ArrowWriterOptions::new().with_properties(properties);
        let writer = ArrowWriter::try_new_with_options(location.create()?, schema, options)
            .map_err(|error| parquet_error(location, error))?;
        Ok(Self { location: location.clone(), writer })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch).map_err(|error| parquet_error(&self.location, error))
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// Writes the footer. The caller finishes the file, durably or not.
    pub fn close(mut self) -> Result<(FileWriter, Vec<parquet::file::metadata::RowGroupMetaData>)> {
        let failed = |error| parquet_error(&self.location, error);
        self.writer.flush().map_err(failed)?;
        let groups = self.writer.flushed_row_groups().to_vec();
        Ok((self.writer.into_inner().map_err(failed)?, groups))
    }
}

pub struct PartReader {
    file: OpenFile,
    metadata: ArrowReaderMetadata,
}

impl PartReader {
    pub fn open(pin: &PinnedFile) -> Result<Self> {
        let (file, failed) = (pin.open()?, |error| damaged(&pin.location, error));
        let end = pin.size.saturating_sub(TAIL);
        let tail = FooterTail::try_from(&file.read(end..pin.size)?[..]).map_err(failed)?;
        let footer = file.read(end.saturating_sub(tail.metadata_length() as u64)..end)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&footer).map_err(failed)?;
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new());
        Ok(Self { file, metadata: metadata.and_then(int96::as_microseconds).map_err(failed)? })
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// The bytes of one row group.
    pub fn fetch(&self, group: usize) -> Result<Window> {
        let chunks = self.metadata().row_group(group).columns().iter().map(|c| c.byte_range());
        let cover = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        let range = chunks.map(|(start, length)| start..start + length).reduce(cover);
        let range = range.unwrap_or_default();
        Ok(Window { start: range.start, bytes: self.file.read(range)? })
    }

    /// Decodes one row group: all of its columns, or only one.
    pub fn decode(
        &self,
        group: usize,
        bytes: &Window,
        only: Option<usize>,
        each: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let location = &self.file.pinned().location;
        let columns = only.map_or_else(ProjectionMask::all, |column| {
            ProjectionMask::roots(self.metadata.parquet_schema(), [column])
        });
        let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(
            bytes.clone(),
            self.metadata.clone(),
        )
        .with_row_groups(vec![group])
        .with_projection(columns)
        .with_batch_size(BATCH_ROWS)
        .build()
        .map_err(|error| damaged(location, error))?;
        let mut next = || batches.next().transpose().map_err(|error| damaged(location, error));
        while let Some(batch) = without_panic(location.as_str(), &mut next)? {
            each(batch)?;
        }
        Ok(())
    }

    pub fn for_each(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        (0..self.metadata().num_row_groups())
            .try_for_each(|group| self.decode(group, &self.fetch(group)?, None, &mut each))
    }
}

/// A stretch of a file, addressed by the file's offsets.
#[derive(Clone)]
pub struct Window {
    start: u64,
    bytes: Bytes,
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes.get_bytes(start.checked_sub(self.start).unwrap_or(self.len() + 1), length)
    }
}
