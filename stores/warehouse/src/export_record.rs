//! What the ledger remembers of a table's exports. The names in this file are part of its format.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// What the accepted exports of a table or a flow's read looked like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExportRecord {
    /// Zero unless the last one came as files.
    pub(crate) parts: u64,
    /// Every file ended in a line end.
    pub(crate) terminated: bool,
    pub(crate) ending_hash: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modified: Option<DateTime<Utc>>,
    /// How many parts lacked each column, by its folded name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) lacking: BTreeMap<String, u64>,
    /// For each part, its first key and then its last ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ends: Vec<Hashes>,
    pub(crate) digest: u64,
    /// The digests that the table had before, in a ring of slots, so that a load changes only one.
    pub(crate) earlier: BTreeMap<u8, u64>,
    pub(crate) next_slot: u8,
    /// The largest share of its rows that the table has lost in a night.
    pub(crate) greatest_shrink: f64,
    /// The same, of the nights that also had fewer parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) greatest_shrink_with_parts: Option<f64>,
    /// The most that its size has changed on a night when its last rows went and others came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) window_swing: Option<u64>,
}

/// The ledger keeps this many hexadecimal digits of a hash.
const DIGITS: usize = 12;

pub(crate) fn shortened(hash: u64) -> u64 {
    hash & ((1 << (4 * DIGITS)) - 1)
}

/// Shortened hashes, which the ledger stores as one string.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub(crate) struct Hashes(pub Vec<u64>);

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        hashes.0.iter().map(|hash| format!("{hash:0DIGITS$x}")).collect()
    }
}

impl From<String> for Hashes {
    fn from(text: String) -> Self {
        let parse = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        Self(text.as_bytes().chunks(DIGITS).filter_map(parse).collect())
    }
}
