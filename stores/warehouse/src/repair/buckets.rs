//! Divides rows by the hash of their key into buckets in scratch, each of which fits in memory.

use std::io::Write;
use std::ops::Range;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_storage::{FileWriter, Location, PinnedFile};

/// Rows are gathered up to this size, so that a bucket is not written a few rows at a time.
const PENDING_BYTES: usize = 8 << 20;

/// A file of Arrow streams, each with some rows of one bucket.
pub struct BucketFile {
    file: PinnedFile,
    streams: Vec<(usize, Range<u64>)>,
}

pub struct BucketWriter {
    location: Location,
    out: FileWriter,
    count: usize,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    /// The bucket of each pending row.
    buckets: Vec<usize>,
    streams: Vec<(usize, Range<u64>)>,
}

impl BucketWriter {
    pub fn new(location: Location, count: usize) -> Result<Self> {
        let (pending, buckets, streams) = Default::default();
        Ok(Self {
            out: location.create()?,
            location,
            count,
            pending,
            pending_bytes: 0,
            buckets,
            streams,
        })
    }

    pub fn write(&mut self, rows: RecordBatch, key_hashes: &[u128]) -> Result<()> {
        self.buckets.extend(key_hashes.iter().map(|hash| (hash >> 64) as usize % self.count));
        self.pending_bytes += rows.get_array_memory_size();
        self.pending.push(rows);
        if self.pending_bytes >= PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let Some(schema) = self.pending.first().map(RecordBatch::schema) else { return Ok(()) };
        let rows =
            concat_batches(&schema, &std::mem::take(&mut self.pending)).map_err(Error::bug)?;
        self.pending_bytes = 0;
        for (bucket, chosen) in self.buckets.drain(..).zip(0_u32..).into_group_map() {
            let bytes = encode(&rows, chosen.into()).map_err(Error::bug)?;
            self.out.write_all(&bytes).map_err(|error| Error::io(&self.location, &error))?;
            let start = self.streams.last().map_or(0, |(_, range)| range.end);
            self.streams.push((bucket, start..start + bytes.len() as u64));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<BucketFile> {
        self.flush()?;
        Ok(BucketFile { file: self.out.finish()?, streams: self.streams })
    }
}

fn encode(rows: &RecordBatch, chosen: UInt32Array) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&take_record_batch(rows, &chosen)?)?;
    writer.into_inner()
}

pub fn read_bucket(files: &[BucketFile], bucket: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let mut batches = Vec::new();
    for BucketFile { file, streams } in files {
        let ranges = streams.iter().filter(|(own, _)| *own == bucket).map(|(_, it)| it.clone());
        for range in ranges {
            let bytes = file.open()?.read(range)?;
            for batch in StreamReader::try_new(&bytes[..], None).map_err(Error::bug)? {
                batches.push(batch.map_err(Error::bug)?);
            }
        }
    }
    concat_batches(schema, &batches).map_err(Error::bug)
}
