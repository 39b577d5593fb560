//! Operators that give facts the surrogate keys that a dimension has after this run.

use datafusion::common::JoinType;
use datafusion::functions_window::expr_fn::lead;
use lockstep_plan::same_name;
use lockstep_warehouse::{VALID_FROM, VALID_TO, instant_type};

use super::columns::date_column;
use super::lookups::{handle_missing, one_per_key, value_of};
use super::prelude::*;
use crate::flows::algebra::{JoinedRelation, KeyPair};
use crate::flows::erased::is_erased;

/// The facts, with each alias replaced by its identity. The aliases, if any, are the second input.
fn resolved(call: &Call, has_aliases: bool) -> Result<Relation> {
    let names = call.pairs("alias");
    let name = |end: &str| names.iter().find(|(own, _)| *own == end).map(|(_, name)| *name);
    let (from, to) = match (name("from").zip(name("to")), &call.pairs("on")[..]) {
        _ if names.is_empty() && !has_aliases => return Ok(call.input(0)),
        (Some((from, to)), [_]) if has_aliases && names.len() == 2 => {
            (call.named("alias", 1, from)?, call.named("alias", 1, to)?)
        }
        _ => {
            return Err(Error::input(
                "aliases need a second input, the setting `alias`, and a key of one column",
            )
            .hint(
                "write it as in: input: [facts, aliases], on: [id], alias: {from: old_id, to: id}",
            ));
        }
    };
    let aliases = one_per_key(call, 1, std::slice::from_ref(&from), false)?;
    let others = aliases.clone().filter(from.value.clone().not_eq(to.value.clone()))?;
    let chained = aliases.join(others, JoinType::Left, &[(to.clone(), from.clone())], false)?;
    let error =
        call.error("an alias leads to another alias", "let each alias name the identity itself");
    let aliases =
        chained.rows.refuse(chained.is_matched, &error, vec![from.shown(), to.shown()])?;

    let own = call.named("on", 0, call.pairs("on")[0].0)?;
    let JoinedRelation { mut rows, right, is_matched, .. } =
        call.input(0).join(aliases, JoinType::Left, &[(own.clone(), from)], false)?;
    rows.set(&own.name, rows.either(&own.name, is_matched, value_of(&right, &to.name), own.value)?);
    rows.materialise()
}

/// Finds the identities that an `id_resolve` will look for, under the table's names.
pub fn members(call: &Call) -> Result<Relation> {
    let (mut rows, mut key) = (resolved(call, call.inputs.len() == 2)?, Vec::new());
    for (ours, theirs) in call.pairs("on") {
        let value = call.named("on", 0, ours)?.value;
        rows = rows.filter(value.clone().is_not_null())?;
        key.push(NamedExpr::new(theirs, value));
    }
    if key.is_empty() {
        return Err(
            Error::input("`on` names no column").hint("name the columns of the table's key")
        );
    }
    rows.group(&key, Vec::new(), false)
}

/// Gives a table's own rows, and then the members of each other input that it lacks.
pub fn with_members(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    for members in call.inputs[1..].iter().cloned() {
        let pair = |it: &NamedExpr| Ok((it.clone(), call.named("on", 0, &it.name)?));
        let keys: Vec<_> = members.columns.iter().map(pair).collect::<Result<_>>()?;
        let unknown = members.join(rows.clone(), JoinType::LeftAnti, &keys, false)?.rows;
        let estimate = rows.estimate.max(unknown.estimate);
        rows = Relation { estimate, ..Relation::union(vec![rows, unknown])? };
    }
    Ok(rows)
}

pub fn surrogate_key(call: &Call) -> Result<Relation> {
    assign(call, call.input(0), call.keys(1)?)
}

pub fn id_resolve(call: &Call) -> Result<Relation> {
    let table = call.inputs.len() - 1;
    let (keys, key) = (call.keys(table)?, &call.step.layout.key);
    if keys.len() != key.len() || !is_whole_key(call, &keys) {
        return Err(Error::input(format!("`on` is not the key of {}", call.label(table)))
            .hint(format!("its key is: {}", key.join(", "))));
    }
    assign(call, resolved(call, table == 2)?, keys)
}

fn is_whole_key(call: &Call, keys: &[KeyPair]) -> bool {
    call.step.layout.key.iter().all(|name| keys.iter().any(|(_, it)| same_name(&it.name, name)))
}

fn assign(call: &Call, facts: Relation, keys: Vec<KeyPair>) -> Result<Relation> {
    let (input, layout) = (call.inputs.len() - 1, &call.step.layout);
    let (mut table, label) = (call.input(input), call.label(input));
    let Some(surrogate) = &layout.surrogate_key else {
        return Err(Error::input(format!("{label} has no surrogate key"))
            .hint("give it one with `surrogate_key: NAME`"));
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = keys.iter().cloned().unzip();
    let time = call
        .optional("at")
        .map(|_| date_column(call, "at"))
        .transpose()?
        .filter(|_| layout.versioned);
    if time.is_some() {
        // The first version reaches back without limit, and each lasts until the next, so any time
        // has exactly one.
        let start = cast(table.column(&label, VALID_FROM)?.value.clone(), instant_type());
        let order = vec![start.clone().sort(true, false)];
        let end = table.window(lead(start.clone(), Some(1), None), &theirs, order.clone())?;
        table.order = order;
        let is_later = table.rank(&theirs, false)?.gt(lit(1_i64));
        table.set(VALID_FROM, choose([(is_later, start)], null()));
        table.set(VALID_TO, end);
    } else if layout.versioned {
        let is_current = table.column(&label, VALID_TO)?.value.clone().is_null();
        table = table.filter(is_current)?;
    }
    if !is_whole_key(call, &keys) {
        let error =
            call.error(format!("{label} has several rows for one key"), "match its whole key");
        table = table.unique(&theirs, &error)?;
    }
    let was_valid = |version: &ColumnList| {
        let time = cast(time?.0, instant_type());
        let [start, end] = [VALID_FROM, VALID_TO].map(|name| value_of(version, name));
        // A fact without a time belongs to the last version.
        Some(start.gt(time.clone()).is_not_true().and(end.clone().is_null().or(time.lt(end))))
    };
    let JoinedRelation { rows, right, is_matched, .. } =
        facts.join_where(table, JoinType::Left, &keys, true, was_valid)?;
    let key = keys.iter().map(|(ours, theirs)| (theirs.name.clone(), ours.value.clone()));
    let erased = is_erased(&call.step.erased, is_matched.clone(), key.collect())?;
    // DataFusion may evaluate two filters together, so the first cannot hide rows from the second.
    let missing = !erased.iter().cloned().fold(is_matched, Expr::or);
    let rows = handle_missing(call, rows, missing, &format!("no match in {label}"), &ours)?;
    let mut rows = erased.into_iter().try_fold(rows, |rows, erased| rows.filter(!erased))?;
    rows.set(call.optional("as").unwrap_or(surrogate), value_of(&right, surrogate));
    Ok(rows)
}
