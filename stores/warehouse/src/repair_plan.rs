//! What a run that changes a table's past needs to know of the loads around that time.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::export_record::ExportRecord;

/// A repair of one table, at its target's `as_of`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repair {
    pub kind: RepairKind,
    /// What the repair does and cannot tell, in words for people.
    pub notes: Vec<String>,
    /// The loads that it replaces or takes out.
    pub(crate) removes: Vec<u64>,
    /// Other partial snapshots of the same time stay.
    pub(crate) shares_time: bool,
    /// A key that the replaced load changed may change again, even if the diff finds it equal.
    pub(crate) revisits_all: bool,
    /// The table's first load time before the repair.
    pub(crate) first: DateTime<Utc>,
    /// The next load, and each later one whose columns or `where` differ from those before it.
    pub(crate) later: Vec<LaterNight>,
    /// The load time after the next.
    pub(crate) after_next: Option<DateTime<Utc>>,
    /// The columns that the loads on both sides had.
    pub(crate) expected_columns: Vec<String>,
    /// The columns that any load had.
    pub(crate) loaded_columns: Vec<String>,
    /// What the guards compare a late export with.
    pub(crate) last_export: ExportRecord,
    pub(crate) ignore: Vec<String>,
    pub(crate) tolerance: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RepairKind {
    /// Slots a snapshot in, or replaces one.
    Restate,
    /// Takes a snapshot out.
    Remove,
    /// Only points the table's rows at the versions that another table's repair has left.
    #[default]
    Follow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LaterNight {
    pub as_of: DateTime<Utc>,
    pub columns: Vec<String>,
    pub backfilled: Vec<String>,
    pub covers: Option<String>,
    /// A stored row outside `covers` is not from this night, unless a version starts with it.
    pub leaves_others: bool,
}

impl LaterNight {
    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.columns == other.columns && self.backfilled == other.backfilled
    }
}

impl Repair {
    /// Whether the table has loads of later times.
    pub fn is_late(&self) -> bool {
        !self.later.is_empty()
    }
}
