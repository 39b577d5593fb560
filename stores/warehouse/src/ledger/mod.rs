//! The ledger: a numbered entry for each run, which gives the state of every table after it.

mod entry;
mod format;
mod merge_patch;

pub use entry::*;
