//! Operators that choose which rows go where, and in what order.

use datafusion::functions::string::expr_fn::concat_ws;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use lockstep_plan::same_name;

use super::prelude::*;
use crate::flows::expression::equals_text;

/// Says why a row was rejected.
pub const REASON: &str = "_reason";

/// Filters the rows, and guesses that half of them remain.
fn keep(rows: Relation, condition: Expr) -> Result<Relation> {
    Relation { estimate: rows.estimate.div_ceil(2), ..rows }.filter(condition)
}

pub fn filter(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    let condition = call.condition(&mut rows, "where", call.text("where"))?;
    call.outlet(REJECTED, || keep(rows.clone(), condition.clone().is_not_true()))?;
    keep(rows, condition)
}

pub fn router(call: &Call) -> Result<Relation> {
    let (mut rows, routes) = (call.input(0), call.pairs("routes"));
    let mut cases = Vec::new();
    for (number, (name, text)) in (1_i64..).zip(&routes) {
        cases.push((call.condition(&mut rows, name, text)?, lit(number)));
    }
    let route = choose(cases, lit(0_i64));
    for (number, (name, _)) in (1_i64..).zip(&routes) {
        call.outlet(name, || keep(rows.clone(), route.clone().eq(lit(number))))?;
    }
    keep(rows, route.eq(lit(0_i64)))
}

pub fn validate(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    let mut broken = Vec::new();
    for (reason, text) in call.pairs("rules") {
        broken.push((reason, call.condition(&mut rows, reason, text)?.is_not_true()));
    }
    if !call.is_wired(REJECTED) {
        let first = rows.columns.first().map(|column| column.name.clone());
        for (reason, is_broken) in broken {
            // The first column is the likeliest to tell which row it is.
            let used = is_broken.column_refs().into_iter().map(|it| it.name.clone()).collect_vec();
            let is_shown =
                |it: &&NamedExpr| used.iter().chain(&first).any(|name| same_name(name, &it.name));
            let shown = rows.columns.iter().filter(is_shown).map(NamedExpr::shown).collect();
            let hint =
                format!("correct the row, or load `{}.rejected` into a table", call.step.name);
            rows = rows.refuse(
                is_broken,
                &call.error(format!("a row breaks the rule `{reason}`"), hint),
                shown,
            )?;
        }
        return Ok(rows);
    }
    let conditions = || broken.iter().map(|(_, is_broken)| is_broken.clone());
    call.outlet(REJECTED, || {
        let mut rejected = keep(rows.clone(), disjunction(conditions()).unwrap_or(lit(false)))?;
        let reasons =
            broken.iter().map(|(reason, it)| choose([(it.clone(), lit(*reason))], null()));
        rejected.set(REASON, concat_ws(lit("; "), reasons.chain([null()]).collect()));
        Ok(rejected)
    })?;
    rows.filter(conjunction(conditions().map(|is_broken| !is_broken)).unwrap_or(lit(true)))
}

pub fn slice(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    for (name, text) in call.entries("at") {
        let value = call.named("at", 0, name)?.value;
        let is_there = equals_text(value.clone(), &rows.type_of(&value)?, text);
        rows = keep(rows, is_there)?;
    }
    match call.columns("columns")? {
        columns if columns.is_empty() => Ok(rows),
        columns => Ok(Relation { columns: columns.into_iter().collect(), ..rows }),
    }
}

pub fn sort(call: &Call) -> Result<Relation> {
    let (mut rows, mut keys) = (call.input(0), Vec::new());
    for (mut text, _) in call.entries("by") {
        let mut ends_in = |word: &str| {
            let (rest, last) = text.trim_end().rsplit_once(char::is_whitespace).unwrap_or_default();
            let found = last.eq_ignore_ascii_case(word) && call.inputs[0].find(text).is_none();
            text = if found { rest } else { text };
            found
        };
        let nulls_first = [("first", true), ("last", false)].into_iter().find(|it| ends_in(it.0));
        if nulls_first.is_some() && !ends_in("nulls") {
            return Err(Error::input("`by`: `first` and `last` must follow `nulls`")
                .hint("write it as in: total desc nulls last"));
        }
        let descends = !ends_in("asc") && ends_in("desc");
        let value = match rows.find(text) {
            Some(_) => call.named("by", 0, text)?.value,
            None => call.expression(&mut rows, "by", text)?,
        };
        let value = crate::sql::functions::canonical(value.clone(), &rows.type_of(&value)?);
        keys.push(value.sort(!descends, nulls_first.map_or(descends, |(_, first)| first)));
    }
    keys.append(&mut rows.order);
    Ok(Relation { order: keys, ..rows })
}

pub fn distinct(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    let by = Some(call.columns("by")?)
        .filter(|by| !by.is_empty())
        .unwrap_or_else(|| rows.columns.to_vec());
    // Hashing is far quicker than sorting, and will do if one value says which row came first.
    if let [key] = &rows.order.clone()[..]
        && key.asc
        && !key.nulls_first
        && rows.columns.without(&by).is_empty()
    {
        let first =
            NamedExpr::new("", datafusion::functions_aggregate::expr_fn::min(key.expr.clone()));
        let (columns, estimate) = (rows.columns.clone(), rows.estimate);
        let mut groups = rows.group(&columns, vec![first], false)?;
        let first = groups.columns.split_off(columns.len()).into_iter();
        groups.order = first.map(|first| key.with_expr(first.value)).collect();
        return Ok(Relation { estimate, ..groups });
    }
    let place = rows.rank(&by, false)?;
    rows.filter(place.eq(lit(1_i64)))
}
