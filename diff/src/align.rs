//! Finds out how far rows have moved, and divides both snapshots into ranges that correspond.
//!
//! The ranges are estimated from a few probes. Any division gives the right answer.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use hashbrown::HashSet;
use lockstep_plan::Result;

use crate::scan_range::{RowOffset, ScanRange};
use crate::values::{FlatColumn, key_hashes};
use crate::{Block, Need, Side, Snapshots, arrow_bug};

/// A larger aging buffer is no faster: rows that moved further are cheaper to fingerprint.
pub(crate) const DEFAULT_WINDOW: u64 = 64 << 20;
const PROBE_ROWS: usize = 1024;
/// A probe gives up after an eighth of all splits, but searches so many at least and, unless a
/// sixteenth of all is more, at most.
const SEARCHED_SPLITS: (u32, u32) = (3, 17);

fn share(snapshots: &dyn Snapshots, side: Side, part: usize, parts: usize) -> RowOffset {
    RowOffset { split: (snapshots.splits(side) as usize * part).div_ceil(parts) as u32, row: 0 }
}

fn between(cuts: &[[RowOffset; 2]]) -> Vec<ScanRange> {
    cuts.windows(2).map(|w| ScanRange([(w[0][0], w[1][0]), (w[0][1], w[1][1])])).collect()
}

/// Gives each task an equal share of whole splits.
pub(crate) fn even(snapshots: &dyn Snapshots, tasks: usize) -> Vec<ScanRange> {
    let cut = |task| Side::BOTH.map(|side| share(snapshots, side, task, tasks));
    between(&(0..=tasks).map(cut).collect::<Vec<_>>())
}

/// Gives each task an equal share of the old snapshot, and the range where those rows went.
pub(crate) fn aligned(snapshots: &dyn Snapshots, tasks: usize) -> Result<Vec<ScanRange>> {
    let end = Side::BOTH.map(|side| share(snapshots, side, 1, 1));
    let mut cuts = vec![[RowOffset::default(); 2]];
    let mut drift = 0;
    for task in 1..tasks {
        let ([last_old, last_new], old) =
            (cuts[task - 1], share(snapshots, Side::Old, task, tasks));
        let guess = share(snapshots, Side::New, task, tasks).split;
        let new = if old == end[0] {
            end[1]
        } else if old == last_old {
            last_new
        } else {
            counterpart(snapshots, old.split, guess.saturating_add_signed(drift))?
        };
        drift = new.split.wrapping_sub(guess) as i32;
        cuts.push([old, new.clamp(last_new, end[1])]);
    }
    cuts.push(end);
    Ok(between(&cuts))
}

/// Finds an old split's first rows in the new snapshot, if they are near the split `guess`.
pub(crate) fn counterpart(
    snapshots: &dyn Snapshots,
    old_split: u32,
    guess: u32,
) -> Result<RowOffset> {
    let found = probe(snapshots, old_split, guess, usize::MAX)?.centre;
    Ok(found.unwrap_or(RowOffset { split: guess, row: 0 }))
}

/// How the rows of two snapshots are ordered, judged from a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowOrder {
    pub sorted: bool,
    /// The share of rows that a window would match, from 0 to 1.
    pub nearby: f64,
}

