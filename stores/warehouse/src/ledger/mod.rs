//! The ledger: a numbered entry for each run, which gives the state of every table after it.

mod entry;
mod format;
pub(crate) mod index;
mod link;
mod load_log;
mod merge_patch;
mod walk;

pub use entry::*;
pub use format::{UNFINISHED, edit_entry};
pub use index::RecordIndex;
pub use link::VersionLink;
pub(crate) use load_log::LoadRecord;
pub use load_log::{LoadLog, LoadShape};
pub use walk::standing_entries;
