//! Exact snapshot differentials, over Arrow batches and raw records.
//!
//! A diff is a chain of [`Step`]s, each run as many [`Task`]s, with [`Parcel`]s shuffled between
//! them. The early steps only *sift*: they drop pairs of rows that they have shown to be equal. All
//! other rows are *settled*: hash-partitioned by key and outer joined, unless the sift has paired
//! them already. So a sift that does badly costs time, and never changes the answer.
//!
//! This crate does no shuffling and opens no source: callers bring both.

mod align;
mod changes;
mod exchange;
mod job;
mod rebalance;
mod report;
mod rows;
mod settle;
mod sift;
mod snapshots;
mod stretch;
mod task;
pub mod values;

pub use align::{Order, sample_order};
pub use changes::{ChangeSink, Changes, Tally};
pub use exchange::{Content, Parcel};
pub use job::{Job, Step, WindowSettings};
pub use report::Report;
pub use settle::{Joined, OuterJoin, SortMergeJoin};
pub use snapshots::{
    Block, Blocks, Fingerprints, Layout, Need, Position, Side, Snapshots, Unpacked,
};
pub use task::Task;
pub use values::fingerprints;

/// Arrow refuses only what this crate should never have asked of it.
pub(crate) fn arrow_bug(error: arrow::error::ArrowError) -> lockstep_plan::Error {
    lockstep_plan::Error::bug(error)
}
