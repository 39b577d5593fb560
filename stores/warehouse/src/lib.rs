//! What a run does to a warehouse, whatever its kind: the ledger, history, guards and undo.

mod backend;
mod crash;
mod digest;
mod editor;
mod encoded;
mod erased_bad_rows;
mod erased_keys;
mod erased_rows;
mod erasure;
pub mod events;
mod export;
mod export_record;
mod guards;
pub mod history;
mod kept_out;
mod layout;
mod ledger;
mod load_times;
mod past;
mod purge;
pub mod record_index;
mod references;
mod renames;
pub mod repair;
mod repair_plan;
mod reshape;
mod retention;
mod scope;
mod target;
mod timeline;
mod undo;
mod warehouse;

pub use backend::{
    Backend, ChangeWriter, CompileCondition, CurrentRows, Eraser, FinishedDiff, RepairWriter,
    RowPredicate, RowRepair, Rows, Staged, Store, TaskRunner, WantedRows,
};
pub use crash::crash_point;
pub use editor::{Editor, RowEdits, instants, select};
pub use encoded::{Encoded, kind};
pub use erased_keys::{KeyKind, RowFilter, column_names};
pub use erased_rows::ErasedRows;
pub use erasure::{PlanFacts, PlannedErasure, plan_erasure};
pub use export::Export;
pub use history::History;
pub use layout::{DELETED_AT, Layout, VALID_FROM, VALID_TO, instant_type};
pub use ledger::{
    Action, Entry, LastLoad, ReadState, ReadStates, RecordedReference, RunName, TableRun,
    TableState, VersionLink, edit_entry, standing_entries,
};
pub use load_times::{StandingLoad, load_times, standing_loads};
pub use past::{RowsAsOf, rows_as_of, stored_changes};
pub use purge::{finish_erasure, push_events};
pub use references::{ReferenceRows, ReferenceSide, check_reference};
pub use repair_plan::{Repair, RepairKind};
pub use reshape::plan_reshape;
pub use retention::retention;
pub use scope::{DiffedTable, Scope};
pub use target::{Description, Reshape, Target, column_index, has, position};
pub use timeline::versions_of;
pub use undo::{Removal, TableRemoval, plan_removal, plan_undo};
pub use warehouse::{Warehouse, changed_rows};
