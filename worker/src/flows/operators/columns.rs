//! Operators that compute columns.

use arrow::datatypes::TimeUnit;
use datafusion::functions::datetime::expr_fn::{date_part, date_trunc};
use lockstep_diff::values::type_name;

use super::prelude::*;

pub fn project(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    if call.is_map("columns") {
        let mut columns = ColumnList::default();
        for (name, text) in call.pairs("columns") {
            let value = call.expression(&mut rows, name, text)?;
            let is_computed = rows.find(name).is_none_or(|it| it.value != value);
            columns.push(NamedExpr { name: name.to_owned(), value, is_computed });
        }
        rows.columns = columns;
    } else if !call.entries("columns").is_empty() {
        rows.columns = call.columns("columns")?.into_iter().collect();
    }
    rows.columns = rows.columns.without(&call.columns("drop")?);
    Ok(rows)
}

pub fn function(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    for (name, text) in call.pairs("set") {
        let value = call.expression(&mut rows, name, text)?;
        rows.set(name, value);
    }
    Ok(rows)
}

pub fn number(call: &Call) -> Result<Relation> {
    let mut rows = call.input(0);
    let place = rows.rank(&[], false)?;
    rows.set(call.text("column"), place.clone());
    Ok(Relation { order: vec![place.sort(true, false)], ..rows })
}

/// A column of dates or timestamps, and whether it is of dates.
pub fn date_column(call: &Call, setting: &str) -> Result<(Expr, bool)> {
    let NamedExpr { name, value, .. } = call.column(setting)?;
    match call.inputs[0].type_of(&value)? {
        DataType::Date32 | DataType::Null => Ok((cast(value, DataType::Date32), true)),
        DataType::Timestamp(..) => Ok((value, false)),
        other => Err(Error::input(format!(
            "type mismatch: `{setting}` needs a date or a timestamp, and `{name}` is {}",
            type_name(&other)
        ))
        .hint("cast it, or declare the column's type where it is read")),
    }
}

pub fn date_diff(call: &Call) -> Result<Relation> {
    let (mut rows, unit) = (call.input(0), call.word("unit"));
    let [(from, from_date), (to, to_date)] = [date_column(call, "from")?, date_column(call, "to")?];
    let whole = |value: Expr| cast(value, DataType::Int64);
    let instant =
        |value: &Expr| cast(value.clone(), DataType::Timestamp(TimeUnit::Microsecond, None));
    let seconds = [
        ("seconds", 1),
        ("minutes", 60),
        ("hours", 3600),
        ("days", 86_400),
        ("weeks", 604_800_i64),
    ];
    let count = match seconds.iter().find(|(name, _)| *name == unit) {
        _ if from_date && to_date && unit == "days" => {
            whole(cast(to, DataType::Int32) - cast(from, DataType::Int32))
        }
        Some((_, seconds)) => {
            (whole(instant(&to)) - whole(instant(&from))) / lit(seconds * 1_000_000)
        }
        None => {
            let part = |name: &str, value: &Expr| whole(date_part(lit(name), instant(value)));
            let month = |value| part("year", value) * lit(12_i64) + part("month", value);
            let rest =
                |value| whole(instant(value)) - whole(date_trunc(lit("month"), instant(value)));
            let (months, rest) = (month(&to) - month(&from), rest(&to) - rest(&from));
            // The last month counts only once its day and time have come round.
            let is_short = months.clone().gt(lit(0_i64)).and(rest.clone().lt(lit(0_i64)));
            let is_over = months.clone().lt(lit(0_i64)).and(rest.gt(lit(0_i64)));
            (months - whole(is_short) + whole(is_over))
                / lit(if unit == "years" { 12_i64 } else { 1 })
        }
    };
    rows.set(call.text("as"), count);
    Ok(rows)
}
