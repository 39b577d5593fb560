//! A table's record index, which lets a load read only the rows that changed.
//!
//! After a load, a table's current rows are those of its export. The index has that export's keys,
//! each with a hash of its record. A diff of the index and the next export finds the keys that may have
//! changed, and only their rows are then parsed, fetched and compared. That holds as long as the
//! export is read by the same settings, and nothing else has changed the table.
//!
//! The index is a cache. Whatever it says is checked against the table, and if the two disagree, the
//! load compares every row and writes the index anew.

mod files;
mod sink;

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use itertools::Itertools;
use lockstep_plan::{Algorithm, Counts, Error, Result};
use lockstep_sources::source::Pair;
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_storage::{DeletionVector, PinnedFile, RowSet, TableFile, VectorFile};
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

pub use self::files::{run_tag, unique_name, unused_index_files};
pub use self::sink::IndexSink;
use self::sink::{RECEIPT, Receipt};
pub use crate::backend::IndexStore;
pub use crate::ledger::RecordIndex;
use crate::ledger::index::{IndexFile, VERSION};
use crate::scope::revived;
use crate::{Store, Target, crash_point};

/// A smaller table is as quick to compare in full.
const FEWEST_ROWS: u64 = 64 << 10;
/// An index pays while at most one row in this many changes.
const CHANGED_SHARE: u64 = 4;
/// So many changes are few in a table of any size.
const FEW_CHANGES: u64 = 1000;
/// The memory that narrowing a diff takes for each changed key, beside the key itself.
const BYTES_PER_CHANGE: u64 = 256;
/// An index is written anew after this many loads have added to it.
const MOST_ADDITIONS: u32 = 32;

/// Keeps the index of one table in one load.
#[derive(Clone)]
pub struct Indexer {
    /// The index without its files.
    blank: RecordIndex,
    /// Without this, only the export's checksum is kept.
    pub hashes_records: bool,
    /// The columns beside the key that tell which rows an erasure keeps out.
    carried: Vec<usize>,
    sink: IndexSink,
}

/// The keys whose records differ from the index's.
#[derive(Default)]
pub struct ChangedRecords {
    pub keys: Vec<RecordBatch>,
    /// The packed positions of those that the snapshot has.
    pub places: Vec<u64>,
    pub counts: Counts,
}

impl Indexer {
    /// Gives `None` for a load that can keep no index, or would gain nothing by one. `has_links` tells
    /// that the table takes part in a reference.
    pub fn new(store: &dyn Store, target: &Target, pair: &Pair, has_links: bool) -> Option<Self> {
        let is_wanted = match pair.algorithm() {
            Algorithm::Auto => pair.new_rows() >= FEWEST_ROWS,
            asked => asked == Algorithm::Fingerprint,
        };
        // The reference guard learns of soft-deleted rows only from a diff that meets them all.
        let needs_every_row = target.layout.soft_deletes && has_links;
        if !is_wanted
            || needs_every_row
            || !target.may_keep_index()
            || !pair.has_one_record_per_key()
        {
            return None;
        }
        // Another release may read the same bytes otherwise.
        let settings =
            json!([env!("CARGO_PKG_VERSION"), pair.reading_tag(), target.layout, target.kept_out]);
        Some(Self {
            blank: RecordIndex {
                version: VERSION,
                tag: hash_of(&settings),
                ..RecordIndex::default()
            },
            hashes_records: pair.hashes_bytes() || store.is_slow_to_read(),
            carried: target.kept_out.needs(&pair.schema()),
            sink: IndexSink {
                folder: target.scratch.clone(),
                entry: target.entry,
                run: target.run.clone(),
                kept_out: target.kept_out.clone(),
                scratch: None,
            },
        })
    }

    /// Goes on under the settings of `settled`, which was made for the same export, as `pair`.
    #[must_use]
    pub fn under(self, settled: Self, pair: &Pair) -> Self {
        // Only a diff corrects a file's splits, which the reference guard may need on the next night too.
        let checksum = self.blank.checksum.filter(|_| !pair.has_corrected_splits());
        let blank = RecordIndex { checksum, ..settled.blank };
        Self { blank, sink: self.sink, ..settled }
    }

    /// `pieces` are the hashes of the snapshot's [`content`](Pair::content), and `about` the rest of it.
    pub fn set_checksum(&mut self, pieces: Vec<Value>, about: Value) {
        // An export with erased rows holds more than its table, and each run says how many.
        self.blank.checksum =
            self.sink.kept_out.is_empty().then(|| hash_of(&json!([pieces, about])));
    }

