//! Hands a row group's pages to the Parquet decoder. It decompresses Snappy pages itself, and stops
//! a batch that takes too many bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Compression, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::file_bytes::FileBytes;
use super::page_buffer::PageBuffer;
use super::snappy::{SLACK, Snappy};

/// A batch of several rows starts no further page of a column once it has this many bytes of it.
pub(super) const MAX_BATCH_BYTES: usize = 16 << 20;

/// For each column chunk, the bytes of data pages that the present batch may still take.
#[derive(Clone)]
pub(super) struct PageMeter(Arc<[AtomicIsize]>);

impl PageMeter {
    pub fn new(chunks: usize) -> Self {
        Self((0..chunks).map(|_| AtomicIsize::new(0)).collect())
    }

    pub fn start_batch(&self, is_limited: bool) {
        let room = if is_limited { MAX_BATCH_BYTES as isize } else { isize::MAX };
        self.0.iter().for_each(|left| left.store(room, Ordering::Relaxed));
    }

    pub fn has_overflowed(&self) -> bool {
        self.0.iter().any(|left| left.load(Ordering::Relaxed) < 0)
    }
}

pub(super) struct GroupPages {
    pub bytes: FileBytes,
    pub file: Arc<ParquetMetaData>,
    pub group: usize,
    pub meter: PageMeter,
}

impl GroupPages {
    pub fn row_group(&self) -> &RowGroupMetaData {
        self.file.row_group(self.group)
    }

    fn open(&self, chunk: &ColumnChunkMetaData) -> Result<SerializedPageReader<FileBytes>> {
        SerializedPageReader::new(Arc::new(self.bytes.clone()), chunk, self.num_rows(), None)
    }

    /// The length of the longest value in the chunk's dictionary, or 0 if that is no concern.
    pub fn longest_entry(&self, chunk: &ColumnChunkMetaData) -> Result<usize> {
        match chunk.column_type() {
            Type::BYTE_ARRAY => {}
            Type::FIXED_LEN_BYTE_ARRAY => return Ok(chunk.column_descr().type_length() as usize),
            _ => return Ok(0),
        }
        let (mut pages, mut longest) = (self.open(chunk)?, 0);
        if pages.peek_next_page()?.is_some_and(|page| page.is_dict)
            && let Some(page) = pages.get_next_page()?
        {
            // Each value follows four bytes that give its length.
            let mut rest = &page.buffer()[..];
            while let Some((length, after)) = rest.split_first_chunk() {
                let length = after.len().min(u32::from_le_bytes(*length) as usize);
                (longest, rest) = (longest.max(length), &after[length..]);
            }
        }
        Ok(longest)
    }
}

impl RowGroups for GroupPages {
    fn num_rows(&self) -> usize {
        self.row_group().num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let mut chunk = self.row_group().column(leaf).clone();
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        if is_snappy {
            chunk = chunk.into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        }
        let (pages, meter) = (self.open(&chunk)?, self.meter.clone());
        let is_metered = chunk.column_descr().max_rep_level() == 0;
        let pages = ChunkPages { pages, is_snappy, is_metered, meter, leaf };
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.row_group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct ChunkPages {
    pages: SerializedPageReader<FileBytes>,
    is_snappy: bool,
    /// A list's pages are read even to skip their rows, so they do not show a batch's size.
    is_metered: bool,
    meter: PageMeter,
    leaf: usize,
}

impl PageReader for ChunkPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let left = &self.meter.0[self.leaf];
        if left.load(Ordering::Relaxed) < 0 {
            return Err(ParquetError::General("the batch is too large".into()));
        }
        let Some(mut page) = self.pages.get_next_page()? else { return Ok(None) };
        match &mut page {
            _ if !self.is_snappy => {}
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => decompress(buf, 0)?,
            Page::DataPageV2 { is_compressed: false, .. } => {}
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
        }
        if self.is_metered && page.is_data_page() {
            left.fetch_sub(page.buffer().len() as isize, Ordering::Relaxed);
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for ChunkPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// The first `levels` bytes were never compressed. A page of NULLs may have no others.
fn decompress(page: &mut Bytes, levels: usize) -> Result<()> {
    if page.len() != levels {
        let bytes = page.split_at_checked(levels).and_then(|(stored, values)| {
            let values = Snappy::new(values)?;
            PageBuffer::filled(levels + values.length, SLACK, |bytes| {
                bytes[..levels].copy_from_slice(stored);
                values.decompress(&mut bytes[levels..])
            })
        });
        *page = bytes.ok_or_else(|| ParquetError::General("a page is not Snappy".into()))?;
    }
    Ok(())
}
