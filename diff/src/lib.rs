//! Exact snapshot differentials, over Arrow batches and raw records.
//!
//! A diff is a chain of [`DiffStep`]s. Each runs as many [`DiffTask`]s, which shuffle
//! [`ShuffleBlock`]s to the next. The early steps *prefilter*: they drop pairs of rows that they
//! have shown to be equal. The last step joins all other rows by key, unless the prefilter has
//! paired them already. So a poor prefilter costs time, and never changes the answer.
//!
//! The caller carries the blocks between tasks and reads the snapshots.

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

/// An error from Arrow means that this crate made an invalid call.
pub(crate) fn arrow_bug(error: arrow::error::ArrowError) -> lockstep_plan::Error {
    lockstep_plan::Error::bug(error)
}
