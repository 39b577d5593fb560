//! One node of a flow, as the worker plans it.

use chrono::{DateTime, Utc};
use lockstep_plan::{Error, Port, Schemata, Settings};
use lockstep_sources::source::TypedSource;
use lockstep_warehouse::events::EventSelection;
use lockstep_warehouse::{Layout, RowFilter};
use serde::{Deserialize, Serialize};

/// A node of a flow, or a helper that Lockstep adds. It holds no secrets, so it may be stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlowStep {
    pub name: String,
    pub op: String,
    pub settings: Settings,
    pub inputs: Vec<Port>,
    /// The outlets that some node reads.
    pub wired: Vec<String>,
    pub schemata: Schemata,
    /// The step's file, line and node, for errors.
    pub place: String,
    /// The warehouse table that the step names, and from inspection on, that table's layout.
    pub table: Option<String>,
    pub layout: Layout,
    /// That table's erased keys.
    pub erased: RowFilter,
    /// Whether the step reads `table` as it is after this run's load.
    pub awaits: bool,
    /// In a restatement, the step sees `table` without the versions that start after this time.
    pub seen_at: Option<DateTime<Utc>>,
    /// A source's rows, from inspection on.
    pub source: Option<TypedSource>,
    /// The events of the step's stream that inspection pins, or `None` for all.
    #[serde(skip)]
    pub events: Option<EventSelection>,
}

impl FlowStep {
    pub fn blame(&self, error: Error) -> Error {
        error.within(&self.place)
    }
}
