//! The compressed join: partition and join hashes of rows, then fetch only the rows that differ.
//!
//! Two rows count as equal if their 128-bit hashes are. Key hashes are never trusted: rows that
//! share one with another row of their side are fetched, and the join tells their keys apart.

use lockstep_plan::Result;

use super::Sifter;
use crate::exchange::{Content, Inbox, Outbox, Tray};
use crate::rows::Rows;
use crate::settle::HashIndex;
use crate::{Fingerprints, Need, Position, Report, Side, Task};

/// The low bytes of the key's hash; its high bits have picked the partition. With four, most splits
/// of a large snapshot would be read again for a collision.
const KEY: usize = 5;
/// Where the row's hash starts.
const ROW: usize = KEY + 8;
const ENTRY: usize = ROW + 16;

/// The key's hash, the row's position, and the row's hash.
type Entry = [u8; ENTRY];

#[inline]
fn entry(key: u64, at: u64, row: u128) -> Entry {
    let mut entry = [0; ENTRY];
    entry[..KEY].copy_from_slice(&key.to_le_bytes()[..KEY]);
    entry[KEY..ROW].copy_from_slice(&at.to_le_bytes());
    entry[ROW..].copy_from_slice(&row.to_le_bytes());
    entry
}

#[inline]
fn key_of(entry: &Entry) -> u64 {
    u64::from_le_bytes(entry.as_chunks().0[0]) & ((1 << (8 * KEY)) - 1)
}

#[inline]
fn position_of(entry: &Entry) -> Position {
    u64::from_le_bytes(entry[KEY..].as_chunks().0[0]).into()
}

pub(super) fn scan(sifter: &mut Sifter) -> Result<()> {
    for side in Side::BOTH {
        let mut tray: Tray<ENTRY> = sifter.outbox.tray(Content::Fingerprints(side), None);
        for split in sifter.stretch.splits(side) {
            sifter.fingerprints(side, split, |outbox, Fingerprints { marks, keys, rows }| {
                for ((mark, key), row) in marks.into_iter().zip(keys).zip(rows) {
                    tray.put_by_hash(
                        key,
                        entry(key, Position { split, mark }.into(), row),
                        outbox,
                    )?;
                }
                Ok(())
            })?;
        }
        tray.finish(sifter.outbox)?;
    }
    Ok(())
}

/// What an old row has met.
#[derive(Clone, Copy)]
enum Met {
    Nothing,
    /// The new row of this number, and no other of its key's hash.
    Equal(u32),
    Other,
}

pub(crate) fn compare(
    task: &Task,
    mut inbox: Inbox,
    outbox: &mut Outbox,
    report: &mut Report,
) -> Result<()> {
    let mut trays: [Tray<4>; 2] = Side::BOTH
        .map(|side| outbox.tray(Content::Wanted(side), Some(task.snapshots.splits(side))));
    let mut want = |side: Side, entry: &Entry| {
        let Position { split, mark } = position_of(entry);
        trays[side as usize].put(split as usize, mark.to_le_bytes(), outbox)
    };
    for route in inbox.routes() {
        (task.advance)(0)?;
        let old: Vec<Entry> = inbox.take_entries(route, Content::Fingerprints(Side::Old))?;
        let new: Vec<Entry> = inbox.take_entries(route, Content::Fingerprints(Side::New))?;
        let mut index = HashIndex::new(old.len());
        let mut met = vec![Met::Nothing; old.len()];
        for (row, entry) in old.iter().enumerate() {
            let key = key_of(entry);
            if let Some(first) = index.insert(key, row, |other| key_of(&old[other]) == key) {
                (met[first], met[row]) = (Met::Other, Met::Other);
            }
        }
        for (row, entry) in new.iter().enumerate() {
            let key = key_of(entry);
            if let Some(twin) = index.find(key, |other| key_of(&old[other]) == key) {
                match std::mem::replace(&mut met[twin], Met::Other) {
                    Met::Nothing if old[twin][ROW..] == entry[ROW..] => {
                        met[twin] = Met::Equal(row as u32);
                        continue;
                    }
                    Met::Equal(earlier) => want(Side::New, &new[earlier as usize])?,
                    _ => {}
                }
            }
            want(Side::New, entry)?;
        }
        for (entry, met) in old.iter().zip(met) {
            match met {
                Met::Equal(_) => report.tally.counts.unchanged += 1,
                _ => want(Side::Old, entry)?,
            }
        }
    }
    trays.into_iter().try_for_each(|tray| tray.finish(outbox))
}

pub(crate) fn fetch(task: &Task, mut inbox: Inbox, outbox: &mut Outbox) -> Result<()> {
    let key = task.snapshots.layout().block_key();
    for split in inbox.routes() {
        for side in Side::BOTH {
            let marks = inbox.take_entries(split, Content::Wanted(side))?;
            let mut marks: Vec<_> = marks.into_iter().map(u32::from_le_bytes).collect();
            if marks.is_empty() {
                continue;
            }
            marks.sort_unstable();
            let mut fetched = 0;
            for block in task.snapshots.read(side, split, Need::Marked(&marks))? {
                (task.advance)(0)?;
                let rows = Rows::new(block?, &key, task.job.hash_mask)?;
                fetched += rows.len();
                outbox.rows(side, rows)?;
            }
            if fetched != marks.len() {
                let wanted = marks.len();
                return Err(lockstep_plan::Error::bug(format!(
                    "fetched {fetched} of {wanted} rows"
                )));
            }
        }
    }
    Ok(())
}
