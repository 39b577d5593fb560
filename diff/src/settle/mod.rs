//! The last step: for each partition, find duplicate keys, join the rows, and report the changes.

mod claims;
mod duplicates;
mod index;
mod join;
mod output;

use lockstep_plan::Result;

pub(crate) use duplicates::refuse_duplicates;
use duplicates::{SiftedKeys, distinct};
pub(crate) use index::HashIndex;
pub use join::{Joined, OuterJoin, SortMergeJoin};
pub(crate) use output::Output;

use crate::exchange::{Content, Inbox, Outbox};
use crate::rows::Rows;
use crate::{Parcel, Side, Task};

/// A partition that is still too large after this many splits holds a few keys many times.
const MAX_DEPTH: u32 = 3;
const MAX_PARTS: usize = 64;

pub(crate) struct Settler<'s, 'a> {
    task: &'a Task<'a>,
    output: &'s mut Output<'a>,
}

impl<'s, 'a> Settler<'s, 'a> {
    pub fn new(task: &'a Task, output: &'s mut Output<'a>) -> Self {
        Self { task, output }
    }

    pub fn settle_all(&mut self, mut inbox: Inbox) -> Result<()> {
        for route in inbox.routes() {
            if let Some(table) = &self.task.job.old_rows {
                claims::settle(self.task, table, &mut inbox, route, self.output)?;
            }
            if route >= self.task.job.partitions {
                continue;
            }
            let sifted = SiftedKeys::new(&mut inbox, route, &mut self.output.report)?;
            self.settle(&mut inbox, route, &sifted, 0)?;
            self.output.report.partitions += 1;
        }
        Ok(())
    }

    fn settle(
        &mut self,
        inbox: &mut Inbox,
        route: u32,
        sifted: &SiftedKeys,
        depth: u32,
    ) -> Result<()> {
        (self.task.advance)(0)?;
        let bytes: usize =
            Side::BOTH.iter().map(|&side| inbox.bytes(route, Content::Rows(side))).sum();
        let parts = bytes.div_ceil(self.task.job.join_bytes().max(1));
        if parts > 1 && depth < MAX_DEPTH {
            let mut smaller = self.split(inbox, route, (2 * parts).min(MAX_PARTS), depth + 1)?;
            let mut routes = smaller.routes().into_iter();
            return routes
                .try_for_each(|route| self.settle(&mut smaller, route, sifted, depth + 1));
        }
        let old = self.load(inbox, route, Side::Old, sifted)?;
        let new = self.load(inbox, route, Side::New, sifted)?;
        match (old, new) {
            (None, None) => Ok(()),
            (Some(old), None) => self.output.unmatched(Side::Old, old),
            (None, Some(new)) => self.output.unmatched(Side::New, new),
            (Some(old), Some(new)) => {
                let key = self.task.snapshots.layout().block_key();
                let [old_keys, new_keys] = join::keys(&old.flat(&key)?, &new.flat(&key)?)?;
                let joined = self.task.join.join(old_keys, new_keys)?;
                self.output.unmatched(Side::Old, old.take(&joined.old_only)?)?;
                self.output.matched(&old, &new, &joined.both)?;
                self.output.unmatched(Side::New, new.take(&joined.new_only)?)
            }
        }
    }

    /// Partitions one partition's rows again, on disk.
    fn split(
        &mut self,
        inbox: &mut Inbox,
        route: u32,
        parts: usize,
        depth: u32,
    ) -> Result<Inbox<'a>> {
        let mut smaller = Inbox::new(self.task.spill, 0);
        let mut keep = |parcels: Vec<Parcel>| parcels.into_iter().try_for_each(|p| smaller.put(p));
        let mut outbox =
            Outbox::new(parts as u32, self.task.job.outbox_bytes(), &mut keep).at_depth(depth);
        for side in Side::BOTH {
            for bytes in inbox.take(route, Content::Rows(side)) {
                outbox.rows(side, Rows::decode(&bytes?)?)?;
            }
        }
        outbox.finish()?;
        self.output.report.bytes_spilled += smaller.spilled();
        Ok(smaller)
    }

    /// One side of a partition, with each key once.
    fn load(
        &mut self,
        inbox: &mut Inbox,
        route: u32,
        side: Side,
        sifted: &SiftedKeys,
    ) -> Result<Option<Rows>> {
        let mut parts = Vec::new();
        let (mut bytes, mut limit) = (0, self.task.job.join_bytes());
        let mut parcels = inbox.take(route, Content::Rows(side)).peekable();
        while let Some(parcel) = parcels.next() {
            let parcel = parcel?;
            let rows = Rows::decode(&parcel)?;
            sifted.doubt_repeats(side, &rows.hashes, &mut self.output.report);
            bytes += parcel.len();
            parts.push(rows);
            // Folding as they come keeps a key that repeats without end within memory.
            if bytes > limit || parcels.peek().is_none() {
                let all = Rows::concat(&std::mem::take(&mut parts))?;
                let before = all.len();
                let rows = distinct(self.task, side, all)?;
                self.output.report.tally.folded += (before - rows.len()) as u64;
                bytes = rows.bytes();
                limit = limit.max(2 * bytes);
                parts.push(rows);
            }
        }
        Ok(parts.pop())
    }
}