    /// The index that the last load left, if it was made under tonight's settings.
    pub fn last(&self, target: &Target) -> Option<RecordIndex> {
        let is_alike = |it: &&RecordIndex| it.version == VERSION && it.tag == self.blank.tag;
        target.last_index().filter(is_alike).cloned()
    }

    /// What a diff would find, if the export has the very bytes of the last.
    pub fn if_repeated(&self, last: &RecordIndex) -> Option<(ChangedRecords, RecordIndex)> {
        let counts = Counts { unchanged: last.rows, ..Counts::default() };
        (last.checksum.is_some() && last.checksum == self.blank.checksum)
            .then(|| (ChangedRecords { counts, ..ChangedRecords::default() }, last.clone()))
    }

    /// The diff that finds the records which differ from `last`. Without one, it writes a whole index.
    pub fn diff(
        &mut self,
        store: &dyn Store,
        target: &Target,
        pair: &Pair,
        last: Option<&RecordIndex>,
    ) -> Result<(Pair, IndexSink)> {
        let names = last.map(RecordIndex::file_names).unwrap_or_default();
        self.sink.folder = store.open_index(&names, &target.scratch)?;
        self.sink.scratch = last.map(|_| target.scratch.clone());
        let files =
            last.iter().flat_map(|index| index.files.iter().map(|it| self.locate(index, it)));
        Ok((pair.with_index(files.collect(), &self.carried)?, self.sink.clone()))
    }

    /// The sink that writes a whole index during a table's own diff, if that is a first load's.
    pub fn in_first_load(
        &mut self,
        store: &dyn Store,
        target: &Target,
        pair: &Pair,
    ) -> Result<Option<IndexSink>> {
        if target.existing.is_some() || !pair.hashes_bytes() {
            return Ok(None);
        }
        self.sink.folder = store.open_index(&[], &target.scratch)?;
        Ok(Some(self.sink.clone()))
    }

    fn locate(&self, index: &RecordIndex, file: &IndexFile) -> TableFile {
        let folder = &self.sink.folder;
        let vector = |(name, extent)| DeletionVector { file: folder.join(name), extent };
        TableFile {
            file: PinnedFile::immutable(folder.join(&file.name), file.size),
            deleted: index.vectors.as_ref().zip(file.replaced).map(vector),
        }
    }

    /// Reads what that diff of `last` has found, and gives the index that follows from it. Gives
    /// `None` if the changes are too many for `memory`, or if the index has lost entries.
    pub fn changes(
        &self,
        last: &RecordIndex,
        indexed: &Pair,
        (counts, receipts): (Counts, &[Value]),
        memory: u64,
    ) -> Result<Option<(ChangedRecords, RecordIndex)>> {
        let receipts = decode(receipts)?;
        let files = || receipts.iter().filter_map(|receipt| receipt.changes.as_ref());
        let bytes = files().map(|it| it.size).sum::<u64>() + counts.changed() * BYTES_PER_CHANGE;
        let old_rows = counts.unchanged + counts.updated + counts.deleted;
        if !are_few(counts) || bytes > memory / 2 || old_rows != last.rows {
            return Ok(None);
        }
        let mut changed = ChangedRecords { counts, ..ChangedRecords::default() };
        let (key, mut replaced) = (indexed.key(), BTreeMap::<usize, RowSet>::new());
        for file in files() {
            ParquetReader::open(file)?.for_each(|rows| {
                let [new, old] =
                    [0, 1].map(|at| rows.column(key.len() + at).as_primitive::<UInt64Type>());
                changed.places.extend(new.iter().flatten());
                for (file, row) in
                    old.iter().flatten().map(|at| indexed.old().parquet_row(at.into()))
                {
                    replaced.entry(file).or_default().insert(row);
                }
                changed.keys.push(rows.project(key).map_err(Error::bug)?);
                Ok(())
            })?;
        }
        Ok(Some((changed, self.updated(last, replaced, receipts)?)))
    }

