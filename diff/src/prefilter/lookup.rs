//! The fingerprint algorithm in one process: new rows look up their key in a [`FingerprintTable`].
//!
//! The new snapshot is then read once, and no fingerprint is partitioned. A new row *claims* the
//! old row that it finds. If their hashes differ, it is sent to the task that reads that row's
//! split.

use arrow::buffer::Buffer;
use arrow::util::bit_util::{get_bit, set_bit};
use lockstep_plan::{Error, Result};

use super::Scanner;
use crate::exchange::{BlockKind, ShuffleBlock};
use crate::fingerprint_table::FingerprintTable;
use crate::{DiffTask, Fingerprints, Need, Side};

fn own_splits(
    task: &DiffTask,
    index: usize,
    table: &FingerprintTable,
    side: Side,
) -> impl Iterator<Item = u32> {
    let splits = task.snapshots.splits(side);
    table.assign_splits(side, index, task.job.ranges.len()).take_while(move |&it| it < splits)
}

pub(super) fn add_old(scanner: &mut Scanner, index: usize, table: &FingerprintTable) -> Result<()> {
    let mut longest = 0;
    for split in own_splits(scanner.task, index, table, Side::Old) {
        let mut all = Fingerprints::default();
        all.rows.reserve(longest);
        scanner.fingerprints(Side::Old, split, |_, some| {
            all.marks.extend(some.marks);
            all.keys.extend(some.keys);
            all.rows.extend(some.rows);
            Ok(())
        })?;
        longest = longest.max(all.rows.len());
        table.add(split, all);
    }
    Ok(())
}

pub(super) fn look_up_new(
    scanner: &mut Scanner,
    index: usize,
    table: &FingerprintTable,
) -> Result<()> {
    let Some(finder) = table.finder() else { return Ok(()) };
    let mut claims = vec![0_u8; finder.numbers() / 8];
    for split in own_splits(scanner.task, index, table, Side::New) {
        for block in scanner.task.snapshots.read(Side::New, split, Need::Rows)? {
            let rows = scanner.hashed(Side::New, block?)?;
            // The old hashes are prefetched while the new rows are hashed.
            let found = finder.find(&rows.hashes);
            let hashes = scanner.row_hashes(&rows)?;
            let (mut inserted, mut changed, mut old_at) = (Vec::new(), Vec::new(), Vec::new());
            for ((row, number), hash) in (0..).zip(found).zip(hashes) {
                let Some(number) = number else {
                    inserted.push(row);
                    continue;
                };
                if get_bit(&claims, number) {
                    table.invalidate();
                }
                set_bit(&mut claims, number);
                if finder.hash(number) != hash {
                    let at = finder.position(number);
                    old_at.push(u64::from(at.ok_or_else(|| Error::bug("a row has no split"))?));
                    changed.push(row);
                }
            }
            let unchanged = rows.len() - inserted.len() - changed.len();
            scanner.output.report.stats.counts.unchanged += unchanged as u64;
            scanner.outbox.rows(Side::New, rows.take(&inserted)?)?;
            scanner.outbox.new_versions(rows.take(&changed)?, old_at)?;
        }
    }
    for (route, split) in table.splits() {
        let bytes = Buffer::from(&claims[split.first_number / 8..][..split.len().div_ceil(8)]);
        scanner.outbox.post(ShuffleBlock { route, kind: BlockKind::Claims, bytes })?;
    }
    Ok(())
}
