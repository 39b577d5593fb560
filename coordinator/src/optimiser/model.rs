//! Roughly how long work takes on one core, in seconds. Measured [`Costs`] correct all of it.

use lockstep_plan::{Algorithm, JoinMethod, NodeFacts, PairSample, Shape};

use super::Costs;

const NANOSECOND: f64 = 1e-9;
/// The time to start any stage, and to plan any node.
pub const STAGE: f64 = 0.02;
const NODE: f64 = 0.002;
pub const TABLE: f64 = 0.005;
/// The time to involve other workers.
pub const SPREADING: f64 = 0.05;
pub const PARTITION: f64 = 0.0001;

/// A part of a stage's estimate.
#[derive(Clone)]
pub struct CostItem {
    /// The name under which the item is measured. What follows a tab names a variant.
    pub name: String,
    /// The measured factor that is already in `seconds`.
    pub factor: f64,
    pub seconds: f64,
}

impl CostItem {
    /// A variant that was never measured takes the factor of its family.
    pub fn new(costs: &Costs, name: String, seconds: f64) -> Self {
        let factor = costs.factor(&name).or_else(|| costs.factor(Self::family(&name)));
        let factor = factor.unwrap_or(1.0);
        Self { name, factor, seconds: seconds * factor }
    }

    pub fn family(name: &str) -> &str {
        name.split_once('\t').map_or(name, |(family, _)| family)
    }
}

/// The names of the factors by which a node's rows and bytes differed from their estimates.
pub fn rows_item(node: &str) -> String {
    format!("node {node}\trows")
}

pub fn bytes_item(node: &str) -> String {
    format!("node {node}\tbytes")
}

/// Twice the cores are not twice as fast, so fewer cores cost less.
pub fn on_cores(seconds: f64, cores: u32) -> f64 {
    seconds / (1.0 + 0.8 * f64::from(cores.max(1) - 1))
}

/// `rows` is what the node takes in, or a source gives.
pub fn node(facts: &NodeFacts, rows: u64, joins: JoinMethod, cores: u32) -> f64 {
    let per_row = match (facts.shape, joins) {
        (Shape::Filter, _) => 20.0,
        (Shape::Map, _) => 50.0,
        (Shape::Source, _) | (Shape::Join, JoinMethod::Broadcast) => 100.0,
        (Shape::Blocking, _) | (Shape::Join, JoinMethod::Partitioned) => 150.0,
        (Shape::Join, JoinMethod::Merge) => 400.0,
    };
    NODE + on_cores(rows as f64 * per_row * NANOSECOND, cores)
}

/// The time to write a node's rows to scratch.
pub fn save(facts: &NodeFacts, cores: u32) -> f64 {
    NODE + on_cores(facts.bytes as f64 * 2.0 * NANOSECOND, cores)
}

/// The time to read a node's rows back from scratch.
pub fn restore(facts: &NodeFacts, cores: u32) -> f64 {
    save(facts, cores) / 3.0
}

pub fn diff(sample: &PairSample, algorithm: Algorithm) -> f64 {
    let per_row = match algorithm {
        Algorithm::Merge if sample.sorted => 60.0,
        Algorithm::Window => 80.0 + 200.0 * (1.0 - sample.nearby),
        Algorithm::Fingerprint => 150.0,
        Algorithm::Auto | Algorithm::Hash => 200.0,
        Algorithm::Merge => 300.0,
    };
    let rows = sample.old_rows as f64 + sample.new_rows as f64;
    (rows * per_row + sample.bytes as f64) * NANOSECOND
}

pub fn check(rows: u64) -> f64 {
    rows as f64 * 100.0 * NANOSECOND
}
