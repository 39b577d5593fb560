//! The implementation of each operator that `lockstep_plan::Op` defines.

mod columns;
mod dimensions;
mod files;
mod groups;
mod joins;
mod lookups;
mod routes;
mod sources;
mod sql;

use lockstep_plan::{Op, OperatorSpec, Result, Shape, unknown_name};

use super::catalogue::{Build, Operator, Role};
use super::relation::Relation;

pub(super) const READ: &str = "read";
pub(super) const EVENTS: &str = "events";
pub(super) const WAREHOUSE: &str = "warehouse";
pub(super) const WITH_MEMBERS: &str = "with_members";
const MEMBERS: &str = "members";

const PASS_ON: Build = |call| Ok(call.input(0));

/// The operators that Lockstep adds to a graph, and that no plan names as an activity.
static HELPERS: [(OperatorSpec, Build); 3] = [
    (OperatorSpec { inputs: 0..=0, ..helper(READ, Shape::Source) }, PASS_ON),
    (helper(MEMBERS, Shape::Blocking), dimensions::members),
    (helper(WITH_MEMBERS, Shape::Join), dimensions::with_members),
];

const fn helper(name: &'static str, shape: Shape) -> OperatorSpec {
    OperatorSpec { name, shape, ..OperatorSpec::DEFAULT }
}

fn implementation(op: Op) -> Operator {
    let with_role = |role, build: Build| Operator { spec: op.spec(), role, build };
    let plain = |build: Build| with_role(Role::Plain, build);
    match op {
        Op::Warehouse => plain(sources::warehouse),
        Op::Events => with_role(Role::Source(sources::events), PASS_ON),
        Op::Values => with_role(Role::Source(sources::values), PASS_ON),
        Op::Series => plain(sources::series),
        Op::Splitter => plain(PASS_ON),
        Op::Filter => plain(routes::filter),
        Op::Router => plain(routes::router),
        Op::Validate => with_role(Role::Check, routes::validate),
        Op::Slice => plain(routes::slice),
        Op::Sort => plain(routes::sort),
        Op::Distinct => plain(routes::distinct),
        Op::Union => plain(|call| Relation::union(call.inputs.clone())),
        Op::Project => plain(columns::project),
        Op::Function => plain(columns::function),
        Op::Number => plain(columns::number),
        Op::DateDiff => plain(columns::date_diff),
        Op::Join => plain(joins::join),
        Op::Diff => plain(joins::diff),
        Op::Lookup => plain(lookups::lookup),
        Op::Currency => plain(lookups::currency),
        Op::Aggregate | Op::Rollup => plain(groups::aggregate),
        Op::Pivot => plain(groups::pivot),
        Op::Unpivot => plain(groups::unpivot),
        Op::SurrogateKey => plain(dimensions::surrogate_key),
        Op::IdResolve => with_role(Role::AddsMembers(MEMBERS), dimensions::id_resolve),
        Op::Sql => plain(sql::sql),
        Op::AppendFile => with_role(Role::File(files::destination), PASS_ON),
    }
}

/// An operator that a plan may name.
pub(super) fn find(name: &str) -> Result<Operator> {
    let known = Op::ALL.iter().map(|op| op.spec().name);
    let unknown = || unknown_name(format!("unknown operator `{name}`"), name, known);
    Op::named(name).map(implementation).ok_or_else(unknown)
}

/// An operator that a plan may name, or a helper.
pub(super) fn find_any(name: &str) -> Result<Operator> {
    match HELPERS.iter().find(|(spec, _)| spec.name == name) {
        Some((spec, build)) => Ok(Operator { spec, role: Role::Plain, build: *build }),
        None => find(name),
    }
}

/// What every file of operators needs.
mod prelude {
    pub use arrow::datatypes::DataType;
    pub use datafusion::logical_expr::{Expr, cast, lit};
    pub use itertools::Itertools;
    pub use lockstep_plan::{Error, REJECTED, Result};

    pub(in crate::flows) use crate::flows::call::Call;
    pub(in crate::flows) use crate::flows::column_list::{ColumnList, NamedExpr};
    pub(in crate::flows) use crate::flows::expression::{choose, null};
    pub(in crate::flows) use crate::flows::relation::Relation;
}
