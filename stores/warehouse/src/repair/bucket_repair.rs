//! Repairs the keys of one bucket, and hands the back end the rows that change.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Int64Type, UInt64Type};
use itertools::Itertools;
use lockstep_diff::Position;
use lockstep_diff::values::cell_text;
use lockstep_plan::{Counts, Error, Result};
use lockstep_sources::source::Source;

use super::follow::{Follower, Move, Repointed, add_moves};
use super::gather::{Gathered, HELD, LACKED, key_hashes};
use super::key_rows::{KeyRows, OPEN, Version, instants_in};
use super::matching::{reusable_rows, successors, survivors};
use super::replay::{Nights, Replay, Tonight};
use crate::backend::{CompileCondition, RowRepair};
use crate::history::Role;
use crate::repair_plan::{Repair, RepairKind};
use crate::target::{Target, position};

/// How many changed rows go to the back end at once.
const BATCH_ROWS: usize = 8192;

/// What is the same for every bucket.
pub struct TableRepair<'a> {
    pub target: &'a Target,
    pub repair: &'a Repair,
    pub stored: &'a Source,
    pub nights: Nights,
    pub follower: &'a Follower<'a>,
    pub compile: CompileCondition,
    pub next_surrogate: AtomicU64,
}

#[derive(Default)]
pub struct BucketOutcome {
    /// It has no count of unchanged keys.
    pub counts: Counts,
    pub moves: Vec<Move>,
    /// How many stored rows were pointed at other versions.
    pub repointed: u64,
    /// A key's current row has come, gone or changed.
    pub changes_current: bool,
    /// The snapshot's rows of which the table keeps nothing.
    pub unstored: Option<RecordBatch>,
}

/// Changes that the back end has not been given yet. Stored rows go by their place in the bucket.
#[derive(Default)]
struct Pending {
    removed: Vec<usize>,
    moved: Vec<(usize, Version)>,
    added: Vec<Version>,
}

struct Bucket<'a> {
    table: &'a TableRepair<'a>,
    /// The rows as they were read.
    original: &'a RecordBatch,
    positions: &'a [u64],
    repointed: &'a Repointed,
    rows: &'a KeyRows,
    replay: Replay<'a>,
    /// Each row's `_valid_from`, `_valid_to`, `_deleted_at` and surrogate key.
    own: [Vec<Option<i64>>; 4],
    /// The columns that are none of those.
    values: Vec<usize>,
    pending: Pending,
    unstored: Vec<usize>,
    outcome: BucketOutcome,
}

impl TableRepair<'_> {
    pub fn repair(
        &self,
        gathered: &Gathered,
        bucket: usize,
        mut write: impl FnMut(RowRepair) -> Result<()>,
    ) -> Result<BucketOutcome> {
        let (original, positions) = gathered.read(bucket)?;
        let repointed = self.follower.repoint(&original)?;
        let rows = KeyRows::new(&repointed.rows, self.repair.tolerance)?;
        let history = &self.nights.all.history;
        let roles = [Role::ValidFrom, Role::ValidTo, Role::DeletedAt, Role::SurrogateKey];
        let numbers = |role| match history.column(role) {
            None => Ok(vec![None; original.num_rows()]),
            Some(at) if role == Role::SurrogateKey => {
                Ok(original.column(at).as_primitive::<Int64Type>().iter().collect())
            }
            Some(at) => instants_in(&original, original.schema_ref().field(at).name()),
        };
        let [starts, ends, deletions, surrogates] = roles.map(numbers);
        let is_value = |at: &usize| !roles.contains(&history.role(*at));
        let mut bucket = Bucket {
            table: self,
            original: &original,
            positions: positions.as_primitive::<UInt64Type>().values(),
            repointed: &repointed,
            rows: &rows,
            replay: Replay::new(&self.nights, &rows, &repointed.changed, self.compile),
            own: [starts?, ends?, deletions?, surrogates?],
            values: (0..original.num_columns()).filter(is_value).collect(),
            pending: Pending::default(),
            unstored: Vec::new(),
            outcome: BucketOutcome::default(),
        };
        let hashes = key_hashes(self.target, &repointed.rows)?;
        let order = (0..hashes.len()).sorted_by_key(|&row| (hashes[row], bucket.own[0][row]));
        for key in order.collect_vec().chunk_by(|a, b| hashes[*a] == hashes[*b]) {
            bucket.repair_key(key)?;
            let Pending { removed, moved, added } = &bucket.pending;
            if removed.len() + moved.len() + added.len() >= BATCH_ROWS {
                bucket.flush(&mut write)?;
            }
        }
        bucket.flush(&mut write)?;
        let unstored = Some(take(&original, &bucket.unstored)?);
        Ok(BucketOutcome { unstored, ..bucket.outcome })
    }
}

