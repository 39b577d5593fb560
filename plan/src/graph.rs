//! The logical graph: operators, and the rows that flow between them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::options::words;
use crate::{CompareOptions, ReadOptions};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// An absolute folder, a bucket or a database URL.
    pub warehouse: Option<String>,
    pub objectives: Objectives,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// What the plan's owner asks of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Objectives {
    /// How stale the warehouse may be.
    pub freshness: Option<Duration>,
    /// How long recovery from a failure may take.
    pub mttr: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub operator: Operator,
}

/// Rows flow from one node to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Read(Read),
    Diff(CompareOptions),
    Apply(Apply),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub origin: Origin,
    pub options: ReadOptions,
}

/// Where a snapshot comes from. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A file, a glob, a folder of part files or a Delta table.
    Files(String),
    /// The file or table called `name` in a folder, a bucket or a database.
    Named { source: String, name: String },
    /// One SELECT against a database.
    Query { source: String, sql: String },
}

impl Origin {
    /// The path or URL.
    pub fn location_mut(&mut self) -> &mut String {
        match self {
            Self::Files(location) => location,
            Self::Named { source, .. } | Self::Query { source, .. } => source,
        }
    }
}

/// How changes land in one warehouse table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Apply {
    pub table: String,
    pub references: Vec<Reference>,
    pub history: History,
    /// Columns whose value before the last change is kept in `previous_NAME`.
    pub previous: Vec<String>,
    pub surrogate_key: Option<String>,
    pub deletes: Deletes,
    pub max_deletes: Option<DeleteLimit>,
    /// A SQL condition: the snapshot covers only the table's rows that meet it.
    pub covers: Option<String>,
    /// Lets a column that earlier loads supplied be absent.
    pub allow_missing_columns: bool,
}

/// A foreign key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub columns: Vec<String>,
    pub parent: String,
    /// Empty for the parent's key.
    pub parent_columns: Vec<String>,
}

/// The columns whose changes open a new version of a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum History {
    #[default]
    None,
    All,
    Columns(Vec<String>),
}

words! {
    /// What becomes of a row that the snapshot no longer holds.
    #[derive(Default)]
    Deletes, "kind of delete" {
        #[default]
        Hard = "hard",
        Soft = "soft",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeleteLimit {
    Rows(u64),
    Percent(f64),
}

/// A read, a diff and an apply that stream into each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableLoad {
    pub read: Read,
    pub compare: CompareOptions,
    pub apply: Apply,
}
