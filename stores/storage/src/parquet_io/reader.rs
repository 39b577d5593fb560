//! A pinned Parquet file whose footer has been read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lockstep_plan::Result;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::batches::{Batches, GroupScan};
use super::file_bytes::FileBytes;
use super::int96;
use crate::PinnedFile;

/// A column chunk or a row group of up to this size may be read in one request.
const READ_AHEAD_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct ParquetReader {
    file: PinnedFile,
    label: Option<String>,
    metadata: Arc<ParquetMetaData>,
    schema: SchemaRef,
}

impl ParquetReader {
    /// Opens a file that Lockstep wrote, or that belongs to a warehouse.
    pub fn open(file: &PinnedFile) -> Result<Self> {
        Self::open_as(file, None)
    }

    /// With a `label`, opens a file that a user exported. Errors call it by that label.
    pub fn open_as(file: &PinnedFile, label: Option<String>) -> Result<Self> {
        let bytes = FileBytes::new(file.open()?, label.clone(), &[])?;
        let footer =
            bytes.decode(|| ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new()))?;
        let schema = int96::schema_in_microseconds(&footer).into();
        Ok(Self { file: file.clone(), label, metadata: footer.metadata().clone(), schema })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    /// Decodes some rows and columns of a row group. A local file is read a page at a time, and a
    /// remote one a column chunk at a time.
    pub fn scan(&self, scan: GroupScan) -> Result<Batches> {
        let remote = scan.chunks(&self.metadata).filter(|_| self.file.location.local().is_none());
        let bytes = self.read_ahead(remote.filter_map(byte_range))?;
        Batches::new(self.metadata.clone(), bytes, scan)
    }

    /// The file's bytes, with those of one row group read ahead.
    pub fn fetch(&self, group: usize) -> Result<FileBytes> {
        let chunks = self.metadata.row_group(group).columns().iter().filter_map(byte_range);
        self.read_ahead(chunks.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).into_iter())
    }

    fn read_ahead(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<FileBytes> {
        let ahead: Vec<_> = ranges.filter(|it| it.end - it.start <= READ_AHEAD_BYTES).collect();
        FileBytes::new(self.file.open()?, self.label.clone(), &ahead)
    }

    /// Decodes one row group from `bytes`: all of its columns, or `only` one.
    pub fn decode(
        &self,
        group: usize,
        bytes: &FileBytes,
        only: Option<usize>,
        each: &mut impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let fields = self.schema.fields().clone();
        let columns = only.map_or_else(|| (0..fields.len()).collect(), |column| vec![column]);
        let rows = std::iter::once(0..self.metadata.row_group(group).num_rows() as usize).collect();
        Batches::new(
            self.metadata.clone(),
            bytes.clone(),
            GroupScan { group, rows, columns, fields },
        )?
        .try_for_each(|batch| each(batch?))
    }

    pub fn for_each(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        (0..self.metadata.num_row_groups())
            .try_for_each(|group| self.decode(group, &self.fetch(group)?, None, &mut each))
    }
}

/// The library's own `byte_range` panics on a negative offset.
fn byte_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    let start = u64::try_from(start).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}
