//! The rows that were set aside, and their keys. Those keys' stored rows stay, though the snapshot
//! lacks them.

use arrow::array::{BooleanArray, RecordBatch};
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_plan::Result;
use serde::{Deserialize, Serialize};

pub(super) const REPEATED: &str = "its key comes more than once";
pub(super) const MISFIT: &str = "column `";
pub(super) const ORPHAN: &str = "it has no parent";

#[derive(Clone, Debug)]
pub struct BadRow {
    pub file: String,
    pub line: u64,
    /// The key's values as the file spells them, if they are known.
    pub key: Option<KeyText>,
    /// `None` where it could hold a value that is excluded or masked.
    pub text: Option<String>,
    pub reason: String,
}

impl BadRow {
    /// Whether a row with this reason was split into its columns, so that its key is no guess.
    pub fn has_sound_fields(reason: &str) -> bool {
        [REPEATED, MISFIT, ORPHAN].iter().any(|start| reason.starts_with(start))
    }
}

/// A key's values as a file spells them.
pub type KeyText = Vec<String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SparedKeys {
    /// The keys' hashes, which ascend.
    pub(super) hashes: Vec<u64>,
    pub(super) key: Vec<usize>,
    /// Some bad row's key cannot be read, so it may be that of any stored row.
    pub are_all: bool,
}

impl SparedKeys {
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty() && !self.are_all
    }

    /// Tells which of these stored rows may be deleted. They have the pair's columns.
    pub fn allow_deleting(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let keys = self.key.iter().map(|&at| rows.column(at).clone()).collect_vec();
        let hashes = fingerprints(&keys, &[])?.0.into_iter();
        Ok(hashes.map(|it| !self.are_all && self.hashes.binary_search(&it).is_err()).collect())
    }
}
