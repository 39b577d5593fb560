//! Which events a plan's last run took, and which it set aside.
//!
//! A stream's events are numbered from 0 in the order in which they were stored, without repeats.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_plan::{Error, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::Log;
use crate::Warehouse;

const FORMAT: u32 = 1;

/// The first `count` events of a stream, but for some.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub count: u64,
    pub without: BTreeSet<u64>,
}

impl Selection {
    pub(super) fn has(&self, number: u64) -> bool {
        number < self.count && !self.without.contains(&number)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intake {
    /// How many events of each stream the run dealt with, by the stream's folded name.
    pub counts: BTreeMap<String, u64>,
    /// Those among them that it could not take, in the order in which to try them again.
    pub set_aside: Vec<SetAside>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAside {
    pub stream: String,
    pub number: u64,
    pub id: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    intake: T,
}

impl Intake {
    /// Empty if no run of the plan has taken events.
    pub fn last(warehouse: &dyn Warehouse, plan: &str) -> Result<Self> {
        let Some(json) = log(warehouse, plan)?.last()? else { return Ok(Self::default()) };
        let place = format!("the record of the events that the plan `{plan}` took");
        let damaged = |error| {
            Error::input(format!("{place} is damaged: {error}"))
                .hint("restore the warehouse's `_lockstep` from a backup")
        };
        let Stored::<serde_json::Value> { format, intake } =
            serde_json::from_slice(&json).map_err(damaged)?;
        if format > FORMAT {
            let message =
                format!("{place} has format {format}, and this Lockstep reads up to {FORMAT}");
            return Err(Error::input(message).hint("upgrade Lockstep"));
        }
        serde_json::from_value(intake).map_err(damaged)
    }

    pub fn record(&self, warehouse: &dyn Warehouse, plan: &str) -> Result<()> {
        let json = serde_json::to_string(&Stored { format: FORMAT, intake: self });
        log(warehouse, plan)?.append(json.map_err(Error::bug)? + "\n")
    }

    pub fn selection(&self, stream: &str) -> Option<Selection> {
        let without = self.set_aside.iter().filter(|it| it.stream == stream).map(|it| it.number);
        Some(Selection { count: *self.counts.get(stream)?, without: without.collect() })
    }
}

/// No stream has a dot in its name.
fn log(warehouse: &dyn Warehouse, plan: &str) -> Result<Box<dyn Log>> {
    warehouse.event_log(&format!("plan.{:032x}", xxh3_128(plan.as_bytes())))
}
