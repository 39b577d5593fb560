//! Work stealing: a task that has scanned its range takes half of what another has left.
//!
//! Equal ranges take unequal times: cores differ in speed, and rows in how they changed.

use lockstep_plan::Result;

use crate::align::counterpart;
use crate::scan_range::{RemainingRange, RowOffset, ScanRange};
use crate::{Side, Snapshots};

/// Dividing a range costs a probe and decodes one split twice, so a shorter range is left whole.
const FEWEST_SPLITS: u32 = 3;

impl RemainingRange {
    /// Takes over the later half of the longest of `all`, unless that is too short.
    pub fn take_from(&self, all: &[Self], snapshots: &dyn Snapshots) -> Result<Option<ScanRange>> {
        loop {
            let left = all.iter().map(|other| (other, *other.0.lock()));
            let longest = left.max_by_key(|(_, left)| left.splits(Side::Old).len());
            let Some((other, left)) = longest else { return Ok(None) };
            let [old, new] = Side::BOTH.map(|side| left.splits(side));
            if old.end - old.start < FEWEST_SPLITS {
                return Ok(None);
            }
            let [old, guess] = [old, new].map(|splits| (splits.start + splits.end).div_ceil(2));
            if let Some(taken) = other.cut(old, counterpart(snapshots, old, guess)?) {
                *self.0.lock() = taken;
                return Ok(Some(taken));
            }
        }
    }

    /// Gives up everything from these offsets on. Returns `None` if the old split is already begun.
    fn cut(&self, old_split: u32, new: RowOffset) -> Option<ScanRange> {
        let [(old_from, old_to), (new_from, new_to)] = &mut self.0.lock().0;
        let (old, new) = (RowOffset { split: old_split, row: 0 }, new.clamp(*new_from, *new_to));
        (*old_from..*old_to).contains(&old).then(|| {
            ScanRange([
                (old, std::mem::replace(old_to, old)),
                (new, std::mem::replace(new_to, new)),
            ])
        })
    }
}
