//! One node of a flow, as the worker plans it.

use lockstep_plan::{Error, Port, Schemata, Settings};
use lockstep_sources::source::TypedSource;
use lockstep_warehouse::Layout;
use lockstep_warehouse::events::EventSelection;
use serde::{Deserialize, Serialize};

/// It holds no secrets, so it may be stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlowStep {
    pub name: String,
    pub op: String,
    pub settings: Settings,
    pub inputs: Vec<Port>,
    /// The outlets that some node reads.
    pub wired: Vec<String>,
    pub schemata: Schemata,
    /// Its file, line and node, for errors.
    pub place: String,
    /// The warehouse table that it names, and from inspection on, what that table's rows mean.
    pub table: Option<String>,
    pub layout: Layout,
    /// Its rows are those of `table` once this run has loaded it.
    pub awaits: bool,
    /// A source's rows, from inspection on.
    pub source: Option<TypedSource>,
    /// Of its stream, the events that inspection is to pin; `None` for all.
    #[serde(skip)]
    pub events: Option<EventSelection>,
}

impl FlowStep {
    pub fn blame(&self, error: Error) -> Error {
        error.within(&self.place)
    }
}
