//! The compressed join: partition and join hashes of rows, then fetch only the rows that differ.
//!
//! Two rows count as equal if their 128-bit hashes are. Key hashes are never trusted: rows that
//! share one with another row of their side are fetched, and the join tells their keys apart.

use lockstep_plan::Result;

use super::Sifter;
use crate::exchange::{Content, Inbox, Outbox, Tray};
use crate::rows::Rows;
use crate::settle::{HashIndex, refuse_duplicates};
use crate::values::{record_hashes, row_hashes};
use crate::{Need, Parcel, Position, Report, Side, Task};

/// The low bytes of the key's hash; its high bits have picked the partition. With four, most splits
/// of a large snapshot would be read again for a collision.
const KEY: usize = 5;
/// Where the row's hash starts.
const ROW: usize = KEY + 8;
const ENTRY: usize = ROW + 16;

/// The key's hash, the row's position, and the row's hash.
type Entry = [u8; ENTRY];

/// The position of a row that has gone to the join already. It matches nothing.
const SENT: u64 = u64::MAX;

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

/// `None` if the row need not be fetched.
#[inline]
fn position_of(entry: &Entry) -> Option<Position> {
    let at = u64::from_le_bytes(entry[KEY..].as_chunks().0[0]);
    (at != SENT).then(|| at.into())
}

pub(super) fn scan(sifter: &mut Sifter) -> Result<()> {
    for side in Side::BOTH {
        let mut tray = sifter.outbox.tray(Content::Fingerprints(side), None);
        let mut first = true;
        let old_rows = sifter.task.job.old_rows.as_deref().filter(|_| side == Side::Old);
        for split in sifter.stretch.splits(side) {
            if let Some(stored) = sifter.task.snapshots.stored_fingerprints(side, split)? {
                sifter.count(stored.marks.len())?;
                old_rows.inspect(|old_rows| old_rows.add(&stored.rows));
                for ((mark, key), row) in stored.marks.into_iter().zip(stored.keys).zip(stored.rows)
                {
                    let (key, at) = (key & sifter.task.job.hash_mask, Position { split, mark });
                    tray.put_by_hash(key, entry(key, at.into(), row), sifter.outbox)?;
                }
            } else {
                for block in sifter.task.snapshots.read(side, split, Need::Rows)? {
                    let rows = sifter.hashed(block?)?;
                    if std::mem::take(&mut first) {
                        refuse_duplicates(sifter.task, side, &rows)?;
                    }
                    scan_block(sifter, side, &rows, &mut tray)?;
                }
            }
            old_rows.inspect(|old_rows| old_rows.end_split());
        }
        tray.finish(sifter.outbox)?;
    }
    Ok(())
}

fn scan_block(sifter: &mut Sifter, side: Side, rows: &Rows, tray: &mut Tray<ENTRY>) -> Result<()> {
    let hashes = match sifter.task.snapshots.layout().raw_records {
        true => record_hashes(&rows.columns[sifter.key.len()]),
        false => row_hashes(&rows.flat(&sifter.identity)?),
    };
    let mut positions = rows.at.to_vec();
    match (&sifter.task.job.old_rows, side) {
        (Some(old_rows), Side::Old) => old_rows.add(&hashes),
        (Some(old_rows), Side::New) => {
            let changed = old_rows.lacks(&hashes);
            // They pass through two more steps, so many are cheaper to read again.
            if changed.len() <= rows.len().div_ceil(8) {
                changed.iter().for_each(|&row| positions[row as usize] = SENT);
                sifter.outbox.rows(side, rows.take(&changed)?)?;
            }
        }
        (None, _) => {}
    }
    for ((&key, at), row) in rows.hashes.iter().zip(positions).zip(hashes) {
        tray.put_by_hash(key, entry(key, at, row), sifter.outbox)?;
    }
    Ok(())
}

/// Hands on the rows that the scan sent to the join.
fn pass_on(inbox: &mut Inbox, outbox: &mut Outbox) -> Result<()> {
    let content = Content::Rows(Side::New);
    for route in inbox.routes() {
        for bytes in inbox.take(route, content) {
            outbox.post(Parcel { route, content, bytes: bytes? })?;
        }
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
    pass_on(&mut inbox, outbox)?;
    let mut want = |side: Side, entry: &Entry| {
        let Some(Position { split, mark }) = position_of(entry) else { return Ok(()) };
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
                    Met::Nothing
                        if old[twin][ROW..] == entry[ROW..] && position_of(entry).is_some() =>
                    {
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
    pass_on(&mut inbox, outbox)?;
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
