//! DataFusion's sum of integers wraps around. Here it is taken as a decimal, and must then fit.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast};

/// Holds any integer, and its sum holds ten digits more.
const WIDE: DataType = DataType::Decimal128(20, 0);

/// Rewrites one node of a plan. Its columns keep their names and types.
pub(crate) fn checked(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &node {
        LogicalPlan::Aggregate(it) => it.input.schema().clone(),
        LogicalPlan::Window(it) => it.input.schema().clone(),
        _ => return Ok(Transformed::no(node)),
    };
    let widen = |mut part: Expr| {
        let arguments = match &mut part {
            Expr::AggregateFunction(call) if call.func.name() == "sum" => &mut call.params.args[..],
            Expr::WindowFunction(call) if call.fun.name() == "sum" => &mut call.params.args[..],
            _ => &mut [],
        };
        let [value] = arguments else { return Ok(Transformed::no(part)) };
        if !value.get_type(&input)?.is_integer() {
            return Ok(Transformed::no(part));
        }
        *value = cast(value.clone(), WIDE);
        Ok(Transformed::yes(part))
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
