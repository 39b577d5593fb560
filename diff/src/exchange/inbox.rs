//! Keeps a task's parcels until it has them all: in memory up to a budget, then on disk.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use arrow::buffer::Buffer;
use itertools::Itertools;
use lockstep_plan::Result;

use super::spill::{Extent, SpillFile};
use super::{Content, Parcel};

/// The parcels of one route and content. Those on disk came first.
#[derive(Default)]
struct Pile {
    on_disk: Vec<Extent>,
    in_memory: Vec<Buffer>,
    bytes: usize,
    bytes_in_memory: usize,
}

pub(crate) struct Inbox<'a> {
    capacity: usize,
    bytes_in_memory: usize,
    piles: BTreeMap<(u32, Content), Pile>,
    file: SpillFile<'a>,
}

impl<'a> Inbox<'a> {
    pub fn new(folder: &'a Path, capacity: usize) -> Self {
        Self { capacity, bytes_in_memory: 0, piles: BTreeMap::new(), file: SpillFile::new(folder) }
    }

    pub fn put(&mut self, Parcel { route, content, mut bytes }: Parcel) -> Result<()> {
        // Parcels may share one allocation, which a single small one would keep alive.
        if bytes.capacity() > bytes.len() + bytes.len() / 4 {
            bytes = Buffer::from(bytes.as_slice());
        }
        let pile = self.piles.entry((route, content)).or_default();
        pile.bytes += bytes.len();
        pile.bytes_in_memory += bytes.len();
        self.bytes_in_memory += bytes.len();
        pile.in_memory.push(bytes);
        if self.bytes_in_memory > self.capacity { self.make_room() } else { Ok(()) }
    }

    /// Spills the largest piles, each in one piece. Parcels shrink as partitions multiply, and one
    /// at a time they would be slow to read back.
    fn make_room(&mut self) -> Result<()> {
        let piles = self.piles.values_mut().filter(|pile| pile.bytes_in_memory > 0);
        for pile in piles.sorted_by_key(|pile| Reverse(pile.bytes_in_memory)) {
            if self.bytes_in_memory <= self.capacity / 8 * 7 {
                break;
            }
            self.file.append(&std::mem::take(&mut pile.in_memory), &mut pile.on_disk)?;
            self.bytes_in_memory -= std::mem::take(&mut pile.bytes_in_memory);
        }
        self.file.flush()
    }

    pub fn spilled(&self) -> u64 {
        self.file.len()
    }

    pub fn routes(&self) -> Vec<u32> {
        self.piles.keys().map(|(route, _)| *route).dedup().collect()
    }

    pub fn bytes(&self, route: u32, content: Content) -> usize {
        self.piles.get(&(route, content)).map_or(0, |pile| pile.bytes)
    }

    /// Hands out these parcels one at a time, and forgets them.
    pub fn take(&mut self, route: u32, content: Content) -> impl Iterator<Item = Result<Buffer>> {
        let pile = self.piles.remove(&(route, content)).unwrap_or_default();
        self.bytes_in_memory -= pile.bytes_in_memory;
        let spilled = pile.on_disk.into_iter().map(|extent| self.file.read(extent));
        spilled.flatten_ok().chain(pile.in_memory.into_iter().map(Ok))
    }

    /// All that a [`Tray`](super::Tray) sent for this route.
    pub fn take_entries<const N: usize>(
        &mut self,
        route: u32,
        content: Content,
    ) -> Result<Vec<[u8; N]>> {
        let mut entries = Vec::with_capacity(self.bytes(route, content) / N);
        for bytes in self.take(route, content) {
            entries.extend_from_slice(bytes?.as_chunks().0);
        }
        Ok(entries)
    }
}
