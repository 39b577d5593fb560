//! Kettle's conversions between types, as SQL, and of the constants in a file.

use chrono::{NaiveDate, NaiveDateTime};

use super::masks::{NumberMask, strftime};
use super::row_set::{Field, string};
use crate::kettle::field_type::FieldType::{self, *};
use crate::kettle::{Outcome, unsupported};

/// Kettle's decimals have any number of digits. Arrow's must be given a scale.
pub const WIDE_DECIMAL: &str = "decimal(38,12)";
const TRUE_WORDS: [&str; 4] = ["Y", "YES", "TRUE", "1"];

/// Converts `sql`, a value of `from`, to the type `to`. Text is read and written by `from`'s mask.
pub fn convert(sql: &str, from: &Field, to: FieldType) -> Outcome<String> {
    Ok(match (from.kind, to) {
        (_, Unknown) | (Date | Timestamp, Date | Timestamp) => sql.to_owned(),
        (same, _) if same == to => sql.to_owned(),
        (Text, _) => parse(sql, &Field { kind: to, ..from.clone() })?,
        (Integer | Float | Decimal | Date | Timestamp | Boolean, Text) => format(sql, from)?,
        (Float, Integer) => format!("cast(floor({sql} + 0.5) as bigint)"),
        (Decimal | Boolean, Integer) => format!("cast({sql} as bigint)"),
        (Integer | Decimal | Boolean, Float) => format!("cast({sql} as double)"),
        (Integer, Decimal) => format!("cast({sql} as decimal(19,0))"),
        (Float, Decimal) => format!("cast(cast({sql} as varchar) as {WIDE_DECIMAL})"),
        (Integer, Boolean) => format!("({sql} <> 0)"),
        (Date | Timestamp, Integer) => format!("({} / 1000)", micros(sql)),
        (Integer, Date | Timestamp) => format!("to_timestamp_millis({sql})"),
        // Only text passes this, and unchanged. Anything else is an error before the run.
        (Unknown, Text) => format!("ltrim({sql}, '')"),
        (Unknown, Float) if from.mask.is_empty() => format!("cast({sql} as double)"),
        (Unknown, Integer) => format!(
            "case when arrow_typeof({sql}) like 'Float%' \
             then cast(floor(cast({sql} as double) + 0.5) as bigint) else cast({sql} as bigint) end"
        ),
        (Unknown, _) => unsupported!("the type of `{}` is known only when it runs", from.name),
        (from, to) => {
            unsupported!("turning a {} into a {} is not supported", from.word(), to.word())
        }
    })
}

pub fn micros(timestamp: &str) -> String {
    format!("cast(arrow_cast({timestamp}, 'Timestamp(Microsecond, None)') as bigint)")
}

/// Returns the SQL that parses `text` as a value of `field`.
pub fn parse(text: &str, field: &Field) -> Outcome<String> {
    let filled = format!("nullif(trim({text}), '')");
    Ok(match field.kind {
        Unknown | Text => format!("nullif({text}, '')"),
        Boolean => format!("(upper(nullif({text}, '')) in ('{}'))", TRUE_WORDS.join("', '")),
        Date => format!("to_date({filled}, {})", string(&strftime(&field.mask, true)?)),
        Timestamp => {
            format!("to_timestamp_micros({filled}, {})", string(&strftime(&field.mask, true)?))
        }
        Integer | Float | Decimal => {
            let NumberMask { point, group, .. } = NumberMask::of(field, "#")?;
            let mut digits = filled;
            if let Some(group) = group {
                digits = format!("replace({digits}, {}, '')", string(&group));
            }
            if point != "." && field.kind != Integer {
                digits = format!("replace({digits}, {}, '.')", string(&point));
            }
            let to = match field.kind {
                Integer => "bigint",
                Float => "double",
                _ => WIDE_DECIMAL,
            };
            format!("cast({digits} as {to})")
        }
    })
}

