//! What the ledger records about a Delta table: enough to read it without replaying its log.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use lockstep_plan::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::columns::Column;
use crate::fingerprints::Fingerprints;
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{Entry, from_value};

const BLANK: &str = "blank";

/// One version of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// Its version in the Delta log. For a change of ours, the one that it expects to get.
    pub version: u64,
    /// The version of Lockstep's transaction id that the log holds once this is published. It
    /// follows the clock, not the entry's number, so that it still grows under a new ledger.
    pub stamp: i64,
    /// Equal in two manifests only if they hold the same rows.
    pub content: String,
    /// Lockstep created the table, so it may widen its types.
    pub made: bool,
    pub columns: Vec<Column>,
    /// In the order in which their rows arrived, which keeps rows near their place in the source.
    pub files: Vec<DataFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Relative to the table's folder.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// How many of the rows are closed versions.
    pub closed: u64,
    /// As the Delta log has them.
    pub stats: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprints: Option<Fingerprints>,
    /// Another program wrote it: `closed` is unknown, and so are its encodings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
}

impl DataFile {
    pub fn pin(&self, table: &Location) -> PinnedFile {
        PinnedFile::immutable(table.join(&self.path), self.size)
    }

    pub fn has_current_rows(&self) -> bool {
        self.closed < self.rows
    }
}

impl Manifest {
    pub fn paths(&self) -> HashSet<&str> {
        self.files.iter().map(|file| file.path.as_str()).collect()
    }

    /// The data files and their fingerprints.
    pub fn owned_paths(&self) -> HashSet<&str> {
        let stored = self.files.iter().filter_map(|file| file.fingerprints.as_ref());
        stored.map(|stored| stored.path.as_str()).chain(self.paths()).collect()
    }

    /// The files that make the old snapshot. A diff's positions count among these.
    pub fn current_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().filter(|file| file.has_current_rows())
    }

    /// What undoing its first load leaves of a table.
    pub fn emptied(&self) -> Self {
        Self { content: BLANK.to_owned(), files: Vec::new(), ..self.clone() }
    }

    /// Its next load may start afresh, with any columns.
    pub fn is_blank(&self) -> bool {
        self.content == BLANK
    }

    pub fn is_kept(&self, table: &Location) -> Result<bool> {
        for file in &self.files {
            if table.join(&file.path).pin()?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Refuses a version whose files are gone.
    pub fn check_kept(&self, table: &Location) -> Result<()> {
        if self.is_kept(table)? {
            return Ok(());
        }
        Err(Error::input(format!("{table}: the files of that run have been cleaned up"))
            .hint("LOCKSTEP_RETENTION sets how long replaced files are kept"))
    }
}

/// A table's `detail` in the ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub manifest: Manifest,
    /// Files that earlier runs replaced, and when. Undo and queries of the past need them.
    pub retired: Vec<(String, DateTime<Utc>)>,
    /// Files to delete now that this entry exists.
    pub expired: Vec<String>,
}

impl Record {
    pub fn of(entry: &Entry, table: &str) -> Result<Option<Self>> {
        entry.table(table).map_or(Ok(None), |(_, state)| from_value(&state.detail))
    }

    /// Moves on to `after`, from the table as the run found it and as it converted it.
    pub fn replace<'a>(
        &mut self,
        before: impl Iterator<Item = &'a Manifest>,
        after: Manifest,
        now: DateTime<Utc>,
    ) {
        let replaced: HashSet<_> = before.flat_map(Manifest::owned_paths).collect();
        // A file that a RESTORE brought back starts its time afresh.
        self.retired.retain(|(path, _)| !replaced.contains(path.as_str()));
        self.retired.extend(replaced.into_iter().map(|path| (path.to_owned(), now)));
        self.manifest = after;
    }

    /// Forgets files that are in use again, and lists those whose time is up. It spares what was
    /// retired just `now`, so that the last load can always be undone.
    pub fn expire(&mut self, now: DateTime<Utc>, retention: TimeDelta) {
        let used = self.manifest.owned_paths();
        self.retired.retain(|(path, _)| !used.contains(path.as_str()));
        let old = self.retired.extract_if(.., |(_, since)| now - *since > retention);
        self.expired = old.map(|(path, _)| path).collect();
    }
}

/// A load's `detail` in the ledger. The table's [`Record`] holds what the load made of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// `None` if the load created the table.
    pub before: Option<Manifest>,
    /// The table with its columns converted, and before any row changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub converted: Option<Manifest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compactions: Vec<Compaction>,
}

/// Files that were replaced by others with exactly the same rows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

impl Compaction {
    pub fn reversed(self) -> Self {
        Self { removed: self.added, added: self.removed }
    }
}

/// What `stage` hands to `commit`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Prepared {
    pub before: Option<Manifest>,
    pub converted: Option<Manifest>,
    pub after: Manifest,
    #[serde(default)]
    pub compactions: Vec<Compaction>,
}

impl Prepared {
    pub fn changes_table(&self) -> bool {
        let (Some(before), after) = (&self.before, &self.after) else { return true };
        before.paths() != after.paths()
            || before.columns != after.columns
            || before.is_blank() != after.is_blank()
    }
}
