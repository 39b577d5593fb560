//! Kettle's aggregates as SQL.

use super::convert::{WIDE_DECIMAL, convert};
use super::row_set::{Field, string};
use super::step::ROW;
use crate::kettle::field_type::FieldType::{self, *};
use crate::kettle::{Outcome, unsupported};

/// The column that numbers each row's group.
pub const GROUP: &str = "_kettle_group";

/// Builds the aggregates of one step.
#[derive(Default)]
pub struct Aggregates {
    /// Columns that the aggregates need computed for each row first, as `SQL as NAME`.
    pub windows: Vec<String>,
}

impl Aggregates {
    /// Returns an aggregate's SQL and type. `value` is the option that some aggregates take.
    pub fn sql(
        &mut self,
        function: &str,
        subject: &Field,
        x: &str,
        value: &str,
    ) -> Outcome<(String, FieldType)> {
        let kind = subject.kind;
        let is_number = kind.is_number() || kind == Unknown;
        let in_order = |end, only_filled| match only_filled {
            true => format!("{end}_value({x} order by {ROW}) filter (where {x} is not null)"),
            false => format!("{end}_value({x} order by {ROW})"),
        };
        let joined = |between: &str| -> Outcome<_> {
            let text = convert(x, subject, Text)?;
            Ok((format!("string_agg({text}, {} order by {ROW})", string(between)), Text))
        };
        let float = format!("cast({x} as double)");
        Ok(match function {
            "COUNT_ANY" => ("count(*)".to_owned(), Integer),
            "COUNT_ALL" => (format!("count({x})"), Integer),
            "COUNT_DISTINCT" => (format!("count(distinct {x})"), Integer),
            "SUM" if is_number => (format!("sum({x})"), kind),
            // The mean of integers is an integer.
            "AVERAGE" if kind == Integer => (format!("(sum({x}) / count({x}))"), kind),
            "AVERAGE" if kind == Float => (format!("avg({x})"), kind),
            "AVERAGE" if kind == Decimal => {
                (format!("(cast(sum({x}) as {WIDE_DECIMAL}) / count({x}))"), kind)
            }
            "AVERAGE" if kind == Unknown => {
                let is_whole = format!("arrow_typeof(sum({x})) like '%Int%'");
                let mean = format!("avg({float})");
                (format!("case when {is_whole} then trunc({mean}) else {mean} end"), kind)
            }
            "MIN" | "MAX" if subject.is_folded() => {
                let order =
                    Field { descending: function == "MAX", ..subject.clone() }.order(x).join(", ");
                let first = format!("first_value({x} order by {order}, {ROW})");
                (format!("{first} filter (where {x} is not null)"), kind)
            }
            "MIN" | "MAX" => (format!("{}({x})", function.to_lowercase()), kind),
            "FIRST" => (in_order("first", true), kind),
            "LAST" => (in_order("last", true), kind),
            "FIRST_INCL_NULL" => (in_order("first", false), kind),
            "LAST_INCL_NULL" => (in_order("last", false), kind),
            "CONCAT_COMMA" => joined(", ")?,
            "CONCAT_STRING" => joined(value)?,
            "CONCAT_STRING_CRLF" => joined("\r\n")?,

            "STD_DEV" if is_number => (format!("stddev_pop({float})"), Float),
            "STD_DEV_SAMPLE" if is_number => {
                let sql = format!(
                    "case count({x}) when 1 then cast('NaN' as double) else stddev({float}) end"
                );
                (sql, Float)
            }
            "MEDIAN" if is_number => (format!("median({float})"), Float),
            "PERCENTILE" | "PERCENTILE_NEAREST_RANK" if is_number => {
                let Some(percent) =
                    value.trim().parse::<f64>().ok().filter(|it| *it > 0.0 && *it <= 100.0)
                else {
                    unsupported!("a percentile must be above 0, and at most 100");
                };
                let (rank, count) = self.ranks(x);
                let share = format!("(cast({percent} as double) / 100)");
                let sql = match function {
                    // Between the two values nearest to the rank p(n + 1).
                    "PERCENTILE" => {
                        let place = format!("least(greatest({share} * ({count} + 1), 1), {count})");
                        format!("sum({float} * greatest(1 - abs({rank} - {place}), 0))")
                    }
                    _ => {
                        format!("max(case when {rank} = ceil({share} * {count}) then {float} end)")
                    }
                };
                (sql, Float)
            }
            _ => unsupported!("the aggregate {function} of a {} is not supported", kind.word()),
        })
    }

    /// Returns the columns with a value's rank in its group, and with the number of values there.
    fn ranks(&mut self, x: &str) -> (String, String) {
        let [rank, count] =
            ["rank", "count"].map(|it| format!("_kettle_{it}{}", self.windows.len()));
        self.windows.extend([
            format!("cast(row_number() over (partition by {GROUP} order by {x} nulls last) as bigint) as {rank}"),
            format!("count({x}) over (partition by {GROUP}) as {count}"),
        ]);
        (rank, count)
    }
}

/// Returns the aggregates that give each row its own value, if `function` is one.
pub fn running(function: &str, subject: &Field) -> Option<(String, FieldType)> {
    let (x, so_far) = (subject.sql(), format!("over (partition by {GROUP} order by {ROW})"));
    match (function, subject.kind) {
        ("CUM_SUM", Integer | Float | Decimal | Unknown) => {
            Some((format!("sum({x}) {so_far}"), subject.kind))
        }
        ("CUM_AVG", Integer | Float) => Some((format!("avg({x}) {so_far}"), Float)),
        _ => None,
    }
}
