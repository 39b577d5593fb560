//! The names in this file are part of the ledger's format.

use serde::{Deserialize, Serialize};

/// A column that holds another table's surrogate keys, and so must follow a repair of that table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VersionLink {
    pub column: String,
    pub table: String,
    /// The column whose time picks the version.
    pub at: Option<String>,
    /// A time picks the version, but is not stored.
    pub lacks_time: bool,
    /// The column is NULL in a row for which there is no version.
    pub is_optional: bool,
}
