//! Finds rows by a hash that is already known.

/// An open-addressing table that is at most a quarter full, so most look-ups touch one slot.
///
/// A general hash table takes about twice as long here, where every row of a snapshot passes.
pub(crate) struct HashIndex {
    /// Each slot holds a row's number plus one, or zero if it is free.
    slots: Vec<u32>,
}

impl HashIndex {
    pub fn new(rows: usize) -> Self {
        Self { slots: vec![0; (rows * 4).next_power_of_two()] }
    }

    /// The first row on `hash`'s path that `is_same`, or else the free slot where the path ends.
    #[inline]
    fn probe(&self, hash: u64, is_same: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut slot = hash as usize & mask;
        while let Some(row) = (self.slots[slot] as usize).checked_sub(1) {
            if is_same(row) {
                return Ok(row);
            }
            slot = (slot + 1) & mask;
        }
        Err(slot)
    }

    #[inline]
    pub fn find(&self, hash: u64, is_same: impl Fn(usize) -> bool) -> Option<usize> {
        self.probe(hash, is_same).ok()
    }

    /// Adds `row`, or returns the earlier row for which `is_same` holds.
    #[inline]
    pub fn insert(
        &mut self,
        hash: u64,
        row: usize,
        is_same: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        self.probe(hash, is_same).map_err(|slot| self.slots[slot] = row as u32 + 1).ok()
    }
}
