//! An erasure as a message, and back.

use lockstep_plan::{Erasure, Error, Result};

use crate::v1;

impl From<Erasure> for v1::Erasure {
    fn from(Erasure { table, columns, keys, cascade }: Erasure) -> Self {
        let row = |key: Vec<_>| v1::TextRow {
            cells: key.into_iter().map(|text| v1::TextCell { text }).collect(),
        };
        Self { table, columns, keys: keys.into_iter().map(row).collect(), cascade }
    }
}

impl TryFrom<v1::Erasure> for Erasure {
    type Error = Error;

    fn try_from(v1::Erasure { table, columns, keys, cascade }: v1::Erasure) -> Result<Self> {
        if keys.is_empty() || keys.iter().any(|key| key.cells.len() != columns.len()) {
            return Err(Error::input("an erasure needs keys, with a cell for each of its columns")
                .hint("set `erasure.columns` and `erasure.keys`"));
        }
        if keys.len() > Self::MAX_KEYS {
            return Err(Self::too_many_keys());
        }
        let key = |row: v1::TextRow| row.cells.into_iter().map(|cell| cell.text).collect();
        Ok(Self { table, columns, keys: keys.into_iter().map(key).collect(), cascade })
    }
}
