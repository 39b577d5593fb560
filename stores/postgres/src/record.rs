//! What the ledger stores about a PostgreSQL table. The names in this file are part of its format.

use lockstep_sources::postgres::catalog::CatalogColumn;
use serde::{Deserialize, Serialize};

/// A load's `detail`: what it did to one table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoadRecord {
    pub schema: String,
    pub table: String,
    /// The name of the change set; `None` if no row changed.
    pub changes: Option<String>,
    /// How many images there are of removed, old, new and added rows.
    pub images: [u64; 4],
    /// The entry applied the change set backwards.
    pub backwards: bool,
    /// Each column of the key, and whether an image has NULL there.
    pub key: Vec<(String, bool)>,
    pub valid_from: Option<String>,
    /// The columns to which the load gave values.
    pub written: Vec<String>,
    /// Written columns whose changes do not count.
    pub ignored: Vec<String>,
    pub created: bool,
    pub added_columns: Vec<String>,
    /// Widened columns as they were.
    pub widened: Vec<ColumnRecord>,
    pub added_keys: Vec<KeyDefinition>,
    pub dropped_keys: Vec<KeyDefinition>,
    /// Made if the entry converted columns, or took a conversion back. The change set applies to the
    /// converted rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<TableCopy>,
    /// Stands in for the change set of a load that filled a new table directly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bulk: Option<BulkRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BulkRecord {
    pub columns: Vec<ColumnRecord>,
    /// The sum of the xxh3-64 hashes of the rows, as a binary COPY has them.
    pub digest: String,
}

/// A table's `detail`, which passes from one entry to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TableRecord {
    /// Columns that are text only because they have held nothing yet.
    pub untyped: Vec<String>,
}

/// A key, an index or a foreign key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyDefinition {
    pub name: String,
    /// Quoted, with its schema.
    pub table: String,
    /// The table that a foreign key refers to.
    pub parent: Option<String>,
    pub create: String,
    pub drop: String,
}

/// A whole table as it was before an entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableCopy {
    pub name: String,
    pub columns: Vec<ColumnRecord>,
    /// The checksum that the entry left the table with.
    pub checksum_after: String,
    /// The old and the new name of each column that the entry renamed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed: Vec<(String, String)>,
    /// The surrogate key that the entry gave the stored rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub numbered: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnRecord {
    pub name: String,
    limited: String,
    base: String,
    custom: bool,
    generated: bool,
    collation: Option<String>,
}

impl From<&CatalogColumn> for ColumnRecord {
    fn from(column: &CatalogColumn) -> Self {
        let CatalogColumn { name, limited, base, custom, generated, collation, .. } =
            column.clone();
        Self { name, limited, base, custom, generated, collation }
    }
}

impl From<&ColumnRecord> for CatalogColumn {
    fn from(record: &ColumnRecord) -> Self {
        let ColumnRecord { name, limited, base, custom, generated, collation } = record.clone();
        Self { name, limited, base, custom, generated, collation, ..Self::default() }
    }
}
