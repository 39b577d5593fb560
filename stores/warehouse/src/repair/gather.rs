//! Finds the keys that a repair may change, and gathers all of their rows in buckets.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_diff::{Position, fingerprints};
use lockstep_plan::{Error, NameIndex, Result};
use lockstep_sources::source::Pair;
use lockstep_storage::Location;
use lockstep_storage::parallel::in_parallel;
use lockstep_storage::parquet_io::ParquetReader;

use super::buckets::{BucketFile, BucketWriter, read_bucket};
use super::follow::Follower;
use super::key_rows::{in_schema, instants_in};
use super::snapshot_changes::SnapshotChanges;
use crate::layout::{DELETED_AT, VALID_FROM, VALID_TO};
use crate::repair_plan::Repair;
use crate::target::{Target, position};

/// These stand in for the position of a row that is not stored. See [`SnapshotChanges`].
pub const HELD: u64 = u64::MAX;
pub const LACKED: u64 = u64::MAX - 1;

/// A larger bucket would save no time.
const MOST_BUCKET_BYTES: u64 = 96 << 20;
/// A bucket's rows are in memory as read, joined and rebuilt.
const COPIES: u64 = 3;
/// Each cell has a hash beside its value.
const BYTES_PER_CELL: u64 = 24;
/// The size of the key filter, for each key that is in it and for each that may be.
const BITS_PER_KEY: u64 = 64;
const BITS_PER_CANDIDATE: u64 = 8;

/// A set of keys that now and then claims one more. Such a key's rows are read in vain.
struct KeyFilter(Vec<AtomicU64>);

impl KeyFilter {
    fn place(&self, hash: u128) -> (&AtomicU64, u64) {
        (&self.0[(hash as usize >> 6) % self.0.len()], 1 << (hash % 64))
    }

    fn insert(&self, hash: u128) {
        let (word, bit) = self.place(hash);
        word.fetch_or(bit, Relaxed);
    }

    fn contains(&self, hash: u128) -> bool {
        let (word, bit) = self.place(hash);
        word.load(Relaxed) & bit != 0
    }
}

pub struct Gatherer<'a> {
    pub target: &'a Target,
    pub repair: &'a Repair,
    pub pair: &'a Pair,
    pub changes: &'a SnapshotChanges,
    pub follower: &'a Follower<'a>,
    /// The table's rows as they are stored.
    pub schema: &'a SchemaRef,
    pub folder: &'a Location,
    pub memory: u64,
}

pub struct Gathered {
    files: Vec<BucketFile>,
    /// The table's columns, and then each row's position.
    schema: SchemaRef,
    pub buckets: usize,
    /// How many of the table's rows are live at the repair's time.
    pub live_rows: u64,
}

impl Gathered {
    /// A bucket's rows and their positions.
    pub fn read(&self, bucket: usize) -> Result<(RecordBatch, ArrayRef)> {
        let mut rows = read_bucket(&self.files, bucket, &self.schema)?;
        let positions = rows.remove_column(rows.num_columns() - 1);
        Ok((rows, positions))
    }
}

/// The hash of each row's key.
pub fn key_hashes(target: &Target, rows: &RecordBatch) -> Result<Vec<u128>> {
    let key = target.layout.key.iter().filter_map(|name| position(rows.schema_ref(), name));
    Ok(fingerprints(&key.map(|at| rows.column(at).clone()).collect_vec(), &[])?.1)
}

