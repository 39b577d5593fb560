//! Decodes part of a row group, in batches of a bounded number of bytes.
//!
//! The library's batches have a fixed number of rows. That number is chosen from the size of an
//! average row and from the longest value in each dictionary. Large values that lie together can
//! still overfill a batch, and its rows are then decoded again in smaller batches.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use lockstep_plan::Result;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::file_bytes::FileBytes;
use super::pages::{GroupPages, MAX_BATCH_BYTES, PageMeter};

/// A batch of this size is still in the core's cache when it is compared.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;

/// The rows and columns to decode from one row group.
pub struct GroupScan {
    pub group: usize,
    /// Ascending ranges of the group's rows.
    pub rows: Vec<Range<usize>>,
    /// Ascending indices into `fields`.
    pub columns: Vec<usize>,
    /// All of the file's columns, with the types to decode them as.
    pub fields: Fields,
}

impl GroupScan {
    /// The column chunks that the scan reads.
    pub(super) fn chunks<'a>(
        &'a self,
        file: &'a ParquetMetaData,
    ) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
        let leaves = file.file_metadata().schema_descr();
        let chunks = file.row_group(self.group).columns().iter().zip(0..leaves.num_columns());
        chunks.filter_map(|(chunk, leaf)| {
            self.columns.binary_search(&leaves.get_column_root_idx(leaf)).ok().map(|_| chunk)
        })
    }
}

/// A column chunk's size once it is decoded, as far as the footer tells.
pub fn decoded_size(chunk: &ColumnChunkMetaData) -> usize {
    let values = chunk.unencoded_byte_array_data_bytes().unwrap_or_default();
    chunk.uncompressed_size().max(values).max(0) as usize
}

pub struct Batches {
    pages: GroupPages,
    scan: GroupScan,
    /// How many of the scan's rows have been returned.
    done: usize,
    /// A stack of batch sizes, each with the value of `done` up to which it applies.
    sizes: Vec<(usize, usize)>,
    decoder: Option<ParquetRecordBatchReader>,
}

impl Batches {
    pub(super) fn new(
        file: Arc<ParquetMetaData>,
        bytes: FileBytes,
        scan: GroupScan,
    ) -> Result<Self> {
        debug_assert!(scan.columns.is_sorted() && scan.rows.is_sorted_by_key(|rows| rows.start));
        let meter = PageMeter::new(file.row_group(scan.group).num_columns());
        let pages = GroupPages { bytes, file, group: scan.group, meter };
        let count = scan.rows.iter().map(Range::len).sum();
        let sizes = vec![(pages.bytes.decode(|| batch_rows(&pages, &scan, count))?, count)];
        Ok(Self { pages, scan, done: 0, sizes, decoder: None })
    }

    pub fn bytes(&self) -> &FileBytes {
        &self.pages.bytes
    }

    /// A decoder of the scan's rows from `done` to `end`.
    fn start(
        &self,
        batch_rows: usize,
        end: usize,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let mut passed = 0;
        let ranges = self.scan.rows.iter().map(|rows| {
            let first = passed;
            passed += rows.len();
            let row = |index: usize| rows.start + (index.clamp(first, passed) - first);
            row(self.done)..row(end)
        });
        let all = self.pages.row_group().num_rows() as usize;
        let selection = (end - self.done < all).then(|| {
            RowSelection::from_consecutive_ranges(ranges.filter(|it| !it.is_empty()), all)
        });
        let leaves = self.pages.file.file_metadata().schema_descr();
        let projection = ProjectionMask::roots(leaves, self.scan.columns.iter().copied());
        let levels = parquet_to_arrow_field_levels(leaves, projection, Some(&self.scan.fields))?;
        ParquetRecordBatchReader::try_new_with_row_groups(
            &levels,
            &self.pages,
            batch_rows,
            selection,
        )
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, ParquetError> {
        while let Some(&(batch_rows, end)) = self.sizes.last() {
            let mut decoder =
                self.decoder.take().map_or_else(|| self.start(batch_rows, end), Ok)?;
            self.pages.meter.start_batch(batch_rows > 1);
            match decoder.next() {
                Some(Err(_)) if self.pages.meter.has_overflowed() => {
                    self.sizes.push((batch_rows.div_ceil(8), end.min(self.done + batch_rows)));
                }
                Some(Err(error)) => return Err(error.into()),
                Some(Ok(batch)) if batch.num_rows() <= end - self.done => {
                    (self.done, self.decoder) = (self.done + batch.num_rows(), Some(decoder));
                    return Ok(Some(batch));
                }
                None if self.done == end => _ = self.sizes.pop(),
                _ => return Err(ParquetError::General("its row count is wrong".into())),
            }
        }
        Ok(None)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.bytes().clone().decode(|| self.next_batch()).transpose()
    }
}

/// How many of the scan's `count` rows to decode at once.
fn batch_rows(pages: &GroupPages, scan: &GroupScan, count: usize) -> Result<usize, ParquetError> {
    let rows = (pages.row_group().num_rows() as usize).max(1);
    // These are bytes for each row: of all columns, of the widest, and of dictionaries at worst.
    let (mut average, mut widest, mut longest) = (0_usize, 0, 0_usize);
    for chunk in scan.chunks(&pages.file) {
        let size = decoded_size(chunk);
        (average, widest) = (average.saturating_add(size / rows), widest.max(size / rows));
        if chunk.unencoded_byte_array_data_bytes().is_none() || size > MAX_BATCH_BYTES {
            let values = (chunk.num_values() as usize).div_ceil(rows);
            longest = longest.saturating_add(pages.longest_entry(chunk)?.saturating_mul(values));
        }
    }
    // A batch of scattered rows also holds the pages of the rows between them.
    let span = scan.rows.first().zip(scan.rows.last()).map_or(0, |(a, z)| z.end - a.start);
    let worst = widest.saturating_add(longest).saturating_mul(span / count.max(1));
    Ok((BATCH_BYTES / average.max(1)).min(MAX_BATCH_BYTES / 2 / worst.max(1)).clamp(1, BATCH_ROWS))
}
