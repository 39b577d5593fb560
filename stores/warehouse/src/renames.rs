//! The names that a table's columns have had, by which older rows are read under today's names.

use lockstep_plan::same_name;
use serde::{Deserialize, Serialize};

/// Each old name with its new one, oldest first. The ledger stores this, and an undo leaves it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Renames(pub Vec<(String, String)>);

impl Renames {
    /// The names that the `stored` columns of some earlier time have among those of `today`.
    pub fn current(&self, stored: &[String], today: &[String]) -> Vec<String> {
        let mut names = stored.to_vec();
        self.0.iter().for_each(|(old, new)| rename(&mut names, old, new));
        let undone = self.0.iter().rev().filter(|(_, new)| !contains(today, new));
        undone.for_each(|(old, new)| rename(&mut names, new, old));
        names
    }
}

pub(crate) fn contains(names: &[String], name: &str) -> bool {
    names.iter().any(|it| same_name(it, name))
}

/// Does nothing if one of `names` is `new` already.
pub(crate) fn rename(names: &mut [String], old: &str, new: &str) {
    if !contains(names, new) {
        names.iter_mut().filter(|it| same_name(it, old)).for_each(|it| new.clone_into(it));
    }
}
