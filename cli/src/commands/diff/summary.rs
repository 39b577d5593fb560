//! What a diff found. Its fields are those of `--json`.

use lockstep_plan::{Algorithm, Choice, Counts, WindowOverflow};
use lockstep_sources::source::{SchemaChange, Side};
use lockstep_worker::engine::DiffOutcome;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub counts: Counts,
    /// How many rows `latest by` dropped in favour of a later row of their key.
    pub folded: u64,
    pub key: Vec<String>,
    pub algorithm: Algorithm,
    pub reason: String,
    /// This is false where a row that only moved may count as a delete and an insert.
    pub exact: bool,
    pub schema_changes: Vec<SchemaChange>,
    /// Only the columns that changed, in the new snapshot's order.
    #[serde(serialize_with = "as_object")]
    pub changes_per_column: Vec<(String, u64)>,
    /// What was skipped or assumed in the snapshots.
    pub notes: Vec<String>,
    pub bytes_read: u64,
    pub bytes_shuffled: u64,
    pub bytes_spilled: u64,
}

impl Summary {
    pub fn new(outcome: &DiffOutcome, choice: Choice, overflow: WindowOverflow) -> Self {
        let DiffOutcome { pair, stats, shares, .. } = outcome;
        let schema = pair.schema();
        let name = |column: usize| schema.field(column).name().clone();
        let changed = stats.changes_per_column.iter().enumerate().filter(|(_, rows)| **rows > 0);
        Self {
            counts: stats.counts,
            folded: stats.folded,
            key: pair.key().iter().map(|column| name(*column)).collect(),
            algorithm: choice.algorithm,
            reason: choice.reason,
            exact: choice.algorithm != Algorithm::Window || overflow == WindowOverflow::Join,
            schema_changes: pair.schema_changes(),
            changes_per_column: changed.map(|(column, rows)| (name(column), *rows)).collect(),
            notes: Side::BOTH.into_iter().flat_map(|side| pair.notes(side)).collect(),
            bytes_read: shares.iter().map(|share| share.bytes_read).sum(),
            bytes_shuffled: shares.iter().map(|share| share.bytes_shuffled).sum(),
            bytes_spilled: shares.iter().map(|share| share.bytes_spilled).sum(),
        }
    }

    /// A type that changed while every value stayed is no difference.
    pub fn has_differences(&self) -> bool {
        let reshapes = |change| !matches!(change, &SchemaChange::Retyped { .. });
        self.counts.changed() > 0 || self.schema_changes.iter().any(reshapes)
    }
}

fn as_object<S: Serializer>(pairs: &[(String, u64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, rows)| (name, rows)))
}
