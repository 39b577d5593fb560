//! The fingerprints of all old rows, in one table that the tasks of a process share.
//!
//! One step fills it, and later ones only read. It works only if no two rows share a key hash. A
//! duplicate, a collision or too many rows invalidate it, and the diff starts again without it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use prefetch_index::prefetch_index;

use crate::{Fingerprints, Position, Side};

/// Memory is prefetched this many rows before it is needed.
const AHEAD: usize = 24;

#[derive(Debug)]
pub(crate) struct FingerprintTable {
    /// An open-addressing table. A slot is zero, or a key hash's low bits above its row's number.
    slots: Vec<AtomicU64>,
    number_bits: u32,
    /// Rows are numbered in chunks of two to this power, so that a number tells its chunk. Each
    /// split starts a chunk. The first chunk is empty, so no row's slot is zero.
    chunk_bits: u32,
    next_number: AtomicUsize,
    most_numbers: usize,
    splits: Vec<OnceLock<SplitHashes>>,
    /// How many splits of each side were assigned, beyond each task's first.
    assigned: [AtomicU32; 2],
    invalid: AtomicBool,
}

#[derive(Debug)]
pub(crate) struct SplitHashes {
    /// The number of the split's first row, which is a multiple of eight.
    pub first_number: usize,
    hashes: Vec<u128>,
    /// The rows' marks. They are left out if they count up from zero.
    marks: Vec<u32>,
}

impl SplitHashes {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn mark(&self, row: usize) -> u32 {
        self.marks.get(row).copied().unwrap_or(row as u32)
    }
}

impl FingerprintTable {
    /// Makes a table for about `rows` rows, unless it would take more than `room` bytes.
    pub fn new(rows: u64, splits: u32, room: u64) -> Option<Self> {
        let chunk_bits = (rows / 8 / u64::from(splits.max(1))).clamp(8, 4096).ilog2();
        let numbers =
            usize::try_from(rows).ok()?.checked_add((splits as usize + 1) << chunk_bits)?;
        let slots = numbers.checked_mul(3)? / 2;
        (Self::bytes_with(slots) <= room).then(|| Self {
            // Made from zeros, the slots cost nothing until a task touches them.
            slots: vec![0; slots].into_iter().map(AtomicU64::new).collect(),
            number_bits: slots.ilog2() + 1,
            chunk_bits,
            next_number: (1 << chunk_bits).into(),
            most_numbers: slots / 8 * 7,
            splits: (0..splits).map(|_| OnceLock::new()).collect(),
            assigned: Default::default(),
            invalid: false.into(),
        })
    }

    /// Two slots in three have a row, with its hash and its mark.
    fn bytes_with(slots: usize) -> u64 {
        (slots as u64).saturating_mul(8 + (16 + 4) * 2 / 3)
    }

    pub fn bytes(&self) -> u64 {
        Self::bytes_with(self.slots.len())
    }

    pub fn invalidate(&self) {
        self.invalid.store(true, Relaxed);
    }

    pub fn is_invalid(&self) -> bool {
        self.invalid.load(Relaxed)
    }

    /// Assigns split numbers to a task one at a time, without end, as it becomes ready for them.
    ///
    /// Equal shares would leave cores idle: a heap table has all of its changed rows at the end.
    pub fn assign_splits(
        &self,
        side: Side,
        task: usize,
        tasks: usize,
    ) -> impl Iterator<Item = u32> {
        let next = move || tasks as u32 + self.assigned[side as usize].fetch_add(1, Relaxed);
        let turns = std::iter::once(task as u32).chain(std::iter::repeat_with(next));
        turns.take_while(|_| !self.is_invalid())
    }

