//! What all sifts share: reading a stretch, and judging the pairs of rows that they propose.
//!
//! Every row that is read ends in one of two ways: it is sent to the join, or its key's hash is.
//! That is what lets the last step find a duplicate key wherever it lies.

use lockstep_plan::Result;

use crate::align::Stretch;
use crate::exchange::{Content, Outbox, Tray};
use crate::rows::Rows;
use crate::settle::refuse_duplicates;
use crate::values::{Flat, mark_differences};
use crate::{Block, Report, Side, Task};

pub(super) struct Sifter<'a, 'o> {
    pub task: &'a Task<'a>,
    pub stretch: &'a Stretch,
    pub outbox: &'a mut Outbox<'o>,
    pub key: Vec<usize>,
    pub identity: Vec<usize>,
    pub rows_read: u64,
    /// Reading again: whatever the first reading sent must not be sent twice.
    pub replaying: bool,
    unchanged: u64,
    matched: Tray<8>,
    unjoined: [Tray<8>; 2],
}

pub(super) struct Reader<'a> {
    side: Side,
    blocks: Box<dyn Iterator<Item = Result<Block>> + 'a>,
    started: bool,
}

/// A block of rows, with those that still have to go to the join.
pub(super) struct Held {
    pub rows: Rows,
    identity: Vec<Flat>,
    pub unsettled: Vec<bool>,
}

impl<'a, 'o> Sifter<'a, 'o> {
    pub fn new(task: &'a Task, stretch: &'a Stretch, outbox: &'a mut Outbox<'o>) -> Self {
        let layout = task.snapshots.layout();
        Self {
            task,
            stretch,
            key: layout.block_key(),
            identity: layout.block_identity(),
            rows_read: 0,
            replaying: false,
            unchanged: 0,
            matched: outbox.tray(Content::MatchedKeys, None),
            unjoined: Side::BOTH.map(|side| outbox.tray(Content::Keys(side), None)),
            outbox,
        }
    }

    pub fn reader(&self, side: Side) -> Reader<'a> {
        let blocks = Box::new(self.stretch.blocks(self.task.snapshots, side));
        Reader { side, blocks, started: false }
    }

    /// The next rows that may be sifted. There is at least one.
    pub fn next(&mut self, reader: &mut Reader) -> Result<Option<Rows>> {
        for block in &mut reader.blocks {
            let mut rows = self.hashed(block?)?;
            if !std::mem::replace(&mut reader.started, true) {
                // A wrong key repeats at once. Say so before reading everything.
                refuse_duplicates(self.task, reader.side, &rows)?;
            }
            let doubted = &self.task.job.doubted;
            if !doubted.is_empty() {
                let is_doubted =
                    |row: &u32| doubted.binary_search(&rows.hashes[*row as usize]).is_ok();
                let (skipping, sifted): (Vec<_>, Vec<_>) =
                    (0..rows.len() as u32).partition(is_doubted);
                if !self.replaying {
                    self.outbox.rows(reader.side, rows.take(&skipping)?)?;
                }
                rows = rows.take(&sifted)?;
            }
            if rows.len() > 0 {
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }

    pub fn hashed(&mut self, block: Block) -> Result<Rows> {
        self.count(block.marks.len())?;
        Rows::new(block, &self.key, self.task.job.hash_mask)
    }

    pub fn count(&mut self, rows: usize) -> Result<()> {
        self.rows_read += rows as u64;
        (self.task.advance)(rows as u64)
    }

    pub fn next_held(&mut self, reader: &mut Reader) -> Result<Option<Held>> {
        let Some(rows) = self.next(reader)? else { return Ok(None) };
        let (identity, unsettled) = (rows.flat(&self.identity)?, vec![true; rows.len()]);
        Ok(Some(Held { rows, identity, unsettled }))
    }

    /// Settles the pairs whose rows are equal. The two blocks are of different sides.
    pub fn drop_equal(&mut self, a: &mut Held, b: &mut Held, pairs: &[(u32, u32)]) -> Result<()> {
        let mut differs = vec![false; pairs.len()];
        for (x, y) in a.identity.iter().zip(&b.identity) {
            mark_differences(x, y, pairs, &mut differs)?;
        }
        for (&(i, j), _) in pairs.iter().zip(differs).filter(|(_, differs)| !differs) {
            a.unsettled[i as usize] = false;
            b.unsettled[j as usize] = false;
            if !self.replaying {
                let hash = a.rows.hashes[i as usize];
                self.matched.put_by_hash(hash, hash.to_le_bytes(), self.outbox)?;
                self.unchanged += 1;
            }
        }
        Ok(())
    }

    /// Sends a block's unsettled rows to the join.
    pub fn release(&mut self, side: Side, held: &Held) -> Result<()> {
        let left: Vec<_> =
            (0..).zip(&held.unsettled).filter(|(_, left)| **left).map(|(row, _)| row).collect();
        if left.is_empty() || self.replaying {
            return Ok(());
        }
        let all = left.len() == held.rows.len();
        self.outbox.rows(side, if all { held.rows.clone() } else { held.rows.take(&left)? })
    }

    /// Accounts for rows that are reported without a join.
    pub fn note_unjoined(&mut self, side: Side, rows: &Rows) -> Result<()> {
        let tray = &mut self.unjoined[side as usize];
        rows.hashes
            .iter()
            .try_for_each(|&hash| tray.put_by_hash(hash, hash.to_le_bytes(), self.outbox))
    }

    pub fn finish(self, report: &mut Report) -> Result<()> {
        report.rows_read += self.rows_read;
        report.tally.counts.unchanged += self.unchanged;
        self.unjoined
            .into_iter()
            .chain([self.matched])
            .try_for_each(|tray| tray.finish(self.outbox))
    }
}
