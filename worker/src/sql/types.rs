//! Gives expressions their final types before anything is decided by those types.
//!
//! Until DataFusion's analyser has run, a CASE or a UNION claims the type of its first branch. A
//! rule for integers would then cut the fractions off `case when x then 1 else 0.5 end`.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::functions::Strict;

/// Resolves one part of an expression, whose own parts are already resolved.
pub(crate) fn resolve_part(part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    resolve_case(part, schema)?.transform_data(|part| widen_integers(part, schema))
}

fn resolve_case(part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::Case(_) = part else { return Ok(Transformed::no(part)) };
    let coerced = Strict::throughout(part, schema)?.rewrite(&mut TypeCoercionRewriter::new(schema));
    Ok(Transformed::yes(coerced?.data))
}

/// Integers add, subtract and multiply in 64 bits, however narrow their columns are.
pub(crate) fn widen_integers(part: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Minus, Multiply, Plus};
    let is_integer = |it: &Expr| it.get_type(schema).is_ok_and(|it| it.is_integer());
    let is_narrow =
        |it: &Expr| it.get_type(schema).is_ok_and(|it| it.is_integer() && it != DataType::Int64);
    let whole = |it: &Expr| it.clone().cast_to(&DataType::Int64, schema);
    Ok(match &part {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right })
            if is_narrow(right) && is_integer(left) && is_narrow(&part) =>
        {
            Transformed::yes(binary_expr(whole(left)?, *op, whole(right)?))
        }
        _ => Transformed::no(part),
    })
}

/// Resolves every expression of a query. Its columns keep their names.
pub(crate) fn resolve_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    // The columns of a recursive query are fixed already, so an overflow there stays an error.
    let is_recursive = plan.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
    let resolve = if is_recursive { resolve_case } else { resolve_part };
    let resolved = plan.transform_up_with_subqueries(|node| {
        let node = match node {
            LogicalPlan::Values(_) => return Ok(Transformed::no(node)),
            LogicalPlan::Union(union) => TypeCoercionRewriter::coerce_union(union)?,
            other => other,
        };
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_up(|part| resolve(part, &schema))?.update_data(|it| name.restore(it)))
        })?;
        node.data.recompute_schema().map(Transformed::yes)
    });
    Ok(resolved?.data)
}
