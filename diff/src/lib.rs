//! Exact snapshot differentials, over Arrow batches and raw records.
//!
//! A diff is a chain of [`DiffStep`]s, each run as many [`DiffTask`]s, with [`ShuffleBlock`]s shuffled between
//! them. The early steps only *sift*: they drop pairs of rows that they have shown to be equal. All
//! other rows are *settled*: hash-partitioned by key and outer joined, unless the sift has paired
//! them already. So a sift that does badly costs time, and never changes the answer.
//!
//! This crate does no shuffling and opens no source: callers bring both.

mod align;
mod changes;
mod exchange;
mod fingerprint_table;
mod job;
mod join;
mod outer_join;
mod prefilter;
mod rebalance;
mod report;
mod rows;
mod scan_range;
mod snapshots;
mod steps;
mod task;
pub mod values;

pub use align::{RowOrder, sample_order};
pub use changes::{ChangeSink, Changes, DiffStats};
pub use exchange::{BlockKind, ShuffleBlock};
pub use job::{DiffJob, DiffStep, WindowSettings};
pub use outer_join::{Joined, OuterJoin, SortMergeJoin};
pub use report::TaskReport;
pub use snapshots::{
    Block, Blocks, Fingerprints, Need, PairLayout, Position, Side, Snapshots, Unpacked,
};
pub use task::DiffTask;
pub use values::fingerprints;

/// Arrow refuses only what this crate should never have asked of it.
pub(crate) fn arrow_bug(error: arrow::error::ArrowError) -> lockstep_plan::Error {
    lockstep_plan::Error::bug(error)
}
