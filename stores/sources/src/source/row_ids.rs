//! Gives each row of a keyless snapshot a key: a hash of its values, and how many equal rows precede it.
//!
//! Two snapshots that hold a row three and five times share three of its keys. So a diff by this key
//! counts equal rows, and finds only inserts and deletes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use itertools::Itertools;
use lockstep_diff::values::content_hashes;
use lockstep_plan::Result;
use lockstep_storage::parallel::in_parallel;
use lockstep_storage::{Location, PinnedFile};
use serde::{Deserialize, Serialize};

use super::{Pair, Side};

/// The memory that counting takes for each distinct row, at the moment when its map grows.
const BYTES_PER_ROW: u64 = 96;

/// A scratch file for each split. There are none until the rows have been numbered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RowIds(Vec<PinnedFile>);

#[derive(Clone, Copy)]
struct RowId {
    mark: u32,
    earlier: u32,
    hash: u128,
}

impl RowId {
    const BYTES: usize = 24;

    fn encode(self) -> impl Iterator<Item = u8> {
        let counts = u64::from(self.mark) << 32 | u64::from(self.earlier);
        counts.to_le_bytes().into_iter().chain(self.hash.to_le_bytes())
    }

    fn decode(bytes: &[u8; Self::BYTES]) -> Self {
        let [counts, low, high] = [0, 1, 2].map(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
        let hash = u128::from(low) | u128::from(high) << 64;
        Self { mark: (counts >> 32) as u32, earlier: counts as u32, hash }
    }
}

/// The ids of one split's rows, in order of mark.
#[derive(Default)]
pub(super) struct SplitIds(Vec<RowId>);

impl SplitIds {
    fn read(file: &PinnedFile) -> Result<Self> {
        let bytes = file.open()?.read(0..file.size)?;
        Ok(Self(bytes.as_chunks().0.iter().map(RowId::decode).collect()))
    }

    fn write(&self, to: &Location) -> Result<PinnedFile> {
        to.write(&self.0.iter().flat_map(|id| id.encode()).collect_vec())
    }

    pub fn column(&self, marks: &[u32]) -> ArrayRef {
        let id = |mark: &u32| {
            let id = self.0[self.0.binary_search_by_key(mark, |id| id.mark).ok()?];
            Some(format!("{:032x}-{}", id.hash, id.earlier))
        };
        Arc::new(marks.iter().map(id).collect::<StringArray>())
    }
}

impl RowIds {
    pub fn of_split(&self, split: u32) -> Result<SplitIds> {
        self.0.get(split as usize).map_or_else(|| Ok(SplitIds::default()), SplitIds::read)
    }
}

impl Pair {
    /// Fills the keys of a keyless pair, in about `memory` bytes. Any other pair stays as it is.
    pub fn numbered(self, scratch: &Location, memory: u64) -> Result<Self> {
        if !self.is_keyless() {
            return Ok(self);
        }
        let mut pair = self.fully_profiled()?;
        for side in Side::BOTH {
            if pair.sources[side as usize].row_ids.is_some() {
                let ids = pair.number(side, &scratch.join(side as usize), memory)?;
                pair.sources[side as usize].row_ids = Some(ids);
            }
        }
        Ok(pair)
    }

    fn number(&self, side: Side, scratch: &Location, memory: u64) -> Result<RowIds> {
        let source = &self.sources[side as usize];
        let has = |at: &usize| self.columns[*at].places[side as usize].is_some();
        let columns = self.compared().iter().copied().filter(has).collect_vec();
        let names = columns.iter().map(|&at| self.columns[at].name.as_str()).collect_vec();
        let request = self.request(side, &columns, |_| false);
        let hash_split = |_, &split: &u32| {
            let mut ids = SplitIds::default();
            for batch in source.scan(split, None, request.clone())? {
                let (marks, arrays) = batch?;
                let hashes = content_hashes(&names, &arrays, marks.len());
                let id = |(mark, hash)| RowId { mark, earlier: 0, hash };
                ids.0.extend(marks.into_iter().zip(hashes).map(id));
            }
            ids.write(&scratch.join(split))
        };
        let mut files = in_parallel(&(0..source.splits()).collect_vec(), hash_split)?;
        let rows = files.iter().map(|file| file.size).sum::<u64>() / RowId::BYTES as u64;
        let passes = (rows * BYTES_PER_ROW).div_ceil(memory.max(1 << 20));
        for pass in 0..passes {
            let mut counts = HashMap::<u128, u32>::new();
            for file in &mut files {
                let (mut ids, mut has_repeats) = (SplitIds::read(file)?, false);
                for id in ids.0.iter_mut().filter(|id| id.hash as u64 % passes == pass) {
                    id.earlier = *counts.entry(id.hash).and_modify(|it| *it += 1).or_default();
                    has_repeats |= id.earlier > 0;
                }
                if has_repeats {
                    *file = ids.write(&file.location)?;
                }
            }
        }
        Ok(RowIds(files))
    }
}
