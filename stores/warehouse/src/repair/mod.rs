//! Repairs of history. A table's history depends only on which snapshots were loaded for which
//! times, never on the order in which they came.
//!
//! A key's stored versions tell what each night held for it. So a repair finds the keys that it
//! affects, changes what one night held, and loads each key's nights again by the ordinary rules of
//! [`History`](crate::History). The back end gets the difference from the stored rows.

mod bucket_repair;
mod buckets;
mod follow;
mod gather;
mod key_rows;
mod matching;
mod nights;
mod replay;
mod rewrite;
mod snapshot_changes;

pub use follow::{FollowedLink, VersionMoves};
pub use nights::{make_follower, make_removal, make_restatement, repairs_history, state_after};
pub(crate) use rewrite::rewrite;
pub use rewrite::{RepairJob, Repaired};
pub(crate) use snapshot_changes::ChangeCollector;
pub use snapshot_changes::SnapshotChanges;
