//! Lets the Parquet decoder read a pinned file.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use lockstep_storage::OpenFile;
use lockstep_storage::damage::{damaged, without_panic};

/// Enough for a page's header.
const HEADER_BYTES: usize = 1 << 10;

#[derive(Clone)]
pub(super) struct Chunks(Arc<Inner>);

struct Inner {
    file: OpenFile,
    /// Ranges read ahead, each with its start.
    fetched: Vec<(u64, Bytes)>,
    bytes_read: AtomicU64,
    /// The decoder turns errors into text, which would lose their kind.
    failure: Mutex<Option<Error>>,
}

impl Chunks {
    /// Reads `ahead` at once, and all else as it is asked for.
    pub fn new(file: OpenFile, ahead: &[Range<u64>]) -> Result<Self> {
        let fetched: Vec<_> =
            ahead.iter().map(|range| range.start).zip(file.read_ranges(ahead)?).collect();
        let bytes_read = fetched.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>().into();
        Ok(Self(Arc::new(Inner { file, fetched, bytes_read, failure: Mutex::default() })))
    }

    /// The bytes read since the last call.
    pub fn take_bytes_read(&self) -> u64 {
        self.0.bytes_read.swap(0, Ordering::Relaxed)
    }

    /// Runs the decoder, and blames the file unless reading it failed.
    pub fn decode<T, E: std::fmt::Display>(
        &self,
        label: &str,
        run: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        without_panic(label, || {
            run().map_err(|error| {
                self.0.failure.lock().take().unwrap_or_else(|| damaged(label, error))
            })
        })
    }

    /// Up to `length` bytes.
    fn read(&self, start: u64, length: usize) -> io::Result<Bytes> {
        for (first, bytes) in &self.0.fetched {
            if let Some(from) = start.checked_sub(*first).filter(|from| *from < bytes.len() as u64)
            {
                return Ok(bytes.slice(
                    from as usize..bytes.len().min((from as usize).saturating_add(length)),
                ));
            }
        }
        let bytes = self.0.file.read(start..start.saturating_add(length as u64));
        let bytes =
            bytes.map_err(|error| io::Error::other(self.0.failure.lock().insert(error).clone()))?;
        self.0.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.file.pinned().size
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Tail>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Tail(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.read(start, length)?;
        if bytes.len() == length {
            Ok(bytes)
        } else {
            Err(ParquetError::EOF("a page is incomplete".into()))
        }
    }
}

pub(super) struct Tail(Chunks, u64);

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(self.1, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }
}
