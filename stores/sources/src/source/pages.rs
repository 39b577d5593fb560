//! Hands a row group's pages to the Parquet decoder, with Snappy ones decompressed here.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::Chunks;
use super::page_buffer::PageBuffer;
use super::snappy::{SLACK, Snappy};

pub(super) struct GroupPages<'a> {
    pub chunks: &'a Chunks,
    pub file: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
}

impl RowGroups for GroupPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let open = |chunk| {
            SerializedPageReader::new(Arc::new(self.chunks.clone()), chunk, self.num_rows(), None)
        };
        let chunk = self.group.column(leaf);
        let pages: Box<dyn PageReader> = if chunk.compression() == Compression::SNAPPY {
            let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
            Box::new(SnappyPages(open(&as_stored.build()?)?))
        } else {
            Box::new(open(chunk)?)
        };
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file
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

struct SnappyPages(SerializedPageReader<Chunks>);

impl PageReader for SnappyPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.0.get_next_page()? else { return Ok(None) };
        match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => decompress(buf, 0)?,
            Page::DataPageV2 { is_compressed: false, .. } => {}
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.0.at_record_boundary()
    }
}

impl Iterator for SnappyPages {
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
