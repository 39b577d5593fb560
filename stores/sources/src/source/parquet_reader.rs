//! Decodes one split of a Parquet file.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::values::{conform, plain_type};
use lockstep_plan::{Error, Result, same_name};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};

use super::Untyped;
use super::chunks::Chunks;
use super::pages::GroupPages;
use super::parquet_file::{Footer, ParquetFile};
use super::part::{Origin, Piece, Request, Wanted};
use lockstep_storage::damage::damaged;

/// Small enough that a batch is still in the core's cache when it is compared.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;
/// From a bucket, column chunks up to this size come in one request.
const READ_AHEAD_BYTES: u64 = 64 << 20;

pub(super) struct ParquetReader<'a> {
    file: &'a ParquetFile,
    footer: Arc<Footer>,
    split: u32,
    request: Request<'a>,
    origins: Vec<Origin<'a>>,
    /// The file's columns that are decoded, in order.
    decoded: Vec<usize>,
    skip: Option<usize>,
    chunks: Chunks,
    batches: ParquetRecordBatchReader,
    /// Those of the rows still to come.
    marks: std::vec::IntoIter<u32>,
}

impl<'a> ParquetReader<'a> {
    pub fn new(
        file: &'a ParquetFile,
        split: u32,
        marks: Option<&[u32]>,
        request: Request<'a>,
    ) -> Result<Self> {
        let (footer, input, extent) =
            (file.footer()?, &file.input.file, file.splits[split as usize]);
        let origins = Origin::of_each(request.wanted, &footer.names, input);
        let skip = file.input.skip_where_set.as_ref();
        let skip = skip.and_then(|skip| footer.names.iter().position(|name| same_name(name, skip)));
        let decoded =
            origins.iter().filter_map(Origin::field).chain(skip).sorted().dedup().collect_vec();
        let projection =
            ProjectionMask::roots(footer.metadata.parquet_schema(), decoded.iter().copied());

        let group = footer.metadata.metadata().row_group(extent.group);
        let leaves =
            group.columns().iter().enumerate().filter(|(leaf, _)| projection.leaf_included(*leaf));
        let ahead =
            leaves.filter(|_| input.file.location.local().is_none()).filter_map(|(_, chunk)| {
                let start = u64::try_from(
                    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()),
                )
                .ok()?;
                let length = u64::try_from(chunk.compressed_size())
                    .ok()
                    .filter(|length| *length <= READ_AHEAD_BYTES)?;
                Some(start..start + length)
            });
        let chunks = Chunks::new(input.file.open()?, &ahead.collect_vec())?;

        let mut as_views = vec![false; footer.names.len()];
        for (origin, wanted) in origins.iter().zip(request.wanted) {
            if let Some(field) = origin.field() {
                as_views[field] = wanted.views
                    && wanted.data_type == DataType::Utf8
                    && file.untyped(&footer, field).is_none();
            }
        }
        let group_rows = group.num_rows() as usize;
        let row_bytes = group.total_byte_size().unsigned_abs() as usize / group_rows.max(1);
        let selection = match marks {
            Some(marks) => {
                let rows = marks.iter().map(|mark| extent.skip + *mark as usize);
                Some(RowSelection::from_consecutive_ranges(
                    rows.map(|row| row..row + 1),
                    group_rows,
                ))
            }
            None => (extent.rows < group_rows).then(|| {
                vec![RowSelector::skip(extent.skip), RowSelector::select(extent.rows)].into()
            }),
        };
        let batches = chunks.decode(&input.label, || {
            let metadata = footer.retyped(|column, data_type| match plain_type(data_type) {
                DataType::Utf8 if as_views[column] => DataType::Utf8View,
                DataType::Utf8 => DataType::Utf8,
                _ => data_type.clone(),
            })?;
            let types = Some(metadata.schema().fields());
            ParquetRecordBatchReader::try_new_with_row_groups(
                &parquet_to_arrow_field_levels(metadata.parquet_schema(), projection, types)?,
                &GroupPages { chunks: &chunks, file: metadata.metadata(), group },
                (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS),
                selection,
            )
        })?;
        let marks = marks.map_or_else(|| (0..extent.rows as u32).collect(), Vec::from).into_iter();
        Ok(Self { file, footer, split, request, origins, decoded, skip, chunks, batches, marks })
    }

    fn next_piece(&mut self) -> Result<Option<Piece>> {
        let label = &self.file.input.file.label;
        let batch = self.chunks.decode(label, || self.batches.next().transpose());
        self.request.bytes_read.fetch_add(self.chunks.take_bytes_read(), Ordering::Relaxed);
        let mut batch = match batch? {
            None if self.marks.len() == 0 => return Ok(None),
            Some(batch) if batch.num_rows() <= self.marks.len() => batch,
            _ => return Err(damaged(label, "its row count is wrong")),
        };
        let mut marks = self.marks.by_ref().take(batch.num_rows()).collect_vec();
        if let Some(ended) = self.skip.map(|skip| self.decoded_column(&batch, skip))
            && ended.logical_null_count() < ended.len()
        {
            let kept = is_null(ended).map_err(Error::bug)?;
            marks = kept.values().set_indices().map(|row| marks[row]).collect();
            batch = filter_record_batch(&batch, &kept).map_err(Error::bug)?;
        }
        let place = |row: usize| self.file.place(self.split, marks[row]);
        let columns = self.origins.iter().zip(self.request.wanted).map(|(origin, wanted)| {
            origin.column(wanted, marks.len(), place, |field| {
                self.conform(&batch, field, wanted, place)
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Some((marks, columns)))
    }

    fn decoded_column<'b>(&self, batch: &'b RecordBatch, field: usize) -> &'b ArrayRef {
        batch.column(self.decoded.partition_point(|earlier| *earlier < field))
    }

    fn conform(
        &self,
        batch: &RecordBatch,
        field: usize,
        wanted: &Wanted,
        place: impl Fn(usize) -> Result<String>,
    ) -> Result<ArrayRef> {
        let mut array = self.decoded_column(batch, field).clone();
        if let Some(ids) = array.as_fixed_size_binary_opt().filter(|_| self.footer.is_uuid(field)) {
            let spell =
                |id: &[u8]| uuid::Uuid::from_slice(id).ok().map(|id| id.hyphenated().to_string());
            array = Arc::new(ids.iter().map(|id| id.and_then(spell)).collect::<StringArray>());
        }
        let marker = self
            .request
            .null
            .filter(|_| self.file.untyped(&self.footer, field) == Some(Untyped::Free));
        match array.as_string_opt::<i32>() {
            Some(text) if wanted.data_type != DataType::Utf8 || marker.is_some() => wanted
                .read(|| text.iter().map(|cell| cell.filter(|cell| Some(*cell) != marker)), place),
            _ if *array.data_type() == DataType::Utf8View => Ok(array),
            _ => conform(&array, &wanted.data_type)
                .map_err(|error| wanted.within(error).within(&self.file.input.file.label)),
        }
    }
}

impl ParquetFile {
    fn untyped(&self, footer: &Footer, field: usize) -> Option<Untyped> {
        let listed = self.input.untyped.iter().find(|(name, _)| *name == footer.names[field]);
        listed.map(|(_, kind)| *kind)
    }
}

impl Iterator for ParquetReader<'_> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().transpose()
    }
}
