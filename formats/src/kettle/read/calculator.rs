//! The Calculator step. A calculation works in the type of its field A, and then converts.

use std::collections::HashMap;

use lockstep_plan::{fold_name, same_name};

use super::convert::{WIDE_DECIMAL, constant, convert, half_even, literal, micros};
use super::options::Options;
use super::row_set::{Field, RowSet};
use super::step::StepReader;
use crate::kettle::field_type::FieldType::{self, *};
use crate::kettle::{Outcome, unsupported};

pub fn calculator(step: &mut StepReader) -> Outcome<RowSet> {
    let input = step.input()?;
    let mut known = Operands { rows: input.clone(), constants: HashMap::new() };
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    let calculations: Vec<_> = step.options.all("calculation").collect();
    for &options in &calculations {
        let (mask, is_removed) = (options.text("conversion_mask"), options.flag("remove"));
        let mut field = Field {
            decimal: options.text("decimal_symbol"),
            group: options.text("grouping_symbol"),
            length: options.number("value_length").filter(|length| *length > 0),
            kind: FieldType::named(&options.text("value_type"), &mask)?,
            name: options.text("field_name"),
            mask,
            ..Field::default()
        };
        let (function, first) = (options.text("calc_type"), options.text("field_a"));
        options.ignore("field_b field_c");
        if function == "CONSTANT" {
            field.kind = if field.kind == Unknown { Text } else { field.kind };
            let sql = literal(constant(&first, &field)?.as_deref(), field.kind);
            known.constants.insert(fold_name(&known.rows.push(field.clone())), sql.clone());
            added.extend((!is_removed).then_some((field, sql)));
            continue;
        }
        let (sql, kind) = match known.calculate(&function, options) {
            Err(_) if is_unused(step, &calculations, &field.name) => {
                step.notes.push(format!("`{}` is left out, as nothing uses it.", field.name));
                continue;
            }
            outcome => outcome?,
        };
        let sql = match (kind, field.kind) {
            (_, Unknown) | (Date | Timestamp, Date | Timestamp) => {
                field.kind = kind;
                sql
            }
            // Its type stays the database's own, which holds the same value.
            (Unknown, Decimal | Date | Timestamp | Boolean) => {
                field.kind = Unknown;
                sql
            }

            (_, to) => convert(&sql, &Field { kind, length: None, ..field.clone() }, to)?,
        };
        field.name = known.rows.push(field.clone());
        removed.extend(is_removed.then(|| field.name.clone()));
        added.push((field, sql));
    }
    let calculated = step.append(&input, added);
    Ok(step.drop(&calculated, &removed))
}

/// Tells whether no calculation reads a field, and each next step selects only others.
fn is_unused(step: &StepReader, calculations: &[Options], name: &str) -> bool {
    let reads = |it: &Options| {
        ["field_a", "field_b", "field_c"].iter().any(|path| same_name(&it.text(path), name))
    };
    let drops = |next: &Options| {
        let kept = next.texts("fields/field/name");
        next.text("type") == "SelectValues"
            && !next.flag("fields/select_unspecified")
            && !kept.is_empty()
            && !kept.iter().any(|kept| same_name(kept, name))
    };
    !calculations.iter().any(reads) && !step.next.is_empty() && step.next.iter().all(drops)
}

struct Operands {
    rows: RowSet,
    /// The SQL of each constant so far, which stands in for its name.
    constants: HashMap<String, String>,
}

impl Operands {
    fn operand(&self, options: Options, path: &str) -> Outcome<(String, Field)> {
        let field = self.rows.field(&options.text(path))?;
        let constant = self.constants.get(&fold_name(&field.name));
        Ok((constant.cloned().unwrap_or_else(|| field.sql()), field))
    }

