//! Kettle's conditions as SQL. They have two values, NULL equals NULL and is less than all else,
//! and `AND` binds no tighter than `OR`. Where Kettle's is false, the SQL is false or NULL.

use itertools::Itertools;

use super::convert::{constant, convert, literal};
use super::options::Options;
use super::row_set::{Field, RowSet, string};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

pub fn condition(options: Options, rows: &RowSet) -> Outcome<String> {
    let mut parts = options.all("conditions/condition");
    options.ignore("operator");
    let sql = match parts.next() {
        None => comparison(options, rows)?,
        Some(first) => {
            options.ignore("leftvalue function rightvalue value");
            let (mut sql, mut last) = (condition(first, rows)?, String::new());
            for part in parts {
                let (operator, next) =
                    (part.text("operator").replace('_', " "), condition(part, rows)?);
                let so_far =
                    if last.is_empty() || last == operator { sql } else { format!("({sql})") };
                sql = match operator.as_str() {
                    "AND" | "OR" => format!("{so_far} {} {next}", operator.to_lowercase()),
                    "AND NOT" => format!("{so_far} and {}", negated(&next)),
                    "OR NOT" => format!("{so_far} or {}", negated(&next)),
                    "XOR" => format!("{} <> {}", negated(&so_far), negated(&next)),
                    other => unsupported!("the operator `{other}` is not supported"),
                };
                last = operator;
            }
            format!("({sql})")
        }
    };
    Ok(if options.flag("negated") { negated(&sql) } else { sql })
}

fn negated(sql: &str) -> String {
    format!("(({sql}) is not true)")
}

fn comparison(options: Options, rows: &RowSet) -> Outcome<String> {
    let function = options.text("function");
    let (other, value) = (options.text("rightvalue"), options.all("value").next());
    options.ignore("value leftvalue");
    if function == "TRUE" {
        return Ok("true".to_owned());
    }
    let left = rows.field(&options.text("leftvalue"))?;
    // Empty text counts as NULL.
    let filled = match left.kind {
        FieldType::Text => format!("nullif({}, '')", left.sql()),
        FieldType::Unknown => format!("nullif(cast({} as varchar), '')", left.sql()),
        _ => left.sql(),
    };
    if let "IS NULL" | "IS NOT NULL" = function.as_str() {
        return Ok(format!("({filled} {})", function.to_lowercase()));
    }
    let (right, b, fixed) = match value {
        Some(value) if other.is_empty() => {
            // Whatever their masks, these are saved in one spelling.
            let field = Field::new(&left.name, FieldType::named(&value.text("type"), "")?);
            let text = if value.flag("isnull") { String::new() } else { value.text("text") };
            let fixed = constant(&text, &field)?;
            let sql = literal(fixed.as_deref(), field.kind);
            (Field { mask: value.text("mask"), ..field }, sql, fixed)
        }
        _ => rows.field(&other).map(|field| (field.clone(), field.sql(), None))?,
    };
    if !function.starts_with(['=', '<', '>']) {
        return matching(&function, [&left, &right], &b, fixed.as_deref());
    }
    if left.descending && !["=", "<>"].contains(&&*function) {
        unsupported!("after a descending sort on `{}`, Kettle reverses `{function}`", left.name);
    }
    let b = match (left.kind, right.kind) {
        (FieldType::Integer, FieldType::Float)
        | (FieldType::Decimal, FieldType::Integer)
        | (_, FieldType::Unknown) => b,
        (kind, _) => convert(&b, &right, kind)?,
    };
    let folds = Field {
        kind: if left.kind == FieldType::Unknown { right.kind } else { left.kind },
        ..left.clone()
    };
    if folds.is_folded() && folds.kind == FieldType::Unknown && !["=", "<>"].contains(&&*function) {
        unsupported!("the type of `{}` is known only when it runs", left.name);
    }
    let (a, b) = (folds.folded(&left.sql()), folds.folded(&b));
    Ok(match (function.as_str(), fixed.is_some()) {
        ("<>", _) => format!("({a} is distinct from {b})"),
        ("<" | "<=", _) | ("=" | ">" | ">=", true) => format!("{a} {function} {b}"),
        ("=", false) => format!("({a} is not distinct from {b})"),
        (">", false) => format!("({a} > {b} or {a} is not null and {b} is null)"),
        (">=", false) => format!("({a} >= {b} or {b} is null)"),
        _ => unsupported!("the comparison `{function}` is not supported"),
    })
}

/// Translates the comparisons of text, which are always case-sensitive.
fn matching(function: &str, sides: [&Field; 2], b: &str, fixed: Option<&str>) -> Outcome<String> {
    let as_text = |field: &Field, sql: &str| match field.kind {
        FieldType::Text => Ok(sql.to_owned()),
        FieldType::Integer | FieldType::Unknown => Ok(format!("cast({sql} as varchar)")),
        kind => unsupported!("`{function}` on a {} is not supported", kind.word()),
    };
    let (a, b) = (as_text(sides[0], &sides[0].sql())?, as_text(sides[1], b)?);
    let whole =
        |pattern: &str| format!("regexp_like({a}, {})", string(&format!("^(?:{pattern})$")));
    Ok(match (function, fixed) {
        ("CONTAINS", _) => format!("strpos({a}, {b}) > 0"),
        ("STARTS WITH", _) => format!("starts_with({a}, {b})"),
        ("ENDS WITH", _) => format!("ends_with({a}, {b})"),
        ("REGEXP", Some(pattern)) => whole(pattern),
        ("LIKE", Some(pattern)) => whole(&pattern.replace('%', ".*").replace('?', ".")),
        ("IN LIST", Some(list)) => {
            let list = list.replace("\\;", "\0").replace('\\', "");
            let mut items = list.split(';').map(|item| string(&item.replace('\0', ";")));
            format!("{a} in ({})", items.join(", "))
        }
        _ => unsupported!("`{function}` is supported only with a value, not a field"),
    })
}
