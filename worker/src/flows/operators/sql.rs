//! The operator for whatever the others cannot say: one SELECT over the node's inputs.

use std::sync::Arc;

use datafusion::catalog::view::ViewTable;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Projection, SortExpr, ident};
use datafusion::prelude::SessionContext;
use lockstep_plan::{fold_name, unknown_name};

use super::prelude::*;
use crate::flows::errors::planning_error;
use crate::flows::relation::HIDDEN;
use crate::sql::Query;

pub fn sql(call: &Call) -> Result<Relation> {
    let (query, session) =
        (Query::parse(call.text("query"))?, SessionContext::new_with_state(call.state.clone()));
    let mut inputs = Vec::new();
    for (at, port) in call.step.inputs.iter().enumerate() {
        inputs.push((fold_name(&port.to_string()), at));
        inputs.push((if at == 0 { "input".to_owned() } else { format!("input{}", at + 1) }, at));
    }
    for name in query.tables(&session)? {
        let Some(&(_, at)) = inputs.iter().find(|(known, _)| *known == name) else {
            let known = inputs.iter().map(|(known, _)| known.as_str());
            return Err(unknown_name(
                format!("the query reads `{name}`, which is no input of the node"),
                &name,
                known,
            ));
        };
        let visible = call.inputs[at].columns.iter().map(|it| it.value.clone()).collect_vec();
        let view = ViewTable::new(call.input(at).then(|plan| plan.project(visible))?.plan, None);
        // Nodes share the catalog, so an earlier one may have left a table of this name.
        session.deregister_table(TableReference::bare(&*name)).ok();
        session.deregister_table(&*name).ok();
        crate::sql::register(&session, &name, Arc::new(view)).map_err(planning_error)?;
        call.uses.borrow_mut().extend(call.inputs[at].names().iter().map(|it| fold_name(it)));
    }
    let plan = futures::executor::block_on(query.plan(call.state));
    // Only the analyser gives the query's columns their final types.
    let analyse = |plan| {
        call.state.analyzer().execute_and_check(plan, call.state.config_options(), |_, _| {})
    };
    let plan = plan.and_then(analyse).map_err(planning_error)?;
    let note_volatile = |plan: &LogicalPlan| {
        // Rows in no order, or tied in one, may be cut off or numbered differently each time.
        let may_tie = matches!(plan, LogicalPlan::Limit(_) | LogicalPlan::Window(_));
        if may_tie || plan.expressions().iter().any(Expr::is_volatile) {
            call.is_volatile.set(true);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(note_volatile).map_err(planning_error)?;

    let spelled = |folded: &str| {
        let of_input = call.inputs.iter().find_map(|rows| rows.find(folded)).map(|it| &it.name);
        query.spelling(folded).or(of_input).map_or(folded, |name| name).to_owned()
    };
    let columns =
        plan.schema().columns().into_iter().map(|it| NamedExpr::new(spelled(&it.name), it.into()));
    let (columns, estimate) =
        (columns.collect(), call.inputs.iter().map(|rows| rows.estimate).max());
    let (plan, order) = match with_order(&plan).map_err(planning_error)? {
        Some(ordered) => ordered,
        None => (plan, Vec::new()),
    };
    let mut rows = Relation::new(plan, columns, order, estimate.unwrap_or(1));
    rows.order_by_values()?;
    Ok(rows)
}

/// The plan with the keys of its ORDER BY as further columns, if it has one.
fn with_order(
    plan: &LogicalPlan,
) -> datafusion::error::Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let input = match plan {
        LogicalPlan::Sort(sort) => {
            let name = |at: usize| format!("{HIDDEN}sorted_{at}");
            let keys =
                sort.expr.iter().enumerate().map(|(at, key)| key.expr.clone().alias(name(at)));
            let values = plan.schema().columns().into_iter().map(Expr::Column).chain(keys);
            let order =
                sort.expr.iter().enumerate().map(|(at, key)| key.with_expr(ident(name(at))));
            let plan = LogicalPlanBuilder::from(plan.clone()).project(values)?.build()?;
            return Ok(Some((plan, order.collect())));
        }
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::Limit(limit) => &limit.input,
        _ => return Ok(None),
    };
    let Some((input, order)) = with_order(input)? else { return Ok(None) };
    let plan = match plan {
        LogicalPlan::Projection(projection) => {
            let values = projection.expr.iter().chain(order.iter().map(|key| &key.expr));
            LogicalPlan::Projection(Projection::try_new(values.cloned().collect(), input.into())?)
        }
        limit => limit.with_new_exprs(limit.expressions(), vec![input])?,
    };
    Ok(Some((plan, order)))
}
