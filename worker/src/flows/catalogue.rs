//! How the worker runs an operator. `lockstep_plan::Op` defines its name and its settings.

use lockstep_output::RowFileOptions;
use lockstep_plan::{OperatorSpec, Result, Settings};
use lockstep_sources::source::TypedSource;
use lockstep_storage::Location;
use lockstep_warehouse::events::EventSelection;

use super::call::Call;
use super::relation::Relation;

#[derive(Clone, Copy)]
pub(super) struct Operator {
    pub spec: &'static OperatorSpec,
    pub role: Role,
    /// Builds the main output, and hands the others to [`Call::outlet`].
    pub build: Build,
}

pub(super) type Build = fn(&Call) -> Result<Relation>;

/// What an operator does beside turning inputs into outputs.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Plain,
    /// Inspection pins its rows, which become its first input.
    Source(fn(&Settings, &Site) -> Result<TypedSource>),
    /// It runs even if nothing reads its rows.
    Check,
    /// The commit writes its rows to a file.
    File(fn(&Settings) -> Result<Destination>),
    /// This helper, given the same settings and inputs, finds rows to add to its table.
    AddsMembers(&'static str),
}

/// Where a source is pinned.
pub(crate) struct Site<'a> {
    pub warehouse: &'a str,
    /// A scratch file that it may write.
    pub file: Location,
    /// Of a stream, the events to take; `None` for all.
    pub events: Option<EventSelection>,
}

pub(crate) struct Destination {
    pub file: RowFileOptions,
    pub replaces: bool,
}
