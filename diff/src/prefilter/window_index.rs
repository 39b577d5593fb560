//! The hash index of an aging buffer: rows that wait for a partner, oldest first.
//!
//! Rows leave in the order in which they came, so nothing is ever unlinked. Each entry has a
//! number and points at the one before it in its bucket; a chain ends where the numbers get too
//! old. Missing a partner is harmless, and so is proposing a wrong one: pairs are checked.

use prefetch_index::prefetch_index;

/// Only forced collisions and repeated keys make chains longer.
const MAX_CHAIN: usize = 16;
const BUCKETS_PER_ENTRY: usize = 4;
const TAKEN: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub(super) struct BufferedRow {
    pub block: u32,
    pub row: u32,
}

#[derive(Clone, Copy, Default)]
struct IndexEntry {
    hash: u32,
    before: u32,
    place: BufferedRow,
}

pub(super) struct WindowIndex {
    /// The number of each bucket's newest entry. Numbers wrap around.
    buckets: Vec<u32>,
    /// A ring, indexed by number.
    entries: Vec<IndexEntry>,
    oldest: u32,
    len: u32,
}

impl Default for WindowIndex {
    fn default() -> Self {
        Self::with_room(1)
    }
}

impl WindowIndex {
    fn with_room(entries: usize) -> Self {
        let size = entries.next_power_of_two();
        let (buckets, entries) =
            (vec![0; BUCKETS_PER_ENTRY * size], vec![IndexEntry::default(); size]);
        Self { buckets, entries, oldest: 1, len: 0 }
    }

    /// Makes room for `more` calls of [`push`](Self::push).
    pub fn reserve(&mut self, more: usize) {
        let needed = self.len as usize + more;
        // The index also shrinks, since one that is too large falls out of cache.
        if (needed..=8 * needed).contains(&self.entries.len()) {
            return;
        }
        let before = std::mem::replace(self, Self::with_room(needed));
        for age in 0..before.len {
            let entry = before.entries[before.slot(before.oldest.wrapping_add(age))];
            self.push(entry.hash.into(), entry.place);
        }
    }

    #[inline]
    fn slot(&self, number: u32) -> usize {
        number as usize & (self.entries.len() - 1)
    }

    #[inline]
    fn bucket(&self, hash: u32) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }

    #[inline]
    pub fn prefetch_bucket(&self, hash: u64) {
        prefetch_index(&self.buckets, self.bucket(hash as u32));
    }

    #[inline]
    pub fn prefetch_entry(&self, hash: u64) {
        prefetch_index(&self.entries, self.slot(self.buckets[self.bucket(hash as u32)]));
    }

    #[inline]
    pub fn push(&mut self, hash: u64, place: BufferedRow) {
        let (hash, number) = (hash as u32, self.oldest.wrapping_add(self.len));
        let (slot, bucket) = (self.slot(number), self.bucket(hash));
        let before = std::mem::replace(&mut self.buckets[bucket], number);
        self.entries[slot] = IndexEntry { hash, before, place };
        self.len += 1;
    }

    /// Removes and returns a row with this hash.
    #[inline]
    pub fn take(&mut self, hash: u64) -> Option<BufferedRow> {
        let hash = hash as u32;
        let mut number = self.buckets[self.bucket(hash)];
        for _ in 0..MAX_CHAIN {
            if number.wrapping_sub(self.oldest) >= self.len {
                break;
            }
            let slot = self.slot(number);
            let entry = &mut self.entries[slot];
            if entry.hash == hash && entry.place.row != TAKEN {
                return Some(BufferedRow {
                    row: std::mem::replace(&mut entry.place.row, TAKEN),
                    ..entry.place
                });
            }
            number = entry.before;
        }
        None
    }

    pub fn forget_oldest(&mut self, count: usize) {
        self.oldest = self.oldest.wrapping_add(count as u32);
        self.len -= count as u32;
    }
}
