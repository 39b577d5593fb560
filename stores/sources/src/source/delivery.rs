//! What the files of an export show about whether it is whole, apart from its rows.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, Result, fold_name};
use serde::{Deserialize, Serialize};

use super::part::Part;
use super::{Pair, Side, Source};
use lockstep_storage::PinnedFile;
use lockstep_storage::parallel::in_parallel;

/// The files that a snapshot came in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    /// The file, folder or glob.
    pub location: String,
    /// As they were delivered, before any staging.
    pub files: Vec<PinnedFile>,
    /// When the newest file was written. A bucket knows only when it was uploaded.
    pub modified: Option<DateTime<Utc>>,
    /// Each column that some parts lack, with those parts.
    pub lacking: Vec<(String, Vec<String>)>,
}

/// The two ends of one delivered file that has rows.
pub struct PartEnd {
    pub label: String,
    /// The key of its first row.
    pub first: RecordBatch,
    /// The keys of its last rows.
    pub last: RecordBatch,
}

impl Source {
    /// The parts that each delivered file was staged to.
    fn delivered_files(&self) -> Vec<Range<usize>> {
        let files = self.parts.chunk_by(|a, b| a.input().label == b.input().label);
        let ends =
            files.scan(0, |end, parts| Some(std::mem::replace(end, *end + parts.len())..*end));
        ends.collect()
    }

    /// Each column that some files lack, with those files.
    pub(crate) fn lacking_columns(&self) -> Result<Vec<(String, Vec<String>)>> {
        let (files, names) = (self.delivered_files(), self.column_names());
        let mut lacking = vec![Vec::new(); names.len()];
        for parts in files.iter().filter(|_| files.len() > 1).map(|it| &self.parts[it.clone()]) {
            let mut present = HashSet::new();
            for part in parts {
                present.extend(part.input().constants.iter().map(|(name, _)| fold_name(name)));
                match part {
                    Part::Csv(csv) => present.extend(csv.names.iter().map(|it| fold_name(it))),
                    Part::Parquet(file) => {
                        present.extend(file.footer()?.names.iter().map(|it| fold_name(it)))
                    }
                }
            }
            for absent in names.iter().positions(|name| !present.contains(&fold_name(name))) {
                lacking[absent].push(parts[0].input().label.clone());
            }
        }
        Ok(names.into_iter().zip(lacking).filter(|(_, parts)| !parts.is_empty()).collect())
    }

    /// The CSV files whose last line has no line end.
    pub fn unterminated_files(&self) -> Result<Vec<String>> {
        let label = |_, part: &Part| {
            let is_cut = matches!(part, Part::Csv(_))
                && !matches!(last_bytes(part, 1)?[..], [b'\n' | b'\r']);
            Ok(is_cut.then(|| part.input().label.clone()))
        };
        Ok(in_parallel(&self.parts, label)?.into_iter().flatten().collect())
    }

    /// A hash of the text that the last file ends with, whether or not a line end follows.
    pub fn ending_hash(&self) -> Result<u64> {
        const COMPARED_BYTES: usize = 256;
        let Some(part @ Part::Csv(_)) = self.parts.last() else { return Ok(0) };
        let bytes = last_bytes(part, 2 * COMPARED_BYTES as u64)?;
        let text = bytes.trim_ascii_end();
        Ok(xxhash_rust::xxh3::xxh3_64(&text[text.len().saturating_sub(COMPARED_BYTES)..]))
    }
}

fn last_bytes(part: &Part, count: u64) -> Result<bytes::Bytes> {
    let file = &part.input().file;
    file.open()?.read(file.size.saturating_sub(count)..file.size)
}

impl Pair {
    /// The ends of the new snapshot's last `files` files, with up to `rows` last keys of each.
    pub fn part_ends(&self, files: usize, rows: usize) -> Result<Vec<PartEnd>> {
        let (source, reader) = (self.new_side(), self.reader());
        let end_of = |_, parts: &Range<usize>| {
            let splits = source.first_splits[parts.start]..source.first_splits[parts.end];
            let read = |split, pieces| reader.batches(Side::New, split, self.key(), pieces);
            let mut last: Vec<RecordBatch> = Vec::new();
            for split in splits.clone().rev() {
                if last.iter().map(RecordBatch::num_rows).sum::<usize>() >= rows {
                    break;
                }
                last.splice(..0, read(split, usize::MAX)?);
            }
            let first =
                splits.take(1).map(|split| read(split, 1)).flatten_ok().next().transpose()?;
            let Some(first) = first.filter(|first| first.num_rows() > 0) else { return Ok(None) };
            let last = concat_batches(first.schema_ref(), &last).map_err(Error::bug)?;
            let kept = rows.min(last.num_rows());
            Ok(Some(PartEnd {
                label: source.parts[parts.start].input().label.clone(),
                first: first.slice(0, 1),
                last: last.slice(last.num_rows() - kept, kept),
            }))
        };
        let all = source.delivered_files();
        Ok(in_parallel(&all[all.len().saturating_sub(files)..], end_of)?
            .into_iter()
            .flatten()
            .collect())
    }
}
