//! Holds a task's shuffle blocks until all have come: in memory up to a budget, then on disk.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use arrow::buffer::Buffer;
use itertools::Itertools;
use lockstep_plan::Result;

use super::spill::{SpillExtent, SpillFile};
use super::{BlockKind, ShuffleBlock};

/// The blocks of one route and kind. Those on disk arrived before those in memory.
#[derive(Default)]
struct BlockList {
    on_disk: Vec<SpillExtent>,
    in_memory: Vec<Buffer>,
    bytes: usize,
    bytes_in_memory: usize,
}

pub(crate) struct Inbox<'a> {
    capacity: usize,
    bytes_in_memory: usize,
    lists: BTreeMap<(u32, BlockKind), BlockList>,
    file: SpillFile<'a>,
}

impl<'a> Inbox<'a> {
    pub fn new(folder: &'a Path, capacity: usize) -> Self {
        Self { capacity, bytes_in_memory: 0, lists: BTreeMap::new(), file: SpillFile::new(folder) }
    }

    pub fn put(&mut self, ShuffleBlock { route, kind, mut bytes }: ShuffleBlock) -> Result<()> {
        // Blocks may share one allocation, which a single small one would keep alive.
        if bytes.capacity() > bytes.len() + bytes.len() / 4 {
            bytes = Buffer::from(bytes.as_slice());
        }
        let list = self.lists.entry((route, kind)).or_default();
        list.bytes += bytes.len();
        list.bytes_in_memory += bytes.len();
        self.bytes_in_memory += bytes.len();
        list.in_memory.push(bytes);
        if self.bytes_in_memory > self.capacity { self.make_room() } else { Ok(()) }
    }

    /// Spills the largest lists, each in one piece. With many partitions the blocks are small, and
    /// they would be slow to read back one at a time.
    fn make_room(&mut self) -> Result<()> {
        let lists = self.lists.values_mut().filter(|list| list.bytes_in_memory > 0);
        for list in lists.sorted_by_key(|list| Reverse(list.bytes_in_memory)) {
            if self.bytes_in_memory <= self.capacity / 8 * 7 {
                break;
            }
            self.file.append(&std::mem::take(&mut list.in_memory), &mut list.on_disk)?;
            self.bytes_in_memory -= std::mem::take(&mut list.bytes_in_memory);
        }
        self.file.flush()
    }

    pub fn spilled(&self) -> u64 {
        self.file.len()
    }

    pub fn routes(&self) -> Vec<u32> {
        self.lists.keys().map(|(route, _)| *route).dedup().collect()
    }

    pub fn bytes(&self, route: u32, kind: BlockKind) -> usize {
        self.lists.get(&(route, kind)).map_or(0, |list| list.bytes)
    }

    /// Removes the blocks of one route and kind, and yields them in order.
    pub fn take(&mut self, route: u32, kind: BlockKind) -> impl Iterator<Item = Result<Buffer>> {
        let list = self.lists.remove(&(route, kind)).unwrap_or_default();
        self.bytes_in_memory -= list.bytes_in_memory;
        let spilled = list.on_disk.into_iter().map(|extent| self.file.read(extent));
        spilled.flatten_ok().chain(list.in_memory.into_iter().map(Ok))
    }

    /// Removes and returns what each [`EntryBuffer`](super::EntryBuffer) sent to this route.
    pub fn take_entries<const N: usize>(
        &mut self,
        route: u32,
        kind: BlockKind,
    ) -> Result<Vec<[u8; N]>> {
        let mut entries = Vec::with_capacity(self.bytes(route, kind) / N);
        for bytes in self.take(route, kind) {
            entries.extend_from_slice(bytes?.as_chunks().0);
        }
        Ok(entries)
    }
}