/// Returns the SQL that formats a value of `field` as text.
fn format(sql: &str, field: &Field) -> Outcome<String> {
    let default = match (field.kind, field.length) {
        (Date | Timestamp, _) => {
            let pattern = string(&strftime(&field.mask, false)?);
            return Ok(format!("to_char(to_timestamp_micros({}), {pattern})", micros(sql)));
        }
        (Boolean, Some(3..)) => return Ok(format!("cast({sql} as varchar)")),
        (Boolean, _) => {
            return Ok(format!("case {sql} when true then 'Y' when false then 'N' end"));
        }
        (Integer, Some(length)) => format!(" {0};-{0}", "0".repeat(length.into())),
        (Integer, None) => "0".to_owned(),
        (Float, None) => "0.0#########".to_owned(),
        _ if field.mask.is_empty() => {
            unsupported!("`{}` becomes text, and needs a format", field.name)
        }
        _ => String::new(),
    };
    let mask = NumberMask::of(field, &default)?;
    let NumberMask { prefixes: [plus, minus], least_digits, least_decimals, most_decimals, .. } =
        &mask;
    if mask.group.is_some() {
        unsupported!("writing `{}` with its thousands marked is not supported", field.name);
    }
    if field.kind == Integer && plus.is_empty() && *least_digits == 1 && *least_decimals == 0 {
        return Ok(format!("cast({sql} as varchar)"));
    }
    let rounded = match field.kind {
        Integer => format!("abs({sql})"),
        _ => half_even(&format!("abs({sql})"), *most_decimals as u32),
    };
    let mut text = format!("cast(cast({rounded} as decimal(38,{most_decimals})) as varchar)");
    let mut replace = |pattern: String, with: &str| {
        text = format!("regexp_replace({text}, '{pattern}', '{with}')");
    };
    match least_decimals {
        _ if least_decimals == most_decimals => {}
        0 => replace(r"\.0*$|(\.\d*?)0+$".to_owned(), r"\1"),
        kept => replace(format!(r"(\.\d{{{kept}}}\d*?)0+$"), r"\1"),
    }
    match least_digits {
        0 => replace(r"^0\.".to_owned(), "."),
        1 => {}
        wide => {
            replace("^".to_owned(), &"0".repeat(*wide));
            replace(format!(r"^0*(\d{{{wide}}})"), r"\1");
        }
    }
    if mask.point != "." {
        text = format!("replace({text}, '.', {})", string(&mask.point));
    }
    let not_a_number = match field.kind {
        Float => format!("when isnan({sql}) then 'NaN' "),
        _ => String::new(),
    };
    Ok(format!(
        "case {not_a_number}when {sql} < 0 then '{minus}' || {text} else '{plus}' || {text} end"
    ))
}

/// Rounds to `digits` after the point, and a half to the even neighbour.
pub fn half_even(sql: &str, digits: u32) -> String {
    let unit = 10_u128.pow(digits);
    format!(
        "case when abs({sql} * {unit} * 2 % 4) = 1 \
         then round({sql} - {sql} * {unit} % 1 / {unit}, {digits}) else round({sql}, {digits}) end"
    )
}

/// Rewrites a constant of the file as a plan spells it. `None` is NULL.
pub fn constant(text: &str, field: &Field) -> Outcome<Option<String>> {
    let trimmed = text.trim();
    let value = match field.kind {
        _ if text.is_empty() => return Ok(None),
        // Some versions of Hop fill one in, and Kettle does not.
        _ if text.contains("${") => unsupported!("the value of `{}` holds a variable", field.name),
        Unknown | Text => Some(text.to_owned()),
        _ if trimmed.is_empty() => return Ok(None),
        Boolean => Some(TRUE_WORDS.contains(&&*text.to_uppercase()).to_string()),
        Date => {
            let date = NaiveDate::parse_from_str(trimmed, &strftime(&field.mask, true)?);
            date.ok().map(|date| date.to_string())
        }
        Timestamp => {
            let timestamp = NaiveDateTime::parse_from_str(trimmed, &strftime(&field.mask, true)?);
            timestamp.ok().map(|timestamp| timestamp.to_string())
        }
        Integer | Float | Decimal => {
            let NumberMask { point, group, .. } = NumberMask::of(field, "#")?;
            let digits = group.map_or(trimmed.to_owned(), |group| trimmed.replace(&group, ""));
            let digits = digits.replace(&point, ".");
            let is_plain = digits.len() < 38 && !digits.contains(char::is_alphabetic);
            match (field.kind, digits.parse::<f64>()) {
                (Integer, _) => digits.parse::<i64>().ok().map(|it| it.to_string()),
                (Float, Ok(number)) if number.is_finite() => Some(format!("{number:?}")),
                (Decimal, Ok(_)) if is_plain => Some(digits),
                _ => None,
            }
        }
    };
    match value {
        None => {
            unsupported!("`{text}` is no {} in the format of `{}`", field.kind.word(), field.name)
        }
        value => Ok(value),
    }
}

/// Returns the SQL for what [`constant`] gave.
pub fn literal(value: Option<&str>, kind: FieldType) -> String {
    let to = match kind {
        Unknown | Text => "varchar",
        Boolean => "boolean",
        Integer => "bigint",
        Float => "double",
        Decimal => &format!("decimal({},{})", value.map_or(1, str::len), value.map_or(0, scale_of)),
        Date => "date",
        Timestamp => "timestamp",
    };
    match (value, kind) {
        (None, _) => format!("cast(null as {to})"),
        (Some(text), Unknown | Text) => string(text),
        (Some(plain), Boolean | Integer) if !plain.starts_with('-') => plain.to_owned(),
        (Some(text), Timestamp) => format!("to_timestamp_micros({})", string(text)),
        (Some(text), _) => format!("cast({} as {to})", string(text)),
    }
}

pub fn scale_of(decimal: &str) -> u8 {
    decimal.split_once('.').map_or(0, |(_, decimals)| decimals.len() as u8)
}