impl Bucket<'_> {
    /// `rows` are one key's stored rows in the order of time, and its row of the diff if it has one.
    fn repair_key(&mut self, rows: &[usize]) -> Result<()> {
        let stored = rows.iter().filter(|row| self.positions[**row] < LACKED);
        let stored = stored.map(|&row| self.version(row)).collect_vec();
        let nights = self.as_nights(&stored);
        let tonight = self.tonight(rows, &nights);
        let repointed = stored.iter().filter(|it| self.repointed.changed.value(it.row)).count();
        if tonight.is_none() && repointed == 0 {
            return Ok(());
        }
        self.check_order(&stored, repointed > 0)?;
        let mut repaired = match tonight {
            Some(tonight) => self.replay.run(&nights, tonight),
            None => stored.clone(),
        };
        if !self.table.target.layout.versioned {
            repaired.iter_mut().for_each(|it| it.from = i64::MIN);
            let held = rows.iter().filter(|row| self.positions[**row] == HELD);
            self.unstored.extend(held.filter(|_| repaired.is_empty()));
        }
        repaired.iter().try_for_each(|version| self.check_links(version))?;
        self.number(&stored, &mut repaired);
        if self.add_edits(&stored, &repaired) {
            self.count(&stored, &repaired);
            self.outcome.repointed += repointed as u64;
        }
        Ok(())
    }

    fn version(&self, row: usize) -> Version {
        let [from, to, deleted_at, surrogate] = self.own.each_ref().map(|column| column[row]);
        let cells = (0..self.original.num_columns()).map(|at| KeyRows::cell(row, at)).collect();
        let (from, to) = (from.unwrap_or(i64::MIN), to.unwrap_or(OPEN));
        Version { cells, row, from, to, deleted_at, surrogate }
    }

    /// What the nights held. A row without history counts as held from the first until it was deleted.
    fn as_nights(&self, stored: &[Version]) -> Vec<Version> {
        let (false, [row]) = (self.table.target.layout.versioned, stored) else {
            return stored.to_vec();
        };
        let (from, to) =
            (self.table.repair.first.timestamp_micros(), row.deleted_at.unwrap_or(OPEN));
        let live = Version { from, to, deleted_at: None, ..row.clone() };
        [live, Version { from: to, ..row.clone() }]
            .into_iter()
            .filter(|it| it.from < it.to)
            .collect()
    }

    /// `None` if the repair does not change what its night held.
    fn tonight(&self, rows: &[usize], stored: &[Version]) -> Option<Tonight> {
        let TableRepair { target, repair, .. } = self.table;
        let now = target.as_of.timestamp_micros();
        let find = |side| rows.iter().copied().find(|row| self.positions[*row] == side);
        // Otherwise only its `where` tells which rows were the load's.
        let is_of_one_load = target.layout.versioned && !repair.shares_time;
        let is_revisited = |it: &Version| {
            repair.revisits_all
                && (it.from == now || it.to == now)
                && (is_of_one_load || self.replay.is_covered_tonight(it))
        };
        match (find(HELD), find(LACKED)) {
            (Some(row), _) => Some(Tonight::Row(row)),
            (None, Some(_)) => Some(Tonight::NoRow),
            _ if !stored.iter().any(is_revisited) => None,
            _ if repair.kind == RepairKind::Remove => Some(Tonight::NotLoaded),
            _ => stored.iter().find(|it| it.is_live_at(now)).map(|it| Tonight::Row(it.row)),
        }
    }

    fn check_order(&self, stored: &[Version], is_repointed: bool) -> Result<()> {
        let overlap = stored.iter().tuple_windows().find(|(a, b)| a.to > b.from);
        let reversed = stored.iter().find(|it| it.from > it.to);
        let Some(version) = overlap.map(|(_, it)| it).or(reversed) else { return Ok(()) };
        let key = self.describe_key(version);
        Err(match is_repointed {
            true => Error::input(format!(
                "two rows would get the key {key}, since the versions that they point at are merged"
            ))
            .hint("add the column under `at` to the table's key, or drop the table and let the next run make it again"),
            false => Error::input(format!("the stored versions with {key} overlap in time"))
                .hint("correct their `_valid_from` and `_valid_to`, which something else has written"),
        })
    }

    fn check_links(&self, version: &Version) -> Result<()> {
        let is_live = version.to == OPEN && version.deleted_at.is_none();
        for (link, lost) in self.table.follower.links().zip(&self.repointed.lost) {
            let column = position(self.original.schema_ref(), &link.column);
            let row =
                column.map(|at| version.cells[at].row as usize).filter(|row| *row < lost.len());
            if is_live && !link.is_optional && row.is_some_and(|row| lost.value(row)) {
                return Err(Error::input(format!(
                    "the row with {} points at a key of {} that would have no version left",
                    self.describe_key(version),
                    link.table,
                ))
                .hint(format!(
                    "load this table without such rows first, or give the node that sets `{}` the setting `missing: null`",
                    link.column
                )));
            }
        }
        Ok(())
    }

    fn describe_key(&self, version: &Version) -> String {
        let rows = &self.repointed.rows;
        let part = |name: &String| {
            let column = position(rows.schema_ref(), name).map(|at| rows.column(at));
            let value = column.and_then(|column| cell_text(column, version.row));
            format!("{name} = {}", value.as_deref().unwrap_or("NULL"))
        };
        self.table.target.layout.key.iter().map(part).join(", ")
    }

    /// Gives the versions their surrogate keys, and records what has become of the stored ones.
    fn number(&mut self, stored: &[Version], repaired: &mut [Version]) {
        if self.table.target.layout.surrogate_key.is_none() {
            return;
        }
        let kept = survivors(stored, repaired, |a, b| self.replay.is_one_version(a, b));
        for (version, kept) in repaired.iter_mut().zip(kept) {
            let next = || Some(self.table.next_surrogate.fetch_add(1, Ordering::Relaxed) as i64);
            version.surrogate = kept.map_or_else(next, |at| stored[at].surrogate);
        }
        for (at, version) in stored.iter().enumerate() {
            add_moves(&mut self.outcome.moves, version, successors(stored, at, repaired));
        }
    }

    fn has_values_of(&self, stored: &Version, other: &Version) -> bool {
        !self.repointed.changed.value(stored.row)
            && stored.deleted_at == other.deleted_at
            && self.values.iter().all(|&at| self.rows.is_same(stored.cells[at], other.cells[at]))
    }

    /// Tells whether there were any.
    fn add_edits(&mut self, stored: &[Version], repaired: &[Version]) -> bool {
        // A piece that ends earlier may have to point at an earlier version, as `flush` will find.
        let can_become = |old: &Version, new: &Version| {
            self.has_values_of(old, new)
                && (new.to >= old.to || !self.repointed.has_moves.value(old.row))
        };
        // A back end that stores files has to write a whole one again to take a row out of it.
        let file_size = |it: &Version| {
            let (file, _) = self.table.stored.parquet_row(self.positions[it.row].into());
            self.table.stored.parquet_file(file).map_or(0, |file| file.size)
        };
        let reused = reusable_rows(stored, repaired, can_become, file_size);
        let (mut left, mut has_changed) = (stored.iter().map(Some).collect_vec(), false);
        let place = |it: &Version| (it.from, it.to, it.surrogate);
        for (version, reused) in repaired.iter().zip(reused) {
            match reused.and_then(|at| left[at].take()) {
                Some(old) if place(old) == place(version) => continue,
                Some(old) => self.pending.moved.push((old.row, version.clone())),
                None => self.pending.added.push(version.clone()),
            }
            has_changed = true;
        }
        self.pending.removed.extend(left.iter().flatten().map(|it| it.row));
        has_changed || left.iter().any(Option::is_some)
    }

    /// A key counts by what has become of it at the repair's time.
    fn count(&mut self, stored: &[Version], repaired: &[Version]) {
        let now = self.table.target.as_of.timestamp_micros();
        let is_live = |versions: &[Version]| versions.iter().any(|it| it.is_live_at(now));
        let [old, new] = [stored, repaired].map(|all| all.last().filter(|it| it.to == OPEN));
        self.outcome.changes_current |= match (old, new) {
            (Some(old), Some(new)) => !self.has_values_of(old, new),
            (old, new) => old.or(new).is_some(),
        };
        let counts = &mut self.outcome.counts;
        match (is_live(stored), is_live(repaired)) {
            (false, true) => counts.inserted += 1,
            (true, false) => counts.deleted += 1,
            _ => counts.updated += 1,
        }
    }

    fn flush(&mut self, write: &mut impl FnMut(RowRepair) -> Result<()>) -> Result<()> {
        let Pending { removed, moved, added } = std::mem::take(&mut self.pending);
        let at =
            |rows: &[usize]| rows.iter().map(|row| Position::from(self.positions[*row])).collect();
        let build =
            |versions: &[Version]| self.rows.build(&self.table.nights.all.history, versions);
        let (moved, versions): (Vec<_>, Vec<_>) = moved.into_iter().unzip();
        if !removed.is_empty() {
            write(RowRepair::Remove { at: at(&removed), old: take(self.original, &removed)? })?;
        }
        if !moved.is_empty() {
            let (old, new) = (take(self.original, &moved)?, build(&versions)?);
            write(RowRepair::Move { at: at(&moved), old, new })?;
        }
        if !added.is_empty() {
            write(RowRepair::Add { new: self.table.follower.repoint(&build(&added)?)?.rows })?;
        }
        Ok(())
    }
}

fn take(rows: &RecordBatch, chosen: &[usize]) -> Result<RecordBatch> {
    let chosen: UInt32Array = chosen.iter().map(|row| *row as u32).collect();
    take_record_batch(rows, &chosen).map_err(Error::bug)
}
