//! What a run does to a warehouse, whatever its kind: the ledger, history, guards and undo.

mod backend;
mod crash;
mod digest;
mod editor;
mod encoded;
pub mod events;
mod export;
mod export_record;
mod guards;
pub mod history;
mod layout;
mod ledger;
mod load_times;
mod references;
pub mod repair;
mod repair_plan;
mod retention;
mod scope;
mod target;
mod undo;
mod warehouse;

pub use backend::{
    Backend, ChangeWriter, CompileCondition, CurrentRows, FinishedDiff, RepairWriter, RowPredicate,
    RowRepair, Rows, Staged, Store, TaskRunner,
};
pub use crash::crash_point;
pub use editor::{Editor, RowEdits, instants, select};
pub use encoded::{Encoded, kind};
pub use export::Export;
pub use history::History;
pub use layout::{DELETED_AT, Layout, VALID_FROM, VALID_TO, instant_type};
pub use ledger::{
    Action, Entry, LastLoad, ReadState, ReadStates, RecordedReference, RunName, TableRun,
    TableState, VersionLink, standing_entries,
};
pub use load_times::{StandingLoad, load_times, standing_loads};
pub use references::{ReferenceRows, ReferenceSide, check_reference};
pub use repair_plan::{Repair, RepairKind};
pub use retention::retention;
pub use scope::{DiffedTable, Scope};
pub use target::{Description, Target, column_index, has, position};
pub use undo::{Removal, TableRemoval, plan_removal, plan_undo};
pub use warehouse::{Warehouse, changed_rows};