    fn calculate(&self, function: &str, options: Options) -> Outcome<(String, FieldType)> {
        let (a, first) = self.operand(options, "field_a")?;
        let kind = first.kind;
        let as_kind = |path, kind| {
            let (sql, field) = self.operand(options, path)?;
            match (field.kind, kind) {
                (Unknown, Decimal | Date | Timestamp) | (Integer, Decimal) => Ok(sql),
                (Unknown | Float | Decimal, Unknown) if function != "NVL" => Ok(format!(
                    "case when arrow_typeof({a}) like '%Int%' then round({sql}) else {sql} end"
                )),
                _ => convert(&sql, &field, kind),
            }
        };
        let (b, c) = (|| as_kind("field_b", kind), || as_kind("field_c", kind));
        let divide = |top: String, bottom: String| match kind {
            Decimal => format!("(cast({top} as {WIDE_DECIMAL}) / {bottom})"),
            Unknown => format!(
                "case when arrow_typeof({a}) like '%Int%' \
                 then trunc({top} / {bottom}) else cast({top} as double) / {bottom} end"
            ),
            _ => format!("({top} / {bottom})"),
        };
        let digits = || match as_kind("field_b", Integer)?.parse::<u32>() {
            Ok(digits @ ..=18) => Ok(digits),
            _ => unsupported!("{function} is supported only with a constant from 0 to 18"),
        };
        let is_number = kind.is_number() || kind == Unknown;
        let is_text = |path| self.operand(options, path).is_ok_and(|(_, it)| it.kind == Text);
        let sql = match function {
            "COPY_FIELD" => a.clone(),
            "NVL" => format!("coalesce({a}, {})", b()?),
            "ADD" | "ADD3" if kind == Text || kind == Unknown && is_text("field_b") => {
                let third =
                    if function == "ADD3" { format!(" || {}", c()?) } else { String::new() };
                return Ok((format!("({a} || {}{third})", b()?), Text));
            }
            "ADD" if is_number => format!("({a} + {})", b()?),
            "ADD3" if is_number => format!("({a} + {} + {})", b()?, c()?),
            "SUBTRACT" if is_number => format!("({a} - {})", b()?),
            "MULTIPLY" if is_number && !is_text("field_b") => format!("({a} * {})", b()?),
            "DIVIDE" if is_number => divide(a.clone(), b()?),
            "SQUARE" if is_number => format!("({a} * {a})"),
            "PERCENT_1" if is_number => divide(format!("(100 * {a})"), b()?),
            "PERCENT_2" | "PERCENT_3" if is_number => {
                let sign = if function == "PERCENT_2" { '-' } else { '+' };
                format!("({a} {sign} {})", divide(format!("({a} * {})", b()?), "100".to_owned()))
            }
            "COMBINATION_1" if is_number => format!("({a} + {} * {})", b()?, c()?),
            "ABS" if is_number => format!("abs({a})"),
            "REMAINDER" if is_number => {
                let kind = FieldType::named(&options.text("value_type"), "")?;
                let (a, b) = (as_kind("field_a", kind)?, as_kind("field_b", kind)?);
                return Ok((format!("({a} % {b})"), kind));
            }
            "SQUARE_ROOT" if kind.is_number() => {
                convert(&format!("sqrt(cast({a} as double))"), &Field::new("", Float), kind)?
            }
            "CEIL" | "FLOOR" | "ROUND_1" | "ROUND_STD_1" if kind == Integer => a.clone(),
            "ROUND_2" | "ROUND_STD_2" if kind == Integer => digits().map(|_| a.clone())?,
            "CEIL" | "FLOOR" if is_number => format!("{}({a})", function.to_lowercase()),
            "ROUND_1" if is_number => format!("floor({a} + 0.5)"),
            "ROUND_STD_1" if is_number => format!("round({a})"),
            "ROUND_2" | "ROUND_STD_2" if is_number => {
                // Kettle rounds the digits that a float prints as.
                let exact = if kind == Float { convert(&a, &first, Decimal)? } else { a.clone() };
                let rounded = match function {
                    "ROUND_2" => half_even(&exact, digits()?),
                    _ => format!("round({exact}, {})", as_kind("field_b", Integer)?),
                };
                if kind == Float { format!("cast({rounded} as double)") } else { rounded }
            }
            _ if kind == Text || kind == Unknown => {
                return text_function(function, &a)
                    .or_else(|_| date_function(function, &a, kind, as_kind));
            }
            _ => return date_function(function, &a, kind, as_kind),
        };
        Ok((sql, kind))
    }
}

