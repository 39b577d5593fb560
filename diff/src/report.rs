//! What each task reports when it ends.

use serde::{Deserialize, Serialize};

use crate::DiffStats;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskReport {
    pub stats: DiffStats,
    /// The receipts of the sinks that were given changes.
    pub receipts: Vec<serde_json::Value>,
    /// Two raw records spelled one value differently, so the answer depends on a column's type.
    pub spelling_differs: bool,
    pub(crate) suspect_hashes: Vec<u64>,
    pub partitions: u32,
    pub rows_read: u64,
    pub bytes_sent: u64,
    /// Over a whole diff this equals `bytes_sent`, unless a block was lost.
    pub bytes_received: u64,
    pub bytes_spilled: u64,
}

impl TaskReport {
    pub fn add(&mut self, other: Self) {
        self.stats.add(&other.stats);
        self.receipts.extend(other.receipts);
        self.spelling_differs |= other.spelling_differs;
        self.suspect_hashes.extend(other.suspect_hashes);
        self.partitions += other.partitions;
        self.rows_read += other.rows_read;
        self.bytes_sent += other.bytes_sent;
        self.bytes_received += other.bytes_received;
        self.bytes_spilled += other.bytes_spilled;
    }
}
