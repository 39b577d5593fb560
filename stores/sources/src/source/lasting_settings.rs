//! The settings that a table keeps when a command without a plan does not repeat them.
//!
//! Without one of these, an export would still load: with other values, or with a column that was
//! meant to stay out. Forgetting any other setting gives the same rows, or a refusal.

use lockstep_plan::{ReadOptions, SpecialCharacter};
use serde::{Deserialize, Serialize};

/// The ledger stores this, so its serialized names must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastingSettings {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    quote: Option<SpecialCharacter>,
    escape: Option<SpecialCharacter>,
}

impl LastingSettings {
    pub(super) fn of(ReadOptions { columns, exclude, quote, escape, .. }: &ReadOptions) -> Self {
        Self { columns: columns.clone(), exclude: exclude.clone(), quote: *quote, escape: *escape }
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fills in those that `options` lack, and gives their names.
    pub fn fill_in(&self, options: &mut ReadOptions) -> Vec<&'static str> {
        let given = Self::of(options);
        if given.columns.is_empty() && given.exclude.is_empty() {
            (options.columns, options.exclude) = (self.columns.clone(), self.exclude.clone());
        }
        (options.quote, options.escape) =
            (given.quote.or(self.quote), given.escape.or(self.escape));
        let filled = [
            ("columns", options.columns != given.columns),
            ("exclude", options.exclude != given.exclude),
            ("quote", options.quote != given.quote),
            ("escape", options.escape != given.escape),
        ];
        filled.into_iter().filter_map(|(name, is_filled)| is_filled.then_some(name)).collect()
    }
}
