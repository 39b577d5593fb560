//! Settles a split of the old snapshot after a look-up, without a join.
//!
//! Its rows that no new row claimed are deleted. Those with a successor are read again, and updated.

use arrow::util::bit_util::get_bit;
use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::Output;
use crate::exchange::{Content, Inbox};
use crate::rows::Rows;
use crate::sift::OldRows;
use crate::{Need, Position, Side, Task};

/// An old row to read: its mark, and unless it is deleted, its successor's parcel and row there.
type Fate = (u32, Option<(u32, u32)>);

pub(super) fn settle(
    task: &Task,
    table: &OldRows,
    inbox: &mut Inbox,
    split: u32,
    output: &mut Output,
) -> Result<()> {
    let mut fates = deleted(table, inbox, split)?;
    let mut parcels = inbox.take(split, Content::Successors).peekable();
    // Successors that do not fit in memory together take several readings of the split.
    while !table.is_spoiled() && (parcels.peek().is_some() || !fates.is_empty()) {
        let (mut successors, mut bytes) = (Vec::new(), 0);
        while let Some(parcel) = parcels.next_if(|_| bytes <= 2 * task.job.join_bytes()) {
            let parcel = parcel?;
            bytes += parcel.len();
            let (rows, number) = (Rows::decode(&parcel)?, successors.len() as u32);
            let marks = rows.hashes.iter().map(|&at| Position::from(at).mark);
            fates.extend(marks.zip(0..).map(|(mark, row)| (mark, Some((number, row)))));
            successors.push(rows);
        }
        fates.sort_unstable_by_key(|(mark, _)| *mark);
        if !report(task, split, &std::mem::take(&mut fates), &successors, output)? {
            table.spoil();
        }
    }
    Ok(())
}

fn deleted(table: &OldRows, inbox: &mut Inbox, split: u32) -> Result<Vec<Fate>> {
    let Some(rows) = table.split(split) else { return Ok(Vec::new()) };
    let (mut claimed, mut twice) = (vec![0_u8; rows.len().div_ceil(8)], 0);
    for claims in inbox.take(split, Content::Claims) {
        for (all, some) in claimed.iter_mut().zip(claims?.iter()) {
            twice |= *all & some;
            *all |= some;
        }
    }
    if twice != 0 {
        table.spoil();
    }
    let unclaimed = (0..rows.len()).filter(|&row| !get_bit(&claimed, row));
    Ok(unclaimed.map(|row| (rows.mark(row), None)).collect())
}

/// Returns whether every successor has its old row's key, and not only that key's hash.
fn report(
    task: &Task,
    split: u32,
    mut fates: &[Fate],
    successors: &[Rows],
    output: &mut Output,
) -> Result<bool> {
    let key = task.snapshots.layout().block_key();
    let marks = fates.iter().map(|(mark, _)| *mark).collect_vec();
    for block in task.snapshots.read(Side::Old, split, Need::Marked(&marks))? {
        (task.advance)(0)?;
        let old = Rows::new(block?, &key, task.job.hash_mask)?;
        let (mut gone, mut kept, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (_, successor)) in (0..).zip(fates.split_off(..old.len()).ok_or_else(miscount)?) {
            match successor {
                None => gone.push(row),
                Some((parcel, place)) => {
                    kept.push(row);
                    picks.push((*parcel as usize, *place as usize));
                }
            }
        }
        output.unmatched(Side::Old, old.take(&gone)?.compact()?)?;
        if !kept.is_empty() {
            let (old, new) = (old.take(&kept)?.compact()?, Rows::gather(successors, &picks)?);
            let pairs = (0..old.len() as u32).map(|row| (row, row)).collect_vec();
            if old.differs(&new, &key, &pairs)?.contains(&true) {
                return Ok(false);
            }
            output.updated(&old, &new)?;
        }
    }
    if fates.is_empty() { Ok(true) } else { Err(miscount()) }
}

fn miscount() -> Error {
    Error::bug("other rows were fetched than were asked for")
}
