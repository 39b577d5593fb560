//! What earlier runs of a plan measured.
//!
//! The optimiser has a rough model of how long each item of work takes. The measurements are
//! factors on that model, so they still hold when the data grows. Whatever a compilation reads is a
//! whole number, which comes back from the store exactly as it went in.

use std::collections::BTreeMap;

use lockstep_plan::{Plan, Statistic};

use crate::Time;

/// Costs of another version are measured anew.
pub const FORMAT: u32 = 1;
/// How many runs `min`, `max` and `avg` look back.
const RECENT_RUNS: usize = 20;
/// Until there are many, attempts are assumed to fail about once in so many.
const ASSUMED_ATTEMPTS: u64 = 50;
const THOUSAND: f64 = 1000.0;

#[derive(Clone, Debug, Default)]
pub struct Costs {
    pub format: u32,
    /// The runs that succeeded.
    pub runs: u64,
    /// The runs that ran out of attempts.
    pub lost_runs: u64,
    pub attempts: u64,
    pub failed_attempts: u64,
    /// The start of the last run, and of the last that succeeded.
    pub last_start: Option<Time>,
    pub last_load: Option<Time>,
    pub run_milliseconds: u64,
    /// The factor of each cost item, in thousandths.
    pub factors: BTreeMap<String, u64>,
    /// The latest measures of each objective, oldest first.
    pub recent: BTreeMap<String, Vec<f64>>,
}

/// All that a compilation depends on beside the plan and its inspection. It is stored with the run.
#[derive(Clone, Debug, Default)]
pub struct CostBasis {
    pub costs: Costs,
    pub workers: u32,
    /// The cores and memory of the smallest worker.
    pub cores_each: u32,
    pub memory_each: u64,
    pub time: Time,
    pub hears_events: bool,
}

impl Costs {
    /// Plans of one name and warehouse share their costs.
    pub fn key(plan: &Plan) -> String {
        let identity = format!("{}\0{}", plan.name, plan.warehouse.as_deref().unwrap_or_default());
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()))
    }

    pub fn factor(&self, item: &str) -> Option<f64> {
        self.factors.get(item).map(|&thousandths| thousandths as f64 / THOUSAND)
    }

    /// A run's usual time, which is zero before the first run.
    pub fn run_seconds(&self) -> f64 {
        self.run_milliseconds as f64 / THOUSAND
    }

    /// The chance that one attempt fails for a reason that may pass.
    pub fn failure_rate(&self) -> f64 {
        (self.failed_attempts + 1) as f64 / (self.attempts + ASSUMED_ATTEMPTS) as f64
    }

    /// Records that an item which was estimated with `factor` took `ratio` times as long.
    pub fn learn(&mut self, item: &str, factor: f64, ratio: f64) {
        let seen = factor * ratio;
        let learnt = self.factor(item).map_or(seen, |known| (known * seen).sqrt());
        self.factors.insert(item.to_owned(), ((learnt * THOUSAND) as u64).max(1));
    }

    /// Drops what belongs to nodes and objectives that the plan no longer has.
    pub fn retain(&mut self, item: impl Fn(&str) -> bool, objective: impl Fn(&str) -> bool) {
        self.factors.retain(|name, _| item(name));
        self.recent.retain(|name, _| objective(name));
    }

    /// A slower run counts at once, and a faster one by half.
    pub fn learn_run(&mut self, start: Time, seconds: f64) {
        let took = (seconds * THOUSAND) as u64;
        self.run_milliseconds = took.max(took.midpoint(self.run_milliseconds));
        (self.runs, self.last_load) = (self.runs + 1, Some(start));
    }

    /// Adds a run's measure of an objective, and gives the statistic of the recent ones.
    pub fn summarise(&mut self, objective: String, statistic: Statistic, value: f64) -> f64 {
        let values = self.recent.entry(objective).or_default();
        values.push(value);
        values.drain(..values.len().saturating_sub(RECENT_RUNS));
        match statistic {
            Statistic::Min => values.iter().copied().fold(value, f64::min),
            Statistic::Max => values.iter().copied().fold(value, f64::max),
            Statistic::Avg => values.iter().sum::<f64>() / values.len() as f64,
        }
    }
}
