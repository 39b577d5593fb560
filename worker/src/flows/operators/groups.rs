//! Operators that change what one row stands for: groups of rows into one, and one into several.

use datafusion::common::JoinType;
use datafusion::functions_aggregate::expr_fn::{
    avg, count, first_value, last_value, max, min, sum,
};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};

use super::prelude::*;
use crate::flows::algebra::JoinedRelation;
use crate::flows::errors::planning_error;
use crate::flows::expression::{equals_text, unify};

pub fn aggregate(call: &Call) -> Result<Relation> {
    let (mut rows, by) = (call.input(0), call.columns("by")?);
    let mut set = Vec::new();
    for (name, text) in call.pairs("set") {
        set.push(NamedExpr::new(name, call.aggregate(&mut rows, name, text)?));
    }
    if by.is_empty() && set.is_empty() {
        return Err(Error::input("it has neither `by` nor `set`").hint("give one of them, or both"));
    }
    rows.group(&by, set, call.flag("subtotals"))
}

pub fn pivot(call: &Call) -> Result<Relation> {
    let (mut rows, by) = (call.input(0), call.columns("by")?);
    let (column, value) = (call.column("column")?, call.column("value")?.value);
    let (data_type, word) = (rows.type_of(&column.value)?, call.word("aggregate"));
    let places = call.entries("into").into_iter();
    let places =
        places.map(|(name, text)| (name, equals_text(column.value.clone(), &data_type, text)));
    let places = places.collect_vec();
    if word == "only" {
        let key = by.iter().chain([&column]).cloned().collect_vec();
        let is_wanted = places.iter().fold(lit(false), |any, (_, is_here)| any.or(is_here.clone()));
        let is_repeated = rows.rank(&key, false)?.gt(lit(1_i64)).and(is_wanted);
        let error = call.error(
            "several rows have a value for one cell",
            "say how to combine them, with `aggregate`",
        );
        rows = rows.refuse(is_repeated, &error, key.iter().map(NamedExpr::shown).collect())?;
    }
    let cell = |(name, is_here): (&str, Expr)| {
        let mut cell = match (word, value.clone()) {
            ("sum", value) => sum(value),
            ("min", value) => min(value),
            ("max" | "only", value) => max(value),
            ("avg", value) => avg(value),
            ("count", value) => count(value),
            ("first", value) => first_value(value, Vec::new()),
            (_, value) => last_value(value, Vec::new()),
        };
        if let Expr::AggregateFunction(call) = &mut cell {
            call.params.filter = Some(is_here.into());
        }
        NamedExpr::new(name, cell)
    };
    rows.group(&by, places.into_iter().map(cell).collect(), false)
}

pub fn unpivot(call: &Call) -> Result<Relation> {
    let (rows, columns) = (call.input(0), call.columns("columns")?);
    let mut common = DataType::Null;
    for column in &columns {
        common =
            unify(format!("column `{}`", column.name), &common, &rows.type_of(&column.value)?)?;
    }
    let labels = (0_i64..).zip(call.entries("columns"));
    let labels =
        labels.map(|(at, (name, label))| vec![lit(at), lit(label.unwrap_or(name))]).collect();
    let labels = LogicalPlanBuilder::values(labels)
        .and_then(LogicalPlanBuilder::build)
        .map_err(planning_error)?;
    let (count, both) =
        (columns.len() as u64, ["column1", "column2"].map(|it| NamedExpr::new(it, ident(it))));
    let labels = Relation::new(labels, both.into(), Vec::new(), count);
    let JoinedRelation { mut rows, right, .. } = rows.join(labels, JoinType::Inner, &[], false)?;
    let (number, label) = (right[0].value.clone(), right[1].value.clone());
    let cases = (0_i64..).zip(&columns);
    let cases =
        cases.map(|(at, it)| (number.clone().eq(lit(at)), cast(it.value.clone(), common.clone())));
    let value = choose(cases, cast(null(), common.clone()));
    rows.columns = rows.columns.without(&columns);
    rows.columns.push(NamedExpr::new(call.optional("name").unwrap_or("name"), label));
    rows.columns.push(NamedExpr::new(call.optional("value").unwrap_or("value"), value));
    rows.order.push(number.sort(true, false));
    Ok(Relation { estimate: rows.estimate.saturating_mul(count), ..rows })
}
