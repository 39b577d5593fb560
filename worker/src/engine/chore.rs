//! Pieces of work that need no shuffle, as data that any worker can act on.

use lockstep_plan::Result;
use serde::{Deserialize, Serialize};

use crate::stages::TableChore;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Chore {
    /// A warehouse's work on a table.
    Table(TableChore),
}

impl Chore {
    pub(super) fn run(&self) -> Result<serde_json::Value> {
        match self {
            Self::Table(chore) => chore.run(),
        }
    }
}
