//! Decides which replaced files to delete, at a cost that does not grow with the number of runs.
//!
//! Each entry says which files its loads replaced. A cursor moves over the entries whose retention
//! has ended, and deletes those files. The exception is a file that became current again, through
//! an undo or another program's RESTORE: its table's record holds it back until its own time is up.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Utc};
use lockstep_plan::Result;
use lockstep_warehouse::{Action, Encoded, Entry, RunName, retention};

use crate::manifest::{Cursor, Manifest, TableChange, TableRecord};

/// A backlog, as after a shorter retention was set, is spread over several runs.
const ENTRIES_PER_RUN: u64 = 1000;

impl TableRecord {
    /// Moves on to `after`, from the table as the run found it and as it converted it.
    pub fn replace(&mut self, change: &TableChange, after: Manifest, entry: &Entry) {
        let own_folder = RunName { entry: entry.number, id: entry.run.clone() }.to_string();
        let (known, current) = (self.manifest.paths(), after.paths());
        let found: HashSet<_> = change.before.iter().flat_map(Manifest::paths).collect();
        let mut held: BTreeMap<_, _> = self.held.drain(..).collect();
        for path in found.union(&current) {
            let has_come_back = !known.contains(path) && !path.starts_with(&own_folder);
            if has_come_back || (held.contains_key(*path) && !current.contains(path)) {
                held.insert((*path).to_owned(), entry.time);
            }
        }
        // A file with erased rows goes at once. No entry may name its copy, so that is held.
        let retained = change.copied_paths().filter(|path| !current.contains(path));
        held.extend(retained.map(|path| (path.to_owned(), entry.time)));
        self.expired.extend(change.copies.iter().flat_map(BTreeMap::keys).cloned());
        self.held = held.into_iter().collect();
        // Fingerprints are only a cache. They go at once, since no other program would delete them.
        let earlier =
            change.replaced().chain([&self.manifest]).flat_map(Manifest::fingerprint_paths);
        let (earlier, in_use) = (earlier.collect(), after.fingerprint_paths());
        self.expired.extend(HashSet::difference(&earlier, &in_use).map(|path| (*path).to_owned()));
        self.manifest = after;
    }

    fn release(&mut self, paths: HashSet<&str>) {
        let mut needed = self.manifest.paths();
        needed.extend(self.held.iter().map(|(path, _)| path.as_str()));
        self.expired.extend(paths.difference(&needed).map(|path| (*path).to_owned()));
    }

    fn release_held(&mut self, is_over: impl Fn(DateTime<Utc>) -> bool) {
        let in_use = &self.manifest.paths() | &self.manifest.fingerprint_paths();
        let over = self.held.extract_if(.., |(_, since)| is_over(*since)).map(|(path, _)| path);
        self.expired.extend(over.filter(|path| !in_use.contains(path.as_str())));
    }
}

/// Lists in `records` the files to delete once `entry` exists, and moves its cursor. What `entry`
/// itself replaces always stays, so that the last load can be undone.
pub fn expire(
    entry: &mut Entry,
    records: &mut BTreeMap<String, TableRecord>,
    read: impl Fn(u64) -> Result<Option<Entry>>,
) -> Result<()> {
    let (now, retention) = (entry.time, retention()?);
    let is_over = |time| now - time > retention;
    // Format 1 has no cursor, and every file that it replaced is among the held ones.
    let cursor: Option<Cursor> = entry.detail.decode()?;
    let first = cursor.map_or(entry.number, |cursor| cursor.next_to_clean);
    let mut next = first;
    while next < entry.number.min(first + ENTRIES_PER_RUN) {
        let old = read(next)?;
        if old.as_ref().is_some_and(|old| !is_over(old.time)) {
            break;
        }
        old.map_or(Ok(()), |old| release_replaced(&old, records))?;
        next += 1;
    }
    // An erasure still has to read the vectors that it replaces.
    if next < first + ENTRIES_PER_RUN && entry.action != Action::Erase {
        records.values_mut().for_each(|record| record.release_held(is_over));
    }
    entry.detail = Encoded::new(&Cursor { next_to_clean: next })?;
    Ok(())
}

fn release_replaced(old: &Entry, records: &mut BTreeMap<String, TableRecord>) -> Result<()> {
    for load in &old.loads {
        let (change, left) =
            (TableChange::of(old, &load.table)?, TableRecord::of(old, &load.table)?);
        if let Some(((change, left), record)) = change.zip(left).zip(records.get_mut(&load.table)) {
            let replaced: HashSet<_> = change.replaced().flat_map(Manifest::paths).collect();
            record.release(&replaced - &left.manifest.paths());
        }
    }
    Ok(())
}