    pub fn add(&self, split: u32, Fingerprints { mut marks, keys, mut rows }: Fingerprints) {
        let numbers = rows.len().next_multiple_of(1 << self.chunk_bits);
        let first_number = self.next_number.fetch_add(numbers, Relaxed);
        if first_number + rows.len() > self.most_numbers {
            return self.invalidate();
        }
        for ((home, tag), number) in self.homes_and_tags(&keys).zip(first_number as u64..) {
            let mut slot = home;
            while let Err(taken) =
                self.slots[slot].compare_exchange(0, tag | number, Relaxed, Relaxed)
            {
                if self.number_in(taken, tag).is_some() {
                    return self.invalidate();
                }
                slot = self.after(slot);
            }
        }
        if marks.last().is_some_and(|&last| last as usize + 1 == marks.len()) {
            marks.clear();
        }
        marks.shrink_to_fit();
        rows.shrink_to_fit();
        self.splits[split as usize].get_or_init(|| SplitHashes {
            first_number,
            hashes: rows,
            marks,
        });
    }

    /// The splits that were added, with their numbers.
    pub fn splits(&self) -> impl Iterator<Item = (u32, &SplitHashes)> {
        (0..).zip(&self.splits).filter_map(|(number, split)| Some((number, split.get()?)))
    }

    pub fn split(&self, number: u32) -> Option<&SplitHashes> {
        self.splits.get(number as usize)?.get()
    }

    /// Call it once all splits are added. Returns `None` if the table is invalid.
    pub fn finder(&self) -> Option<Finder<'_>> {
        if self.is_invalid() {
            return None;
        }
        let mut chunks = vec![Chunk::default(); self.next_number.load(Relaxed) >> self.chunk_bits];
        for (number, split) in self.splits() {
            let own = &mut chunks[split.first_number >> self.chunk_bits..];
            for (chunk, hashes) in own.iter_mut().zip(split.hashes.chunks(1 << self.chunk_bits)) {
                *chunk = Chunk { hashes, split: number };
            }
        }
        Some(Finder { table: self, chunks })
    }

    /// Gives each key's first slot, from its hash's high bits, and its tag, from the low ones.
    #[inline]
    fn homes_and_tags(&self, keys: &[u64]) -> impl Iterator<Item = (usize, u64)> {
        let home = |key: u64| ((u128::from(key) * self.slots.len() as u128) >> 64) as usize;
        keys.iter().enumerate().map(move |(row, &key)| {
            if let Some(&later) = keys.get(row + AHEAD) {
                prefetch_index(&self.slots, home(later));
                prefetch_index(&self.slots, home(later) + 3);
            }
            (home(key), key << self.number_bits)
        })
    }

    #[inline]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// The row in a slot that is taken, if it has this tag.
    #[inline]
    fn number_in(&self, slot: u64, tag: u64) -> Option<usize> {
        ((slot ^ tag) >> self.number_bits == 0).then_some((slot ^ tag) as usize)
    }
}

#[derive(Clone, Copy, Default)]
struct Chunk<'a> {
    hashes: &'a [u128],
    split: u32,
}

pub(crate) struct Finder<'a> {
    table: &'a FingerprintTable,
    chunks: Vec<Chunk<'a>>,
}

impl Finder<'_> {
    /// An upper bound on the rows' numbers.
    pub fn numbers(&self) -> usize {
        self.chunks.len() << self.table.chunk_bits
    }

    /// For each key's hash, the number of the only old row that may have that key.
    pub fn find(&self, keys: &[u64]) -> Vec<Option<usize>> {
        let find = |(mut slot, tag): (usize, u64)| loop {
            let taken = self.table.slots[slot].load(Relaxed);
            if taken == 0 {
                return None;
            }
            if let Some(number) = self.table.number_in(taken, tag) {
                let (chunk, row) = self.chunk_of(number);
                prefetch_index(chunk.hashes, row);
                return Some(number);
            }
            slot = self.table.after(slot);
        };
        self.table.homes_and_tags(keys).map(find).collect()
    }

    #[inline]
    pub fn hash(&self, number: usize) -> u128 {
        let (chunk, row) = self.chunk_of(number);
        chunk.hashes[row]
    }

    #[inline]
    fn chunk_of(&self, number: usize) -> (&Chunk<'_>, usize) {
        let bits = self.table.chunk_bits;
        (&self.chunks[number >> bits], number & ((1 << bits) - 1))
    }

    pub fn position(&self, number: usize) -> Option<Position> {
        let split = self.chunk_of(number).0.split;
        let rows = self.table.split(split)?;
        Some(Position { split, mark: rows.mark(number - rows.first_number) })
    }
}
