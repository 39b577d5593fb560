//! What a run does to a warehouse, whatever its kind: the ledger, history, guards and undo.
//!
//! A run that pinned entry N commits by creating entry N+1, which only one run can do. So the
//! warehouse is what stops a retry, a second run or a deposed leader from applying twice.
//! Everything here blocks.

mod crash;
mod digest;
mod edits;
pub mod events;
mod export;
mod guards;
mod layout;
mod ledger;
mod references;
mod retention;
mod scope;
mod target;
mod undo;

use arrow::datatypes::SchemaRef;
use lockstep_diff::ChangeSink;
use lockstep_plan::{CompareOptions, Counts, ReadOptions, Reference, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crash::crash_point;
pub use digest::Movement;
pub use edits::{Edit, EditSink, Editor};
pub use edits::{instants, select};
pub use export::{Export, ExportRecord};
pub use layout::{DELETED_AT, Layout, VALID_FROM, VALID_TO, instant_type, previous_column};
pub use ledger::{
    Action, Entry, LastLoad, ReadState, ReadStates, RecordedReference, RunName, TableRun,
    TableState, from_value, to_value,
};
pub use references::{Linked, LinkedRows, check_reference};
pub use retention::retention;
pub use scope::{Covers, Scope, ScopeReceipt};
pub use target::Target;
pub use target::{has, position};
pub use undo::plan_undo;

use lockstep_sources::source::{Conversion, Pair, Source, TypedSource};
use lockstep_storage::{Location, PinnedFile};

/// Two snapshots whose diff is what `entry` changed in one of its loads' tables.
pub fn changed_rows(
    warehouse: &dyn Warehouse,
    entry: &Entry,
    table: &str,
    scratch: &Location,
) -> Result<Pair> {
    let [before, after] = warehouse.change_set(entry, table, scratch)?;
    let key = entry.tables.get(table).map(|state| state.layout.key.clone());
    let compare = CompareOptions { key: key.unwrap_or_default(), ..CompareOptions::default() };
    Pair::new(before, after, &ReadOptions::default(), &compare)
}

/// Runs each value through [`Warehouse::chore`] on some worker. The answers keep their order.
pub type Spread<'a> = &'a dyn Fn(Vec<Value>) -> Result<Vec<Value>>;

/// Turns SQL that a table holds, such as an invariant, into a test of rows with that schema.
pub type CompileCondition = fn(&str, &arrow::datatypes::Schema) -> Result<Covers>;

/// The methods are listed in the order in which a run calls them. Each call may come from another
/// process, so what one has to tell the next travels in the `detail` values. Those are stored:
/// they hold no secrets.
pub trait Warehouse: events::EventStreams + Send + Sync {
    /// Its name for people, without secrets.
    fn label(&self) -> String;

    /// A folder inside the warehouse that all workers reach, if it has one.
    fn scratch(&self) -> Option<Location>;

    /// The newest ledger entry. Creates nothing.
    fn head(&self) -> Result<Option<Entry>>;

    /// Entries are numbered from 1, without gaps.
    fn entry(&self, number: u64) -> Result<Option<Entry>>;

    /// Finishes whatever `head` left undone, then describes each table that exists.
    fn survey(&self, head: Option<&Entry>, tables: &[String]) -> Result<Vec<Option<Found>>>;

    /// Pins the table's current rows as the old snapshot and calls [`Target::pair`]. That snapshot
    /// leaves out closed versions, and holds soft-deleted rows and the layout's columns.
    fn pair(
        &self,
        target: &mut Target,
        new: Source,
        read: &ReadOptions,
        compare: &CompareOptions,
    ) -> Result<Pair>;

    /// Every row of a table that Lockstep made, closed versions too, for a conversion.
    fn stored_rows(&self, target: &mut Target) -> Result<TypedSource>;

    /// Stages the converted rows, and gives the current ones as `pair` gave the old snapshot. From
    /// here on the run treats them as the table's rows, and its commit puts them in their place.
    fn stage_conversion(&self, target: &mut Target, conversion: &Conversion) -> Result<Source>;

    /// Stages one core's changes, out of readers' sight. `unique` names this sink within the run.
    ///
    /// It gets no delete of a row that is soft-deleted already or that the snapshot does not cover.
    /// An [`Editor`] turns the changes into edits of stored rows.
    fn sink(
        &self,
        target: &Target,
        pair: &Pair,
        unique: &str,
        compile: CompileCondition,
    ) -> Result<Box<dyn ChangeSink>>;

    /// The counts by the warehouse's own idea of equal values. A dry run ends with this call.
    fn recount(&self, diffed: &Diffed) -> Result<Counts> {
        Ok(diffed.counts)
    }

    /// Prepares a table's commit, once its guards have passed.
    fn stage(&self, diffed: &Diffed, spread: Spread) -> Result<Staged>;

    /// Every row that the table will have if `staged` is committed, surrogate keys and closed
    /// versions too. The files hold the columns of [`Target::row_schema`].
    fn preview(&self, diffed: &Diffed, staged: &Staged) -> Result<Vec<PinnedFile>>;

    /// One piece of the work that [`Warehouse::stage`] spread.
    fn chore(&self, chore: Value) -> Result<Value> {
        Ok(chore)
    }

    /// Creates `entry` and applies its `loads`, which are listed parents first, all or nothing.
    /// An abort has none. It may fill in the entry's details first.
    ///
    /// If the number is taken, it changes nothing and gives a conflict. After any error the caller
    /// reads that entry to learn who won.
    fn commit(&self, entry: Entry) -> Result<()>;

    /// Like `commit`, for an `entry` that takes back the load `undone`. Refuses if something else
    /// has changed that load's rows since.
    fn undo(&self, undone: &Entry, entry: Entry) -> Result<()>;

    /// Removes what `run` staged and did not commit, and what other runs staged for an entry that
    /// now exists. Called at the end of every run.
    fn discard(&self, run: &str) -> Result<()>;

    /// Every row of each table, closed versions too, all as of one run: entry `at`, or else now.
    fn read(&self, at: Option<u64>, tables: &[String], scratch: &Location) -> Result<Vec<Rows>>;

    /// Two snapshots of a table, before and after, whose difference is what `entry` changed.
    fn change_set(&self, entry: &Entry, table: &str, scratch: &Location) -> Result<[Source; 2]>;
}

/// A table that exists.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// All of them, in the table's order and spelling.
    pub columns: Vec<String>,
    /// From the catalog; empty if it has none.
    pub key: Vec<String>,
    /// From the catalog.
    pub references: Vec<Reference>,
    pub detail: Value,
}

/// A table whose diff has finished.
pub struct Diffed {
    pub target: Target,
    /// With the final types.
    pub pair: Pair,
    /// A soft-deleted key that comes back counts as an insert.
    pub counts: Counts,
    /// One from each sink.
    pub receipts: Vec<Value>,
}

#[derive(Debug, Default)]
pub struct Staged {
    /// Becomes [`TableRun::detail`].
    pub detail: Value,
    /// How many surrogate keys the commit gives out, from [`Target::next_surrogate`].
    pub numbered: u64,
}

/// A table as Parquet files. A column that a file lacks is NULL.
pub struct Rows {
    pub schema: SchemaRef,
    pub files: Vec<PinnedFile>,
}
