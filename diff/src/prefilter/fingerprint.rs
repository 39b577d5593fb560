//! The distributed fingerprint algorithm: joins hashes of rows, then fetches the rows that differ.
//!
//! Two rows count as equal if their 128-bit hashes are. Key hashes are never trusted: rows that
//! share one with another row of their side are fetched, and the join tells their keys apart.

use lockstep_plan::{Error, Result};

use super::Scanner;
use crate::exchange::{BlockKind, EntryBuffer, Inbox, ShuffleOutbox};
use crate::join::HashIndex;
use crate::rows::HashedRows;
use crate::{DiffTask, Fingerprints, Need, Position, Side, TaskReport};

/// An entry keeps this many low bytes of the key's hash, whose high bits picked the partition. With
/// four, collisions would make most splits of a large snapshot be read again.
const KEY: usize = 5;
/// Where the row's hash starts.
const ROW: usize = KEY + 8;
const ENTRY: usize = ROW + 16;

/// The key's hash, the row's position, and the row's hash.
type PackedFingerprint = [u8; ENTRY];

#[inline]
fn entry(key: u64, at: u64, row: u128) -> PackedFingerprint {
    let mut entry = [0; ENTRY];
    entry[..KEY].copy_from_slice(&key.to_le_bytes()[..KEY]);
    entry[KEY..ROW].copy_from_slice(&at.to_le_bytes());
    entry[ROW..].copy_from_slice(&row.to_le_bytes());
    entry
}

#[inline]
fn key_of(entry: &PackedFingerprint) -> u64 {
    u64::from_le_bytes(entry.as_chunks().0[0]) & ((1 << (8 * KEY)) - 1)
}

#[inline]
fn position_of(entry: &PackedFingerprint) -> Position {
    u64::from_le_bytes(entry[KEY..].as_chunks().0[0]).into()
}

pub(super) fn scan(scanner: &mut Scanner) -> Result<()> {
    for side in Side::BOTH {
        let mut buffer = scanner.outbox.entry_buffer(BlockKind::Fingerprints(side), None);
        for split in scanner.range.splits(side) {
            scanner.fingerprints(side, split, |outbox, Fingerprints { marks, keys, rows }| {
                for ((mark, key), row) in marks.into_iter().zip(keys).zip(rows) {
                    let at = Position { split, mark }.into();
                    buffer.put_by_hash(key, entry(key, at, row), outbox)?;
                }
                Ok(())
            })?;
        }
        buffer.finish(scanner.outbox)?;
    }
    Ok(())
}

/// Which new rows share an old row's key hash.
#[derive(Clone, Copy)]
enum Match {
    Nothing,
    /// Only the new row of this number does, and it is equal.
    Equal(u32),
    Other,
}

pub(crate) fn compare(
    task: &DiffTask,
    mut inbox: Inbox,
    outbox: &mut ShuffleOutbox,
    report: &mut TaskReport,
) -> Result<()> {
    let mut buffers: [EntryBuffer<4>; 2] = Side::BOTH.map(|side| {
        outbox.entry_buffer(BlockKind::Wanted(side), Some(task.snapshots.splits(side)))
    });
    let mut want = |side: Side, entry: &PackedFingerprint| {
        let Position { split, mark } = position_of(entry);
        buffers[side as usize].put(split as usize, mark.to_le_bytes(), outbox)
    };
    for route in inbox.routes() {
        (task.advance)(0)?;
        let old = inbox.take_entries::<ENTRY>(route, BlockKind::Fingerprints(Side::Old))?;
        let new = inbox.take_entries::<ENTRY>(route, BlockKind::Fingerprints(Side::New))?;
        let mut index = HashIndex::new(old.len());
        let mut matches = vec![Match::Nothing; old.len()];
        for (row, entry) in old.iter().enumerate() {
            let key = key_of(entry);
            if let Some(first) = index.insert(key, row, |other| key_of(&old[other]) == key) {
                (matches[first], matches[row]) = (Match::Other, Match::Other);
            }
        }
        for (row, entry) in new.iter().enumerate() {
            let key = key_of(entry);
            if let Some(partner) = index.find(key, |other| key_of(&old[other]) == key) {
                match std::mem::replace(&mut matches[partner], Match::Other) {
                    Match::Nothing if old[partner][ROW..] == entry[ROW..] => {
                        matches[partner] = Match::Equal(row as u32);
                        continue;
                    }
                    Match::Equal(earlier) => want(Side::New, &new[earlier as usize])?,
                    _ => {}
                }
            }
            want(Side::New, entry)?;
        }
        for (entry, found) in old.iter().zip(matches) {
            match found {
                Match::Equal(_) => report.stats.counts.unchanged += 1,
                _ => want(Side::Old, entry)?,
            }
        }
    }
    buffers.into_iter().try_for_each(|buffer| buffer.finish(outbox))
}

pub(crate) fn fetch(task: &DiffTask, mut inbox: Inbox, outbox: &mut ShuffleOutbox) -> Result<()> {
    let key = task.snapshots.layout().block_key();
    for split in inbox.routes() {
        for side in Side::BOTH {
            let marks = inbox.take_entries(split, BlockKind::Wanted(side))?;
            let mut marks: Vec<_> = marks.into_iter().map(u32::from_le_bytes).collect();
            if marks.is_empty() {
                continue;
            }
            marks.sort_unstable();
            let mut fetched = 0;
            for block in task.snapshots.read(side, split, Need::Marked(&marks))? {
                (task.advance)(0)?;
                let rows = HashedRows::new(block?, &key, task.job.hash_mask)?;
                fetched += rows.len();
                outbox.rows(side, rows)?;
            }
            if fetched != marks.len() {
                let wanted = marks.len();
                return Err(Error::bug(format!("fetched {fetched} of {wanted} rows")));
            }
        }
    }
    Ok(())
}
