//! Finds columns that identify every row: never NULL, and never the same twice.
//!
//! Candidates are tried from the most to the least like a key. The first rows rule out most of them,
//! so that few need a pass over the whole table.

use std::collections::HashSet;

use arrow::array::Array;
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_plan::Result;

use super::{ProfiledTable, letters_and_digits, singular_names};

const SAMPLE_ROWS: usize = 50_000;
/// Columns further right are tried only if their names suggest a key.
const LEADING_COLUMNS: usize = 16;
const MAX_KEY_COLUMNS: usize = 4;
const MAX_FULL_PASSES: usize = 12;
const KEY_ENDINGS: [&str; 9] = ["id", "key", "code", "no", "nr", "num", "number", "sku", "uuid"];
/// The names of columns that tell the rows of one `id` apart.
const PART_NAMES: [&str; 9] =
    ["line", "position", "seq", "sequence", "version", "year", "month", "language", "locale"];

impl ProfiledTable {
    /// The key is empty if no candidate holds. A table without rows is judged by names alone.
    ///
    /// A column such as `id` is the key even if it repeats, unless key-like columns complete it. A load
    /// then refuses its duplicates.
    pub fn find_key(&self) -> Result<Vec<String>> {
        let columns = self.columns();
        let names = columns.iter().map(|(name, _)| letters_and_digits(name)).collect_vec();
        let sounds_like_key = |at: &usize| KEY_ENDINGS.iter().any(|end| names[*at].ends_with(end));
        let usable = (0..names.len()).filter(|at| {
            let (_, kind) = &columns[*at];
            !kind.is_floating()
                && !kind.is_nested()
                && (*at < LEADING_COLUMNS || sounds_like_key(at))
        });
        let usable = usable.take(4 * LEADING_COLUMNS).collect_vec();
        let sample = self.sample(&usable)?;
        let own =
            singular_names(&self.name).into_iter().map(|row| row + "id").chain(["id".to_owned()]);
        let own = own.filter_map(|name| usable.iter().copied().find(|at| names[*at] == name));
        let own = own.collect_vec();
        let is_empty = sample.iter().all(|hashes| hashes.as_ref().is_some_and(Vec::is_empty));
        let key_like =
            usable.iter().copied().filter(sounds_like_key).take(LEADING_COLUMNS).collect_vec();
        let completes = |at: &usize| {
            sounds_like_key(at)
                || columns[*at].1.is_temporal()
                || PART_NAMES.iter().any(|it| names[*at].ends_with(it))
        };
        let mut own_repeats = false;
        for &at in &own {
            match self.scan_key(&[at])? {
                (false, false) => return Ok(vec![columns[at].0.clone()]),
                (repeats, _) => own_repeats |= repeats,
            }
        }
        let may_be_key = |candidate: &Vec<usize>| {
            !own_repeats
                || candidate.len() > 1
                    && candidate.iter().any(|at| own.contains(at))
                    && candidate.iter().all(completes)
        };
        let candidates = if is_empty { Vec::new() } else { candidates(&usable, &key_like) };
        let candidates = candidates.into_iter().filter(may_be_key);
        let survives = |candidate: &Vec<usize>| {
            let hashes =
                candidate.iter().map(|at| sample[usable.binary_search(at).ok()?].as_deref());
            hashes.collect::<Option<Vec<_>>>().is_some_and(|hashes| are_distinct(&hashes))
        };
        for candidate in candidates.unique().filter(survives).take(MAX_FULL_PASSES) {
            if self.scan_key(&candidate)? == (false, false) {
                return Ok(candidate.into_iter().map(|at| columns[at].0.clone()).collect());
            }
        }
        Ok(own.iter().take(1).map(|at| columns[*at].0.clone()).collect())
    }

    /// Each column's hashes in the first rows; `None` for one that has a NULL there.
    fn sample(&self, columns: &[usize]) -> Result<Vec<Option<Vec<u64>>>> {
        let (mut sample, mut rows) = (vec![Some(Vec::new()); columns.len()], 0);
        let mut batches = self.batches(columns);
        while let Some(batch) = batches.next().filter(|_| rows < SAMPLE_ROWS).transpose()? {
            rows += batch.num_rows();
            for (hashes, array) in sample.iter_mut().zip(batch.columns()) {
                match hashes {
                    Some(hashes) if array.logical_null_count() == 0 => {
                        hashes.extend(fingerprints(std::slice::from_ref(array), &[])?.0);
                    }
                    _ => *hashes = None,
                }
            }
        }
        Ok(sample)
    }

    /// Whether these columns repeat a value, and whether they have a NULL.
    fn scan_key(&self, columns: &[usize]) -> Result<(bool, bool)> {
        let mut has_nulls = false;
        for pass in 0..self.passes() {
            let (hashes, more_nulls) = self.hashes(columns, None, (pass, self.passes()))?;
            has_nulls |= more_nulls;
            if hashes.iter().tuple_windows().any(|(a, b)| a == b) {
                return Ok((true, has_nulls));
            }
        }
        Ok((false, has_nulls))
    }
}

/// Tables tend to lead with their key, so the first columns come before a column that merely
/// happens to be unique.
fn candidates(usable: &[usize], key_like: &[usize]) -> Vec<Vec<usize>> {
    let leading = (1..=MAX_KEY_COLUMNS.min(usable.len())).map(|count| usable[..count].to_vec());
    let all_key_like = |columns: &Vec<usize>| columns.iter().all(|at| key_like.contains(at));
    let any = |columns: &[usize], count| columns.iter().copied().combinations(count).collect_vec();
    let first = &usable[..LEADING_COLUMNS.min(usable.len())];
    [
        leading.clone().filter(all_key_like).collect(),
        any(key_like, 1),
        leading.clone().take(2).collect(),
        any(key_like, 2),
        leading.collect(),
        any(key_like, 3),
        any(first, 1),
        any(first, 2),
    ]
    .concat()
}

fn are_distinct(columns: &[&[u64]]) -> bool {
    let combined = |row: usize| columns.iter().fold(0u64, |sum, it| sum.rotate_left(23) ^ it[row]);
    let mut seen = HashSet::new();
    (0..columns.first().map_or(0, |hashes| hashes.len())).all(|row| seen.insert(combined(row)))
}
