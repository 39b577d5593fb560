//! The library. To add an operator, add its entry to the `OPERATORS` of the file where it belongs.

mod columns;
mod dimensions;
mod files;
mod groups;
mod joins;
mod lookups;
mod routes;
mod sources;
mod sql;

use lockstep_plan::Result;

use super::catalogue::{Operator, unknown};

const LIBRARY: &[&[Operator]] = &[
    sources::OPERATORS,
    routes::OPERATORS,
    columns::OPERATORS,
    joins::OPERATORS,
    lookups::OPERATORS,
    groups::OPERATORS,
    dimensions::OPERATORS,
    sql::OPERATORS,
    files::OPERATORS,
];

/// Steps that no plan names as an activity.
const HELPERS: &[&Operator] = &[&sources::READER, &dimensions::MEMBERS, &dimensions::UNION_MEMBERS];

pub(super) const READ: &str = "read";
pub(super) const EVENTS: &str = "events";
pub(super) const WAREHOUSE: &str = "warehouse";
pub(super) const WITH_MEMBERS: &str = "with_members";

/// Every operator that a plan may name, beside `read`, `compare`, `apply` and `placeholder`.
pub fn operators() -> impl Iterator<Item = &'static Operator> + Clone {
    LIBRARY.iter().copied().flatten()
}

pub(super) fn find(name: &str) -> Result<&'static Operator> {
    let known = operators().map(|operator| operator.name);
    let found = operators().find(|operator| operator.name == name);
    found.ok_or_else(|| unknown(format!("unknown operator `{name}`"), name, known))
}

/// Also those that only Lockstep adds to a graph.
pub(super) fn find_any(name: &str) -> Result<&'static Operator> {
    HELPERS.iter().copied().find(|helper| helper.name == name).map_or_else(|| find(name), Ok)
}

/// What every file of operators needs.
mod prelude {
    pub use arrow::datatypes::DataType;
    pub use datafusion::logical_expr::{Expr, cast, lit};
    pub use itertools::Itertools;
    pub use lockstep_plan::{Error, Result, Shape};

    pub(in crate::flows) use crate::flows::call::Call;
    pub(in crate::flows) use crate::flows::catalogue::{
        Kind, Operator, Outlets, Parameter, REJECTED, Role,
    };
    pub(in crate::flows) use crate::flows::column_list::{ColumnList, NamedExpr};
    pub(in crate::flows) use crate::flows::expression::{choose, null};
    pub(in crate::flows) use crate::flows::relation::Relation;
}
