//! What the files of an export show about whether it is whole, apart from its rows.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, NameIndex, Result};
use lockstep_storage::PinnedFile;
use lockstep_storage::parallel::in_parallel;
use serde::{Deserialize, Serialize};

use super::{Pair, Side, Source};
use crate::scan::SourceFile;
use crate::scan::csv::CsvFile;

/// The files that a snapshot came in. Each is called a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveredFiles {
    /// The file, folder or glob.
    pub location: String,
    /// The parts as they were delivered, before any staging.
    pub files: Vec<PinnedFile>,
    /// When the newest local part was written. A bucket knows only when a file was uploaded.
    pub modified: Option<DateTime<Utc>>,
    /// Each column that some parts lack, with those parts.
    pub lacking: Vec<(String, Vec<String>)>,
}

/// The two ends of a part that has rows.
pub struct PartEnd {
    pub label: String,
    /// The key of the part's first row.
    pub first: RecordBatch,
    /// The keys of the part's last rows.
    pub last: RecordBatch,
}

impl Source {
    /// For each part, the range of `files` that it was staged to.
    fn parts(&self) -> Vec<Range<usize>> {
        let parts = self.files.chunk_by(|a, b| a.input().label == b.input().label);
        parts.scan(0, |end, files| Some(std::mem::replace(end, *end + files.len())..*end)).collect()
    }

    /// Each column that some parts lack, with those parts.
    pub(crate) fn lacking_columns(&self) -> Result<Vec<(String, Vec<String>)>> {
        let (parts, names) = (self.parts(), self.column_names());
        let mut lacking = vec![Vec::new(); names.len()];
        for files in parts.iter().filter(|_| parts.len() > 1).map(|it| &self.files[it.clone()]) {
            let columns: Vec<_> =
                files.iter().map(SourceFile::columns).flatten_ok().try_collect()?;
            let present = NameIndex::new(columns.iter().map(|column| &column.name));
            for absent in names.iter().positions(|name| !present.contains(name)) {
                lacking[absent].push(files[0].input().label.clone());
            }
        }
        Ok(names.into_iter().zip(lacking).filter(|(_, parts)| !parts.is_empty()).collect())
    }

    /// The CSV files whose last line has no line end.
    pub fn unterminated_files(&self) -> Result<Vec<String>> {
        let label = |_, file: &SourceFile| {
            let Some(csv) = file.as_csv() else { return Ok(None) };
            let is_ended = matches!(last_bytes(csv, 1)?[..], [b'\n' | b'\r']);
            Ok((!is_ended).then(|| csv.input.label.clone()))
        };
        Ok(in_parallel(&self.files, label)?.into_iter().flatten().collect())
    }

    /// A hash of the text that the last file ends with, whether or not a line end follows.
    pub fn ending_hash(&self) -> Result<u64> {
        const COMPARED_BYTES: usize = 256;
        let Some(csv) = self.files.last().and_then(SourceFile::as_csv) else { return Ok(0) };
        let bytes = last_bytes(csv, 2 * COMPARED_BYTES as u64)?;
        let text = bytes.trim_ascii_end();
        Ok(xxhash_rust::xxh3::xxh3_64(&text[text.len().saturating_sub(COMPARED_BYTES)..]))
    }
}

fn last_bytes(csv: &CsvFile, count: u64) -> Result<bytes::Bytes> {
    let file = &csv.input.file;
    file.open()?.read(file.size.saturating_sub(count)..file.size)
}

impl Pair {
    /// The ends of the new snapshot's last `parts` parts, with up to `rows` last keys of each.
    pub fn part_ends(&self, parts: usize, rows: usize) -> Result<Vec<PartEnd>> {
        let source = self.new_side();
        let end_of = |_, files: &Range<usize>| {
            let splits = source.first_split(files.start)..source.first_split(files.end);
            let keys = |splits| self.scan_splits(Side::New, splits, self.key());
            let first = keys(splits.clone()).next().transpose()?;
            let Some(first) = first.filter(|first| first.num_rows() > 0) else { return Ok(None) };
            let mut last: Vec<RecordBatch> = Vec::new();
            for split in splits.rev() {
                if last.iter().map(RecordBatch::num_rows).sum::<usize>() >= rows {
                    break;
                }
                last.splice(..0, keys(split..split + 1).collect::<Result<Vec<_>>>()?);
            }
            let last = concat_batches(first.schema_ref(), &last).map_err(Error::bug)?;
            let kept = rows.min(last.num_rows());
            Ok(Some(PartEnd {
                label: source.files[files.start].input().label.clone(),
                first: first.slice(0, 1),
                last: last.slice(last.num_rows() - kept, kept),
            }))
        };
        let all = source.parts();
        let ends = in_parallel(&all[all.len().saturating_sub(parts)..], end_of)?;
        Ok(ends.into_iter().flatten().collect())
    }
}