fn text_function(function: &str, a: &str) -> Outcome<(String, FieldType)> {
    let without = |pattern| format!("regexp_replace({a}, '{pattern}', '', 'g')");
    let sql = match function {
        "STRING_LEN" => return Ok((format!("cast(character_length({a}) as bigint)"), Integer)),
        "UPPER_CASE" => format!("upper({a})"),
        "LOWER_CASE" => format!("lower({a})"),
        "REMOVE_CR" => without(r"\r"),
        "REMOVE_LF" => without(r"\n"),
        "REMOVE_CRLF" => without(r"[\r\n]"),
        "REMOVE_TAB" => without(r"\t"),
        "GET_ONLY_DIGITS" => without(r"\D"),
        "REMOVE_DIGITS" => without(r"\d"),
        _ => unsupported!("the calculation {function} is not supported"),
    };
    Ok((sql, Text))
}

fn date_function<'a>(
    function: &str,
    a: &str,
    kind: FieldType,
    operand: impl Fn(&'a str, FieldType) -> Outcome<String>,
) -> Outcome<(String, FieldType)> {
    const SECOND: i64 = 1_000_000;
    let part = |part| Ok((format!("cast(date_part('{part}', {a}) as bigint)"), Integer));
    let since = |unit: i64| {
        let b = micros(&operand("field_b", Timestamp)?);
        Ok((format!("(({} - {b}) / {unit})", micros(a)), Integer))
    };
    let later = |unit: i64| -> Outcome<_> {
        let b = operand("field_b", Integer)?;
        Ok((format!("to_timestamp_micros({} + {b} * {unit})", micros(a)), Timestamp))
    };
    match function {
        _ if !kind.is_temporal() && kind != Unknown => {
            unsupported!("the calculation {function} on a {} is not supported", kind.word())
        }
        "YEAR_OF_DATE" => part("year"),
        "QUARTER_OF_DATE" => part("quarter"),
        "MONTH_OF_DATE" => part("month"),
        "WEEK_OF_YEAR_ISO8601" => part("week"),
        "DAY_OF_YEAR" => part("doy"),
        "DAY_OF_MONTH" => part("day"),
        "DAY_OF_WEEK" => part("dow").map(|(sql, kind)| (format!("({sql} + 1)"), kind)),
        "HOUR_OF_DAY" => part("hour"),
        "MINUTE_OF_HOUR" => part("minute"),
        "SECOND_OF_MINUTE" => part("second"),
        "REMOVE_TIME_FROM_DATE" => Ok((format!("cast({a} as date)"), Date)),
        "DATE_DIFF" => since(86_400 * SECOND),
        "DATE_DIFF_HR" => since(3600 * SECOND),
        "DATE_DIFF_MN" => since(60 * SECOND),
        "DATE_DIFF_SEC" => since(SECOND),
        "DATE_DIFF_MSEC" => since(1000),
        "ADD_DAYS" if kind == Date => {
            later(86_400 * SECOND).map(|(sql, _)| (format!("cast({sql} as date)"), Date))
        }
        "ADD_DAYS" => later(86_400 * SECOND),
        "ADD_HOURS" => later(3600 * SECOND),
        "ADD_MINUTES" => later(60 * SECOND),
        "ADD_SECONDS" => later(SECOND),
        "WEEK_OF_YEAR" => unsupported!("WEEK_OF_YEAR depends on Kettle's locale; use the ISO week"),
        _ => unsupported!("the calculation {function} is not supported"),
    }
}
