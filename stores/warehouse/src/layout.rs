//! The columns that Lockstep keeps beside a snapshot's own, and their names.

use arrow::datatypes::{DataType, TimeUnit};
use lockstep_plan::{Apply, Deletes, History, same_name};

pub const VALID_FROM: &str = "_valid_from";
/// NULL in a key's current version.
pub const VALID_TO: &str = "_valid_to";
/// NULL unless the row is soft-deleted.
pub const DELETED_AT: &str = "_deleted_at";

pub fn previous_column(column: &str) -> String {
    format!("previous_{column}")
}

/// The type of the three columns above.
pub fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// What a table's rows mean. The ledger stores it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub key: Vec<String>,
    /// A key has one row for each of its versions.
    pub versioned: bool,
    pub soft_deletes: bool,
    pub previous: Vec<String>,
    pub surrogate_key: Option<String>,
}

impl Layout {
    pub fn new(key: Vec<String>, apply: &Apply) -> Self {
        Self {
            key,
            versioned: apply.history != History::None,
            soft_deletes: apply.deletes == Deletes::Soft,
            previous: apply.previous.clone(),
            surrogate_key: apply.surrogate_key.clone(),
        }
    }

    /// The column that keeps the earlier values of `column`, if there is one.
    pub fn previous_column_of(&self, column: &str) -> Option<String> {
        self.previous.iter().find(|name| same_name(name, column)).map(|name| previous_column(name))
    }

    /// The columns that Lockstep fills, in the order in which a new table has them.
    pub fn own_columns(&self) -> Vec<String> {
        let mut columns: Vec<_> = self.previous.iter().map(|name| previous_column(name)).collect();
        columns.extend(self.surrogate_key.clone());
        if self.versioned {
            columns.extend([VALID_FROM, VALID_TO].map(String::from));
        }
        if self.soft_deletes {
            columns.push(DELETED_AT.to_owned());
        }
        columns
    }
}
