//! The SQL expressions in a node's settings, and the types that values take in a flow.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast, lit};
use datafusion::sql::sqlparser::ast::{DataType as SqlType, TimezoneInfo};
use lockstep_diff::values::{common_type, plain_type};
use lockstep_plan::Result;

use super::errors::planning_error;
use crate::sql;
use crate::sql::functions::mismatch;
use crate::sql::types::resolve_part;

/// Aggregates that DataFusion refuses for a column which has held no value, and so has no type.
const NUMERIC_AGGREGATES: [&str; 7] =
    ["sum", "avg", "median", "stddev", "stddev_pop", "var", "var_pop"];

pub(super) fn parse(state: &SessionState, text: &str, columns: &DFSchema) -> Result<Expr> {
    let give_type = |mut part: Expr| {
        if let Expr::AggregateFunction(call) = &mut part
            && let [value] = &mut call.params.args[..]
            && NUMERIC_AGGREGATES.contains(&call.func.name())
            && value.get_type(columns)?.is_null()
        {
            *value = cast(value.clone(), DataType::Int64);
        }
        resolve_part(part, columns)
    };
    let expr = state.create_logical_expr_from_sql_expr(sql::expression(text)?, columns);
    expr.and_then(|expr| expr.unalias_nested().data.transform_up(give_type))
        .data()
        .map_err(planning_error)
}

/// Gives SQL's timestamps the warehouse's microseconds. DataFusion's own end in the year 2262.
#[derive(Debug)]
pub(super) struct Microseconds;

impl TypePlanner for Microseconds {
    fn plan_type_field(&self, written: &SqlType) -> datafusion::error::Result<Option<FieldRef>> {
        let SqlType::Timestamp(None, zone) = written else { return Ok(None) };
        let zone =
            matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone).then(|| "UTC".into());
        Ok(Some(Field::new("", DataType::Timestamp(TimeUnit::Microsecond, zone), true).into()))
    }
}

pub(super) fn contains(expr: &Expr, is_sought: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(is_sought(part))).unwrap_or(true)
}

/// Whether no value can make the expression fail, so that it may run before another node's filter.
pub(super) fn is_safe(expr: &Expr) -> bool {
    use Operator::*;
    !contains(expr, |part| match part {
        Expr::BinaryExpr(it) => !matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or),
        Expr::Cast(it) => !matches!(*it.expr, Expr::Literal(..)),
        Expr::Column(_) | Expr::Literal(..) | Expr::Not(_) | Expr::Like(_) => false,
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::InList(_) | Expr::Between(_) => false,
        _ => true,
    })
}

/// The value of the first condition that holds.
pub(super) fn choose(cases: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Expr) -> Expr {
    let cases: Vec<_> = cases.into_iter().map(|(when, then)| (when.into(), then.into())).collect();
    match cases.is_empty() {
        true => otherwise,
        false => Expr::Case(Case::new(None, cases, Some(otherwise.into()))),
    }
}

pub(super) fn null() -> Expr {
    lit(ScalarValue::Null)
}

/// Compares a value with text from a plan. Numbers compare by value, never after rounding.
pub(super) fn equals_text(value: Expr, data_type: &DataType, text: Option<&str>) -> Expr {
    let Some(text) = text else { return value.is_null() };
    let wanted = match data_type {
        DataType::Null => return lit(false),
        DataType::Decimal128(_, scale) => {
            let digits = text.split_once('.').map_or(0, |(_, digits)| digits.len().min(38));
            DataType::Decimal128(38, (digits as i8).max(*scale))
        }
        other => other.clone(),
    };
    value.eq(cast(lit(text), wanted))
}

/// The type in which values of this type pass from node to node.
pub(super) fn flow_type(data_type: &DataType) -> DataType {
    match plain_type(data_type) {
        DataType::Utf8 => DataType::Utf8View,
        // A literal such as 1e3 has a negative scale, which Parquet cannot store.
        DataType::Decimal128(_, ..0) => DataType::Decimal128(38, 0),
        other => other,
    }
}

/// The type that holds both, unless only text would.
pub(super) fn unify(what: impl std::fmt::Display, a: &DataType, b: &DataType) -> Result<DataType> {
    let common = common_type(a, b);
    let is_text = |it: &DataType| it.is_string() || it.is_null();
    if common.is_string() && !(is_text(a) && is_text(b)) {
        return Err(mismatch(what, a, b));
    }
    Ok(flow_type(&common))
}
