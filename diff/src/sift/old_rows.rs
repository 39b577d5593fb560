//! A Bloom filter of the old rows' hashes, shared by the scans of one process.
//!
//! A new row that it lacks has changed, and can go to the join while it is at hand. That saves
//! decoding the new snapshot a second time. A wrong answer either way only costs time, so the scans
//! neither lock it nor wait for each other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use prefetch_index::prefetch_index;

/// About one changed row in 50,000 then looks unchanged, and each costs a split a second reading.
const ROWS_PER_LINE: u64 = 16;
/// How many rows before it is needed a line is asked for.
const AHEAD: usize = 16;

/// One cache line. A hash sets one bit in each word.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Line([AtomicU64; 8]);

#[derive(Debug)]
pub(crate) struct OldRows {
    lines: Vec<Line>,
    splits_missing: AtomicU32,
}

impl OldRows {
    /// `None` if it would take more than `room` bytes.
    pub fn new(rows: u64, splits: u32, room: u64) -> Option<Self> {
        let lines = rows / ROWS_PER_LINE + 1;
        (lines <= room / size_of::<Line>() as u64).then(|| Self {
            lines: (0..lines).map(|_| Line::default()).collect(),
            splits_missing: splits.into(),
        })
    }

    pub fn add(&self, hashes: &[u128]) {
        for (line, hash) in self.lines_of(hashes) {
            bits(line, hash).for_each(|(word, bit)| word.store(word.load(Relaxed) | bit, Relaxed));
        }
    }

    pub fn end_split(&self) {
        self.splits_missing.fetch_sub(1, Relaxed);
    }

    /// The numbers of the `hashes` that no old row has. None while old rows are still being read.
    pub fn lacks(&self, hashes: &[u128]) -> Vec<u32> {
        if self.splits_missing.load(Relaxed) > 0 {
            return Vec::new();
        }
        let is_absent = |(line, hash)| {
            bits(line, hash).fold(0, |unset, (word, bit)| unset | bit & !word.load(Relaxed)) != 0
        };
        let answers = (0..).zip(self.lines_of(hashes).map(is_absent));
        answers.filter_map(|(row, absent)| absent.then_some(row)).collect()
    }

    fn lines_of(&self, hashes: &[u128]) -> impl Iterator<Item = (&Line, u128)> {
        let place = |hash: u128| (((hash >> 64) * self.lines.len() as u128) >> 64) as usize;
        hashes.iter().enumerate().map(move |(row, &hash)| {
            if let Some(&later) = hashes.get(row + AHEAD) {
                prefetch_index(&self.lines, place(later));
            }
            (&self.lines[place(hash)], hash)
        })
    }
}

#[inline]
fn bits(line: &Line, hash: u128) -> impl Iterator<Item = (&AtomicU64, u64)> {
    line.0.iter().zip((hash as u64).to_le_bytes()).map(|(word, byte)| (word, 1 << (byte % 64)))
}