impl Gatherer<'_> {
    pub fn gather(&self) -> Result<Gathered> {
        let held = self.changes.held.iter().map(|file| (file, HELD));
        let changes = held.chain(self.changes.lacked.iter().map(|file| (file, LACKED)));
        let changes = changes.map(|(file, side)| ParquetReader::open(file).map(|it| (it, side)));
        let changes: Vec<_> = changes.try_collect()?;
        let rows = |(file, _): &(ParquetReader, _)| file.metadata().file_metadata().num_rows();
        let changed_rows = changes.iter().map(rows).sum::<i64>() as u64;
        let (chosen, live_rows) = self.choose(&changes, changed_rows)?;

        let chosen_rows = chosen.iter().map(|marks| marks.count_set_bits() as u64).sum::<u64>();
        let buckets = self.buckets_for(changed_rows + chosen_rows);
        let position = Arc::new(Field::new("", DataType::UInt64, false));
        let fields = self.schema.fields().iter().cloned().chain([position]);
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let write = |out: &mut BucketWriter, rows: &RecordBatch, positions: Vec<u64>| {
            let rows = in_schema(rows, self.schema)?;
            let columns = [rows.columns(), &[Arc::new(UInt64Array::from(positions))]].concat();
            let placed = RecordBatch::try_new(schema.clone(), columns).map_err(Error::bug)?;
            out.write(placed, &self.hashes(&rows)?.0)
        };
        let mut files = in_parallel(&changes, |number, (file, side)| {
            let mut out =
                BucketWriter::new(self.folder.join(format!("changes-{number}")), buckets)?;
            file.for_each(|rows| write(&mut out, &rows, vec![*side; rows.num_rows()]))?;
            out.finish()
        })?;
        let splits = (0_u32..).zip(&chosen).filter(|(_, marks)| marks.count_set_bits() > 0);
        let all = (0..self.pair.schema().fields().len()).collect_vec();
        files.extend(in_parallel(&splits.collect_vec(), |_, &(split, marks)| {
            let mut out = BucketWriter::new(self.folder.join(format!("stored-{split}")), buckets)?;
            let marks = marks.set_indices_u32().collect_vec();
            self.pair.read_stored(split, Some(&marks), &all, |marks, rows| {
                let positions = marks.into_iter().map(|mark| Position { split, mark }.into());
                write(&mut out, &rows, positions.collect())
            })?;
            out.finish()
        })?);
        Ok(Gathered { files, schema, buckets, live_rows })
    }

    /// For each split of the table, the marks of the rows to read. Also counts the live rows.
    fn choose(
        &self,
        changes: &[(ParquetReader, u64)],
        changed_rows: u64,
    ) -> Result<(Vec<BooleanBuffer>, u64)> {
        let searches = self.repair.revisits_all || self.follower.links().next().is_some();
        if changed_rows == 0 && !searches {
            return Ok((Vec::new(), 0));
        }
        let candidates = if searches { self.pair.old_rows() } else { 0 };
        let bits = changed_rows * BITS_PER_KEY + candidates * BITS_PER_CANDIDATE;
        let words = (bits.min(self.memory) / 64).max(1);
        let keys = KeyFilter((0..words).map(|_| AtomicU64::new(0)).collect());
        in_parallel(changes, |_, (file, _)| {
            file.for_each(|rows| {
                let (hashes, _) = self.hashes(&in_schema(&rows, self.schema)?)?;
                hashes.into_iter().for_each(|hash| keys.insert(hash));
                Ok(())
            })
        })?;
        let splits = (0..self.pair.stored_splits()).collect_vec();
        let live_rows = AtomicU64::new(0);
        in_parallel(if searches { &splits[..] } else { &[] }, |_, &split| {
            self.scan_keys(split, true, |_, rows| {
                let (hashes, repointed) = self.hashes(&rows)?;
                let (written, live) = self.by_time(&rows)?;
                (&repointed | &written).set_indices().for_each(|row| keys.insert(hashes[row]));
                live_rows.fetch_add(live, Relaxed);
                Ok(())
            })
        })?;
        let chosen = in_parallel(&splits, |_, &split| {
            let mut chosen = BooleanBufferBuilder::new(0);
            self.scan_keys(split, searches, |marks, rows| {
                let (hashes, _) = self.hashes(&rows)?;
                for (&mark, _) in marks.iter().zip(hashes).filter(|(_, it)| keys.contains(*it)) {
                    chosen.append_n(mark as usize - chosen.len(), false);
                    chosen.append(true);
                }
                Ok(())
            })?;
            Ok(chosen.finish())
        })?;
        Ok((chosen, live_rows.into_inner()))
    }

    /// Reads the keys of a split, and `with_times` also its times and links.
    fn scan_keys(
        &self,
        split: u32,
        with_times: bool,
        each: impl FnMut(Vec<u32>, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let links = self.follower.links().flat_map(|link| link.at.iter().chain([&link.column]));
        let times = [VALID_FROM, VALID_TO, DELETED_AT].into_iter().filter(|_| with_times);
        let names = self.target.layout.key.iter().chain(links).map(String::as_str);
        let (wanted, schema) = (NameIndex::new(names.chain(times)), self.pair.schema());
        let columns = schema.fields().iter().positions(|field| wanted.contains(field.name()));
        self.pair.read_stored(split, None, &columns.collect_vec(), each)
    }

    /// The hash of each row's key, and the rows that are repointed. A link may be part of the key.
    fn hashes(&self, rows: &RecordBatch) -> Result<(Vec<u128>, BooleanBuffer)> {
        let repointed = self.follower.repoint(rows)?;
        Ok((key_hashes(self.target, &repointed.rows)?, repointed.changed))
    }

    /// The rows that a load which is replaced or taken out may have written, and how many were live at its time.
    fn by_time(&self, rows: &RecordBatch) -> Result<(BooleanBuffer, u64)> {
        let (layout, now) = (&self.target.layout, Some(self.target.as_of.timestamp_micros()));
        let times = |name, is_kept: bool| instants_in(rows, if is_kept { name } else { "" });
        let (starts, ends) =
            (times(VALID_FROM, layout.versioned)?, times(VALID_TO, layout.versioned)?);
        let deletions = times(DELETED_AT, layout.soft_deletes)?;
        let wrote_all = !layout.versioned && self.repair.first == self.target.as_of;
        let written = BooleanBuffer::collect_bool(rows.num_rows(), |row| {
            self.repair.revisits_all
                && (wrote_all || [starts[row], ends[row], deletions[row]].contains(&now))
        });
        let is_live = |row: &usize| {
            starts[*row] <= now
                && (ends[*row].is_none() || ends[*row] > now)
                && deletions[*row].is_none()
        };
        Ok((written, (0..rows.num_rows()).filter(is_live).count() as u64))
    }

    fn buckets_for(&self, rows: u64) -> usize {
        let threads = std::thread::available_parallelism().map_or(1, usize::from) as u64;
        let row_bytes =
            COPIES * self.pair.bytes_per_row() + BYTES_PER_CELL * self.schema.fields().len() as u64;
        let bucket_bytes = (self.memory / 2 / threads).clamp(1 << 20, MOST_BUCKET_BYTES);
        rows.saturating_mul(row_bytes).div_ceil(bucket_bytes) as usize
    }
}