    /// The index `last` without the `replaced` rows of its files, and with the new files.
    fn updated(
        &self,
        last: &RecordIndex,
        mut replaced: BTreeMap<usize, RowSet>,
        receipts: Vec<Receipt>,
    ) -> Result<RecordIndex> {
        let mut index = last.clone();
        if !replaced.is_empty() {
            let mut vectors = VectorFile::default();
            for (at, file) in index.files.iter_mut().enumerate() {
                let earlier = self.locate(last, file).deleted.map(|it| it.read()).transpose()?;
                let rows = earlier.into_iter().chain(replaced.remove(&at)).reduce(|a, b| a | b);
                file.replaced = rows.map(|rows| vectors.add(&rows)).transpose()?;
            }
            let name = files::new_name(self.sink.entry, &self.sink.run);
            self.sink.folder.join(&name).write(&vectors.0)?;
            index.vectors = Some(name);
        }
        index.files.extend(receipts.into_iter().filter_map(|receipt| receipt.file));
        index.additions += u32::from(index.files.len() > last.files.len());
        index.rows =
            index.files.iter().map(|it| it.rows - it.replaced.map_or(0, |it| it.rows)).sum();
        Ok(index)
    }

    /// The index that a diff without one has written.
    pub fn written(&self, receipts: &[Value]) -> Result<RecordIndex> {
        let files = decode(receipts)?.into_iter().filter_map(|receipt| receipt.file).collect_vec();
        Ok(RecordIndex { rows: files.iter().map(|it| it.rows).sum(), files, ..self.blank.clone() })
    }

    /// The index of an export of that many `rows`, whose records were not hashed.
    pub fn checksum_only(&self, rows: u64) -> Option<RecordIndex> {
        self.blank.checksum.is_some().then(|| RecordIndex { rows, ..self.blank.clone() })
    }

    /// Stores the files that this load has added, and gives what the ledger is to keep.
    pub fn keep(
        &self,
        store: &dyn Store,
        target: &Target,
        index: RecordIndex,
    ) -> Result<RecordIndex> {
        let known = target.last_index().map(RecordIndex::file_names).unwrap_or_default();
        let added = index.file_names().into_iter().filter(|it| !known.contains(it)).collect_vec();
        if !added.is_empty() {
            crash_point("before keeping index files");
            store.keep_index_files(&self.sink.folder, &added)?;
            crash_point("after keeping index files");
        }
        Ok(RecordIndex { content: None, checksum: self.blank.checksum.clone(), ..index })
    }
}

impl RecordIndex {
    pub fn has_records(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether so much of the index has been replaced that it is quicker to read once written anew.
    pub fn is_worn(&self) -> bool {
        let entries: u64 = self.files.iter().map(|file| file.rows).sum();
        let replaced = entries.saturating_sub(self.rows);
        self.additions > MOST_ADDITIONS || replaced > FEW_CHANGES.max(entries / CHANGED_SHARE)
    }
}

impl ChangedRecords {
    /// The counts of the whole table, given those of a diff of only these keys. Gives `None` if the
    /// table and the index disagree on which keys exist, as after damage or a key's new spelling.
    pub fn whole_counts(&self, found: Counts, receipts: &[Value]) -> Option<Counts> {
        let Counts { inserted, updated, deleted, unchanged } = self.counts;
        let agrees = found.deleted == deleted
            && found.inserted + revived(receipts) == inserted
            && found.inserted + found.updated + found.unchanged == inserted + updated;
        agrees.then_some(Counts { unchanged: found.unchanged + unchanged, ..found })
    }
}

/// Whether an index would have paid on a night with these counts. One that fills a table counts too.
pub fn are_few(counts: Counts) -> bool {
    let old_rows = counts.unchanged + counts.updated + counts.deleted;
    old_rows == 0 || counts.changed() <= FEW_CHANGES.max(old_rows / CHANGED_SHARE)
}

fn decode(receipts: &[Value]) -> Result<Vec<Receipt>> {
    receipts
        .iter()
        .map(|receipt| Receipt::deserialize(&receipt[RECEIPT]).map_err(Error::bug))
        .collect()
}

fn hash_of(value: &Value) -> String {
    format!("{:032x}", xxh3_128(value.to_string().as_bytes()))
}

/// The hash of some bytes of a file.
pub fn checksum(file: &PinnedFile, bytes: std::ops::Range<u64>) -> Result<String> {
    // A piece of this size is still in the core's cache when it is hashed.
    const PIECE: u64 = 256 << 10;
    let (file, mut hash) = (file.open()?, xxhash_rust::xxh3::Xxh3Default::new());
    for start in bytes.clone().step_by(PIECE as usize) {
        hash.update(&file.read(start..bytes.end.min(start + PIECE))?);
    }
    Ok(format!("{:032x}", hash.digest128()))
}
