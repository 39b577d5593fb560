//! The part of a table's state that records its loads. The names in this file are part of the
//! ledger's format.
//!
//! An entry holds only the last few records, and names the entry that holds those before them. So
//! the log is kept for good, and a run's cost does not grow with it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

const RECORDS_PER_PAGE: usize = 32;

/// It is empty in a table that ledger format 1 loaded last, whose loads are found by reading every entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadLog {
    /// By the number of the entry. A map lets a patch hold only the new ones.
    pub(crate) records: BTreeMap<u64, LoadRecord>,
    /// The entry whose state of the table has the page before this one.
    pub(crate) earlier: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LoadRecord {
    /// `None` if the entry only took loads out.
    pub as_of: Option<DateTime<Utc>>,
    /// The `where` of a partial snapshot.
    #[serde(rename = "where")]
    pub covers: Option<String>,
    /// The load wrote no row outside `covers`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_to_where: bool,
    /// `None` if it is that of the record before.
    pub shape: Option<LoadShape>,
    /// The new columns whose values opened no versions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backfilled: Vec<String>,
    /// The loads that the entry replaced or took out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removes: Vec<u64>,
    /// The entry changed the past, so the table's state is not that of its snapshot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repair: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadShape {
    /// The snapshot's columns.
    pub columns: Vec<String>,
    /// The table kept history at the time.
    pub versioned: bool,
}

impl LoadLog {
    /// The log after `entry` has added its record.
    pub(crate) fn with(&self, entry: u64, record: LoadRecord) -> Self {
        let mut log = match self.records.len() {
            1..RECORDS_PER_PAGE => self.clone(),
            _ => Self { records: BTreeMap::new(), earlier: Some(entry - 1) },
        };
        log.records.insert(entry, record);
        log
    }

    pub(crate) fn starting_with(entry: u64, record: LoadRecord) -> Self {
        Self { records: BTreeMap::from([(entry, record)]), earlier: None }
    }

    /// Whether the last record is of an ordinary load, whose shape the table's state has too.
    pub(crate) fn ends_with_load(&self) -> bool {
        self.records.values().next_back().is_some_and(|record| !record.is_repair)
    }
}
