//! Gives the Parquet decoder the bytes of a pinned file.

use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::OpenFile;
use crate::damage::{damaged, without_panic};

/// A page's header fits in this many bytes, unless it has long statistics.
const HEADER_BYTES: usize = 1 << 10;

#[derive(Clone)]
pub struct FileBytes(Arc<Inner>);

struct Inner {
    file: OpenFile,
    /// The name that errors give a file that a user exported. Lockstep's own files have none.
    label: Option<String>,
    /// The ranges that were read ahead, in order of their start.
    prefetched: Vec<(u64, Bytes)>,
    bytes_read: AtomicU64,
    /// The last failed read. The decoder turns errors into text, which would lose their kind.
    failure: Mutex<Option<Error>>,
}

impl FileBytes {
    /// Reads the ranges in `ahead` at once, and all other bytes when they are asked for.
    pub(super) fn new(file: OpenFile, label: Option<String>, ahead: &[Range<u64>]) -> Result<Self> {
        let mut prefetched: Vec<_> =
            ahead.iter().map(|range| range.start).zip(file.read_ranges(ahead)?).collect();
        prefetched.sort_by_key(|(start, _)| *start);
        let bytes_read = prefetched.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>().into();
        Ok(Self(Arc::new(Inner { file, label, prefetched, bytes_read, failure: Mutex::default() })))
    }

    /// The number of bytes read since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.0.bytes_read.swap(0, Ordering::Relaxed)
    }

    /// Runs the decoder. If it fails or panics, the file is damaged, unless a read failed first.
    pub(super) fn decode<T, E: Display>(&self, run: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let Inner { file, label, failure, .. } = &*self.0;
        let name = label.as_deref().unwrap_or(file.pinned().location.as_str());
        let outcome = without_panic(name, || run().map_err(|cause| damaged(name, cause)));
        outcome.map_err(|error| match (failure.lock().take(), label) {
            (Some(failed_read), _) => failed_read,
            (None, Some(_)) => error,
            (None, None) => error.hint("restore the file from a backup"),
        })
    }

    /// Reads up to `length` bytes.
    fn read(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let Inner { file, prefetched, bytes_read, failure, .. } = &*self.0;
        let earlier = &prefetched[..prefetched.partition_point(|(first, _)| *first <= start)];
        if let Some((first, bytes)) = earlier.last()
            && start - first < bytes.len() as u64
        {
            let rest = bytes.slice((start - first) as usize..);
            return Ok(rest.slice(..length.min(rest.len())));
        }
        let bytes = file.read(start..start.saturating_add(length as u64));
        let bytes =
            bytes.map_err(|error| io::Error::other(failure.lock().insert(error).clone()))?;
        bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.0.file.pinned().size
    }
}

impl ChunkReader for FileBytes {
    type T = BufReader<BytesFrom>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, BytesFrom(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let whole = Some(self.read(start, length)?).filter(|bytes| bytes.len() == length);
        whole.ok_or_else(|| ParquetError::EOF("a page is incomplete".into()))
    }
}

/// A file's bytes from an offset on.
pub struct BytesFrom(FileBytes, u64);

impl Read for BytesFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(self.1, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }
}