/// The old snapshot has about `rows` rows.
pub fn sample_order(snapshots: &dyn Snapshots, rows: u64, bytes_per_row: u64) -> Result<RowOrder> {
    if Side::BOTH.iter().any(|&side| snapshots.splits(side) == 0) {
        return Ok(RowOrder::default());
    }
    // A window that must hold most of a small table is no quicker than one that must hold all.
    let reach =
        (DEFAULT_WINDOW / 4 / bytes_per_row.max(1)).min(rows / 8).max(PROBE_ROWS as u64) as usize;
    let at = |third: u64| {
        let [old, new] =
            Side::BOTH.map(|side| (u64::from(snapshots.splits(side)) * third / 3) as u32);
        probe(snapshots, old, new, reach)
    };
    let probes: Vec<_> = std::thread::scope(|scope| {
        let running = [0, 1, 2].map(|third| scope.spawn(move || at(third)));
        let ended = running.into_iter().map(|probe| probe.join());
        ended
            .map(|probe| probe.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Result<_>>()
    })?;
    Ok(RowOrder {
        sorted: probes.iter().all(|probe| probe.sorted),
        nearby: probes.iter().map(|probe| probe.nearby).sum::<f64>() / probes.len() as f64,
    })
}

#[derive(Default)]
struct Probe {
    centre: Option<RowOffset>,
    nearby: f64,
    sorted: bool,
}

/// Looks for the first rows of an old split in the new splits around `guess`.
fn probe(snapshots: &dyn Snapshots, old_split: u32, guess: u32, reach: usize) -> Result<Probe> {
    let mut old = snapshots.read(Side::Old, old_split, Need::Keys)?;
    let filled = |block: &Result<Block>| !block.as_ref().is_ok_and(|block| block.marks.is_empty());
    let Some(old) = old.find(filled).transpose()? else { return Ok(Probe::default()) };
    let old = old.slice(0..old.marks.len().min(PROBE_ROWS));
    let sought: HashSet<u64> = key_hashes(&FlatColumn::each(&old.columns)?)?.into_iter().collect();
    let mut sorted = ascends(&old.columns)?;

    let all = snapshots.splits(Side::New);
    let outward = (0..)
        .map(|step: i64| i64::from(guess) + if step % 2 == 0 { step / 2 } else { -step / 2 - 1 });
    let splits = outward
        .take((all / 8).clamp(SEARCHED_SPLITS.0, SEARCHED_SPLITS.1).max(all / 16) as usize)
        .filter_map(|split| u32::try_from(split).ok());
    let has_enough = |hits: &[RowOffset]| hits.len() * 10 >= sought.len() * 9;
    let (mut lengths, mut hits, mut splits_hit) = (BTreeMap::new(), Vec::new(), 0);
    for split in splits.filter(|&split| split < all) {
        let (mut seen, hits_before) = (0, hits.len());
        for block in snapshots.read(Side::New, split, Need::Keys)? {
            let block = block?;
            sorted = sorted && (seen > 0 || ascends(&block.columns)?);
            let rows = (seen..).zip(key_hashes(&FlatColumn::each(&block.columns)?)?);
            hits.extend(
                rows.filter(|(_, hash)| sought.contains(hash))
                    .map(|(row, _)| RowOffset { split, row }),
            );
            seen += block.marks.len();
            if has_enough(&hits) {
                break;
            }
        }
        lengths.insert(split, seen);
        splits_hit += usize::from(hits.len() > hits_before);
        // Three splits with hits mean that the rows are scattered.
        if has_enough(&hits) || splits_hit == 3 {
            break;
        }
    }
    hits.sort_unstable();
    let Some(&centre) = hits.get(hits.len() / 2) else {
        return Ok(Probe { sorted, ..Probe::default() });
    };
    let ordinal =
        |cut: &RowOffset| lengths.range(..cut.split).map(|(_, rows)| rows).sum::<usize>() + cut.row;
    let near = hits.iter().filter(|hit| ordinal(hit).abs_diff(ordinal(&centre)) <= reach).count();
    Ok(Probe {
        centre: Some(RowOffset { row: centre.row.saturating_sub(hits.len() / 2), ..centre }),
        nearby: (near as f64 / sought.len() as f64).min(1.0),
        sorted,
    })
}

fn ascends(key: &[ArrayRef]) -> Result<bool> {
    let order = KeyOrder::new(key.iter().zip(key))?;
    Ok((1..key[0].len().min(PROBE_ROWS)).all(|row| order.compare(row - 1, row).is_le()))
}

/// Orders a row of one set of key columns against a row of another.
pub(crate) struct KeyOrder(Vec<DynComparator>);

impl KeyOrder {
    pub fn new<'a>(columns: impl Iterator<Item = (&'a ArrayRef, &'a ArrayRef)>) -> Result<Self> {
        let comparators = columns.map(|(a, b)| make_comparator(a, b, SortOptions::default()));
        comparators.collect::<Result<_, _>>().map(Self).map_err(arrow_bug)
    }

    pub fn compare(&self, a: usize, b: usize) -> std::cmp::Ordering {
        let mut orders = self.0.iter().map(|compare| compare(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
    }
}
