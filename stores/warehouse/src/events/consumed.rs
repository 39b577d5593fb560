//! Which events a plan's last run took, and which it set aside. The ledger keeps this for each plan.
//!
//! A stream's events are numbered from 0 in the order in which they were stored, without repeats.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The first `count` events of a stream, except those in `without`.
#[derive(Clone, Debug, Default)]
pub struct EventSelection {
    pub count: u64,
    pub without: BTreeSet<u64>,
}

impl EventSelection {
    pub(super) fn contains(&self, number: u64) -> bool {
        number < self.count && !self.without.contains(&number)
    }
}

/// This is part of the stored ledger entry, so its fields change only with the ledger's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConsumedEvents {
    /// How many events of each stream the run took or set aside, by the stream's folded name.
    pub counts: BTreeMap<String, u64>,
    /// The events that the run could not take, in the order in which to try them again.
    pub set_aside: Vec<SetAsideEvent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAsideEvent {
    pub stream: String,
    pub number: u64,
    pub reason: String,
}

impl ConsumedEvents {
    /// The events of `stream` that the run took, or `None` if it did not read that stream.
    pub fn selection(&self, stream: &str) -> Option<EventSelection> {
        let without = self.set_aside.iter().filter(|it| it.stream == stream).map(|it| it.number);
        Some(EventSelection { count: *self.counts.get(stream)?, without: without.collect() })
    }
}
