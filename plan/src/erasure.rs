//! A request to erase keys, and what it takes out of the records of earlier runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// Like a password, this passes through the coordinator's memory and is never stored or logged.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    pub table: String,
    pub columns: Vec<String>,
    /// Each key has one value for each of `columns`. `None` is NULL.
    pub keys: Vec<Vec<Option<String>>>,
    /// The rows that refer to an erased row are erased too.
    pub cascade: bool,
}

impl Erasure {
    /// The most keys that one erasure takes, in all of its tables. Their hashes are held in memory.
    pub const MAX_KEYS: usize = 1_000_000;

    pub fn too_many_keys() -> Error {
        Error::input(format!("an erasure takes at most {} keys, children included", Self::MAX_KEYS))
            .hint("erase fewer keys at a time")
    }
}

impl fmt::Debug for Erasure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Erasure({})", self.table)
    }
}

/// Whether a run's note may quote a row. Those on events set aside and on skipped lines do.
pub fn may_quote_a_row(note: &str) -> bool {
    note.contains("is set aside until") || (note.contains("skipped ") && note.contains('"'))
}

/// What stands in for a stored text that may have quoted an erased row.
pub const REDACTED: &str = "an erasure has removed this message, since it may have quoted a row";

impl Error {
    /// A message can quote a value without its key, so no part of it is known to be safe.
    pub fn redact(&mut self) {
        if self.kind != ErrorKind::Cancelled {
            *self = Self::new(self.kind, REDACTED);
        }
    }
}
