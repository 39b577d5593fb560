//! What one stage leaves in the run's scratch folder for later stages.

use lockstep_plan::{Handle, Port, Reference};
use lockstep_sources::source::{Pair, TypedSource};
use lockstep_storage::PinnedFile;
use lockstep_warehouse::repair::Repaired;
use lockstep_warehouse::{
    Action, Encoded, Layout, PlannedErasure, ReadStates, TableRun, TableState, Target, kind,
};
use serde::{Deserialize, Serialize};

/// What inspection leaves for the commit.
#[derive(Serialize, Deserialize)]
pub struct InspectedRun {
    pub flows: Option<Handle>,
    pub reads: ReadStates,
}

/// What later stages know of one table.
#[derive(Clone, Serialize, Deserialize)]
pub struct InspectedTable {
    pub target: Target,
    pub pair: Pair,
    /// Where the snapshot came from, without secrets.
    pub input: String,
    /// The table's columns that take part in references, from either end.
    pub linked: Vec<String>,
    /// The port whose rows are the new side of `pair`, which until then has only their columns.
    pub feed: Option<Port>,
    pub outside: Vec<OutsideReference>,
    /// A flow or the reference guard reads the table's rows as the commit will leave them.
    pub needs_preview: bool,
    /// All of the table's rows come from files, which may be delivered twice.
    pub is_from_files: bool,
    /// What inspection has to tell of the table, in words for people.
    pub notes: Vec<String>,
}

impl InspectedTable {
    pub fn ask_for_preview(&mut self) {
        // Even a dry run must then stage the rows.
        (self.needs_preview, self.target.dry_run) = (true, false);
    }
}

/// A reference between a table of the run and one that the run does not load.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutsideReference {
    /// The table that the run does not load.
    pub table: String,
    pub layout: Layout,
    pub reference: Reference,
    pub is_parent: bool,
}

/// What the check and the commit know of one table.
#[derive(Serialize, Deserialize)]
pub struct StagedTable {
    pub target: Target,
    /// The two snapshots, in the types that the diff settled on.
    pub pair: Pair,
    pub run: TableRun,
    pub state: TableState,
    /// `None` in a dry run.
    pub changes: Option<Encoded<kind::Staged>>,
    pub uncovered: Vec<PinnedFile>,
    pub soft_deleted: Vec<PinnedFile>,
    /// An upper bound of the rows that the table will have.
    pub rows: u64,
    /// The table's rows after the commit, if a flow or the reference guard reads them.
    pub preview: Option<TypedSource>,
    /// `None` after an ordinary load.
    pub repaired: Option<Repaired>,
}

/// What the repair stage leaves for the commit.
#[derive(Serialize, Deserialize)]
pub enum PreparedRepair {
    /// The run's tables in place of those that its loads staged, and any that follow them.
    Restatement(Vec<StagedTable>),
    Removal(Action, Vec<StagedTable>),
    /// The load to take out is the plan's last, which an ordinary undo takes back.
    Undo,
    Erasure(PlannedErasure),
}
