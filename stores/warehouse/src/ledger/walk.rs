//! Reads the ledger backwards.

use std::collections::HashSet;

use lockstep_plan::Result;

use super::entry::{Action, Entry};

/// The entries from `newest` down, without those that an undo among them has taken back.
pub fn standing_entries(
    newest: u64,
    read: impl Fn(u64) -> Result<Option<Entry>>,
) -> impl Iterator<Item = Result<Entry>> {
    let mut undone = HashSet::new();
    (1..=newest).rev().map_while(move |number| read(number).transpose()).filter(move |entry| {
        let Ok(entry) = entry else { return true };
        if let Action::Undo { entry, .. } = entry.action {
            undone.insert(entry);
        }
        !undone.contains(&entry.number)
    })
}
