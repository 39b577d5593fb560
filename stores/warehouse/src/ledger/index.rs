//! What the ledger stores of a table's record index. The names in this file are part of its format.
//!
//! Version 1: each file is Parquet, with the key's columns and the two halves of each record's
//! xxh3-128 hash. An index of another version is only a cache miss.

use lockstep_storage::VectorExtent;
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: u32 = 1;

/// The keys of the last export, each with a hash of its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordIndex {
    pub(crate) version: u32,
    /// A hash of all the settings under which the index holds.
    pub(crate) tag: String,
    /// The back end's name for the rows that the load left in the table. Its commit fills this in.
    pub content: Option<String>,
    /// How many rows the table then had, without closed and soft-deleted ones.
    pub rows: u64,
    /// A hash of the export's bytes.
    pub(crate) checksum: Option<String>,
    /// There are none if the export's records were not worth hashing.
    pub(crate) files: Vec<IndexFile>,
    /// The file that lists the entries which later exports have replaced.
    pub(crate) vectors: Option<String>,
    /// How many loads have added files since all were written.
    pub(crate) additions: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexFile {
    pub name: String,
    pub size: u64,
    pub rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<VectorExtent>,
}

impl RecordIndex {
    pub fn file_names(&self) -> Vec<&str> {
        self.files.iter().map(|file| &file.name).chain(&self.vectors).map(String::as_str).collect()
    }
}
