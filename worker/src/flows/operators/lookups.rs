//! Operators that find one match for each row. A row without one fails the run, unless the plan
//! says what else becomes of it.

use datafusion::common::JoinType;
use lockstep_diff::values::type_name;

use super::prelude::*;
use super::routes::REASON;
use crate::flows::algebra::{JoinedRelation, KeyPair};
use crate::flows::errors::planning_error;
use crate::flows::expression::unify;
use crate::sql::types::widen_integers;

/// Applies the `missing` setting to the rows without a match, and returns those that go on. `lack`
/// tells what they lack, and `key` which values were looked for.
pub fn handle_missing(
    call: &Call,
    rows: Relation,
    missing: Expr,
    lack: &str,
    key: &[NamedExpr],
) -> Result<Relation> {
    let said = call.step.settings.get("missing").is_some();
    let rule = match call.word("missing") {
        _ if !said && call.is_wired(REJECTED) => "reject",
        _ if !said && !call.entries("default").is_empty() => "null",
        rule => rule,
    };
    let outlet = format!("{}.{REJECTED}", call.step.name);
    match (rule, call.is_wired(REJECTED)) {
        ("reject", true) => {
            let mut rejected = rows.clone().filter(missing.clone())?;
            rejected.set(REASON, lit(lack));
            call.outlet(REJECTED, || Ok(rejected))?;
            rows.filter(!missing)
        }
        ("reject", false) => {
            Err(Error::input(format!("nothing reads `{outlet}`, so rejected rows would be lost"))
                .hint(format!("load them into a table with `input: {outlet}`")))
        }
        (_, true) => Err(Error::input(format!("`{outlet}` is read, but `missing` is {rule}"))
            .hint("set `missing: reject`")),
        ("null", false) => Ok(rows),
        (_, false) => {
            let error = call.error(lack, "add the missing row, or set `missing` to null or reject");
            rows.refuse(missing, &error, key.iter().map(NamedExpr::shown).collect())
        }
    }
}

/// An input with at most one row for each key that can match.
pub fn one_per_key(
    call: &Call,
    input: usize,
    key: &[NamedExpr],
    nulls_equal: bool,
) -> Result<Relation> {
    let mut rows = call.input(input);
    for column in key.iter().filter(|_| !nulls_equal) {
        rows = rows.filter(column.value.clone().is_not_null())?;
    }
    match call.word("duplicates") {
        word @ ("first" | "last") => {
            let place = rows.rank(key, word == "last")?;
            rows.filter(place.eq(lit(1_i64)))
        }
        _ => {
            let message = format!("{} has several rows for one key", call.label(input));
            rows.unique(key, &call.error(message, "remove all but one, as `distinct` does"))
        }
    }
}

fn find(call: &Call, keys: &[KeyPair]) -> Result<(JoinedRelation, Vec<NamedExpr>)> {
    let ((ours, theirs), nulls_equal): ((Vec<_>, Vec<_>), _) =
        (keys.iter().cloned().unzip(), call.flag("nulls_equal"));
    let table = one_per_key(call, 1, &theirs, nulls_equal)?;
    Ok((call.input(0).join(table, JoinType::Left, keys, nulls_equal)?, ours))
}

pub fn value_of(columns: &ColumnList, name: &str) -> Expr {
    columns.find(name).map_or_else(null, |it| it.value.clone())
}

pub fn lookup(call: &Call) -> Result<Relation> {
    let keys = call.keys(1)?;
    let mut taken = Vec::new();
    for (name, theirs) in call.pairs("take") {
        taken.push((name.to_owned(), call.named("take", 1, theirs)?.name));
    }
    if call.step.settings.get("take").is_none() {
        let others = call.inputs[1]
            .names()
            .into_iter()
            .filter(|it| keys.iter().all(|key| key.1.name != *it));
        taken.extend(others.map(|name| (name.clone(), name)));
        if let Some((name, _)) = taken.iter().find(|(name, _)| call.inputs[0].find(name).is_some())
        {
            return Err(Error::input(format!("both inputs have a column `{name}`"))
                .hint(format!("say what to add with `take`, as in {{other_{name}: {name}}}")));
        }
    }
    let (JoinedRelation { rows, right, is_matched, .. }, key) = find(call, &keys)?;
    let lack = format!("no match in {}", call.label(1));
    let mut rows = handle_missing(call, rows, !is_matched.clone(), &lack, &key)?;
    let value = |(name, theirs): &(String, String)| NamedExpr::new(name, value_of(&right, theirs));
    let mut columns: ColumnList = taken.iter().map(value).collect();
    for (name, text) in call.pairs("default") {
        let Some(column) = columns.position(name).map(|at| &mut columns[at]) else {
            return Err(Error::input(format!("`default` names `{name}`, which is not taken"))
                .hint("add it to `take`"));
        };
        let (default, found) =
            (call.expression(&mut rows, name, text)?, rows.type_of(&column.value)?);
        let common = match &default {
            // A plain value takes the column's type, where that holds it.
            Expr::Literal(value, _)
                if value
                    .cast_to(&found)
                    .and_then(|it| it.cast_to(&value.data_type()))
                    .is_ok_and(|it| it == *value) =>
            {
                found
            }
            _ => unify(format!("the default of `{name}`"), &found, &rows.type_of(&default)?)?,
        };
        let matched = (is_matched.clone(), cast(column.value.clone(), common.clone()));
        column.value = choose([matched], cast(default, common));
    }
    columns.iter().for_each(|column| rows.set(&column.name, column.value.clone()));
    Ok(rows)
}

pub fn currency(call: &Call) -> Result<Relation> {
    let (amount, code) = (call.column("amount")?, call.column("currency")?);
    let rate = call.named("rate", 1, call.optional("rate").unwrap_or("rate"))?;
    for (input, column) in [&amount, &rate].into_iter().enumerate() {
        let found = call.inputs[input].type_of(&column.value)?;
        if !found.is_numeric() && !found.is_null() {
            let message =
                format!("type mismatch: `{}` is {}, not a number", column.name, type_name(&found));
            return Err(Error::input(message).hint("cast it, or declare its type where it is read"));
        }
    }
    let mut keys = vec![(code.clone(), call.named("currency", 1, &code.name)?)];
    if !call.entries("on").is_empty() {
        keys.extend(call.keys(1)?);
    }
    let (JoinedRelation { rows, right, .. }, key) = find(call, &keys)?;
    let (rate, is_home) =
        (value_of(&right, &rate.name), code.value.eq(lit(call.text("to"))).is_true());
    let missing =
        (!is_home.clone()).and(rate.clone().is_null()).and(amount.value.clone().is_not_null());
    let mut rows =
        handle_missing(call, rows, missing, &format!("no rate in {}", call.label(1)), &key)?;
    let one = match rows.type_of(&rate)? {
        DataType::Null => lit(1_i64),
        DataType::Decimal128(precision, scale) => {
            cast(lit(1_i64), DataType::Decimal128(precision.max(scale as u8 + 1), scale))
        }
        other => cast(lit(1_i64), other),
    };
    let converted = amount.value * choose([(is_home, one)], rate);
    let converted = widen_integers(converted, rows.plan.schema()).map_err(planning_error)?.data;
    rows.set(call.optional("as").unwrap_or(&amount.name), converted);
    Ok(rows)
}
