//! Aggregates that do not wrap around, and do not depend on the order of their rows.
//!
//! DataFusion's sum of integers wraps. Here it is taken as a decimal, and must then fit. Its sums of
//! floats round at each step, so each run would differ in the last digits. Here they are exact.

mod aggregate;
mod exact;
mod statistic;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_aggregate::percentile_cont::percentile_cont_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, LogicalPlan, Projection, WindowFunctionDefinition, cast,
};
use itertools::Itertools;

use self::statistic::STATISTICS;

/// This type holds any integer, and its sum holds ten digits more.
const WIDE: DataType = DataType::Decimal128(20, 0);

/// The functions that a peer needs to run a rewritten plan.
pub(crate) fn functions() -> impl Iterator<Item = Arc<AggregateUDF>> {
    STATISTICS.into_iter().map(aggregate::function)
}

/// Changes a call whose value has the type `result`, and says whether it had to.
fn replace(
    function: &mut Arc<AggregateUDF>,
    arguments: &mut Vec<Expr>,
    result: &DataType,
    input: &DFSchema,
) -> Result<bool> {
    let types: Vec<_> = arguments.iter().map(|it| it.get_type(input)).try_collect()?;
    let statistic = STATISTICS.into_iter().find(|(name, _)| *name == function.name());
    let (cast_arguments, to) = match (function.name(), statistic, &types[..]) {
        ("sum", _, [value]) if value.is_integer() => (1, WIDE),
        (_, Some(statistic), _)
            if result.is_floating() && types.iter().all(DataType::is_numeric) =>
        {
            *function = aggregate::function(statistic);
            (types.len(), DataType::Float64)
        }
        // A sketch depends on the order of its rows.
        ("approx_median", ..) => {
            *function = median_udaf();
            (1, DataType::Float64)
        }
        ("approx_percentile_cont", ..) => {
            *function = percentile_cont_udaf();
            arguments.truncate(2);
            (1, DataType::Float64)
        }
        _ => return Ok(false),
    };
    arguments.iter_mut().take(cast_arguments).for_each(|it| *it = cast(it.clone(), to.clone()));
    Ok(true)
}

/// Rewrites one node of a plan. Its columns keep their names and types.
pub(crate) fn make_exact(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &node {
        LogicalPlan::Aggregate(it) => it.input.schema().clone(),
        LogicalPlan::Window(it) => it.input.schema().clone(),
        _ => return Ok(Transformed::no(node)),
    };
    let widen = |mut part: Expr| {
        if !matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_)) {
            return Ok(Transformed::no(part));
        }
        let result = part.get_type(&input)?;
        let is_replaced = match &mut part {
            Expr::AggregateFunction(call) => {
                replace(&mut call.func, &mut call.params.args, &result, &input)?
            }
            Expr::WindowFunction(call) => match &mut **call {
                WindowFunction {
                    fun: WindowFunctionDefinition::AggregateUDF(function),
                    params,
                } => replace(function, &mut params.args, &result, &input)?,
                _ => false,
            },
            _ => false,
        };
        Ok(Transformed::new_transformed(part, is_replaced))
    };
    let (columns, names) = (node.schema().clone(), NamePreserver::new(&node));
    let widened = node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(widen)?.update_data(|expr| name.restore(expr)))
    })?;
    if !widened.transformed {
        return Ok(widened);
    }
    let wide = widened.data.recompute_schema()?;
    let narrowed = columns.iter().zip(wide.schema().fields()).map(|((table, field), now)| {
        let value = Expr::from((table, field));
        match now.data_type() == field.data_type() {
            true => value,
            false => cast(value, field.data_type().clone()).alias(field.name()),
        }
    });
    let narrowed = Projection::try_new(narrowed.collect(), Arc::new(wide))?;
    Ok(Transformed::yes(LogicalPlan::Projection(narrowed)))
}
