//! The patterns of `to_char`, `to_date` and their kin.
//!
//! DataFusion knows only strftime's, and copies any other to its output. So one in PostgreSQL's or
//! Java's style is translated if it has one sensible meaning, and refused otherwise.

use std::ops::Range;

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};
use itertools::Itertools;
use lockstep_plan::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Format,
    ParseDate,
    ParseTime,
}

impl Purpose {
    /// The purpose of the patterns that a function takes after its first argument.
    pub fn of(function: &str) -> Option<Self> {
        match function {
            "to_char" => Some(Self::Format),
            "to_date" => Some(Self::ParseDate),
            "to_time" | "to_unixtime" => Some(Self::ParseTime),
            _ => function.starts_with("to_timestamp").then_some(Self::ParseTime),
        }
    }
}

/// The units that a field gives, counted from the year down to a second's fraction.
type Units = Range<u8>;
/// A field's spellings, its strftime form and its units. A spelling comes before its own prefixes.
type PatternField = (&'static [&'static str], &'static str, Units);

const POSTGRES: &[PatternField] = &[
    (&["YYYY", "yyyy"], "%Y", 0..1),
    (&["YY", "yy"], "%y", 0..1),
    (&["MM", "mm"], "%m", 1..2),
    (&["FMMM"], "%-m", 1..2),
    (&["FMMonth"], "%B", 1..2),
    (&["Mon"], "%b", 1..2),
    (&["DDD", "ddd"], "%j", 1..3),
    (&["DD", "dd"], "%d", 2..3),
    (&["FMDD"], "%-d", 2..3),
    (&["HH24", "hh24"], "%H", 3..4),
    (&["HH12", "hh12", "HH", "hh"], "%I", 3..4),
    (&["MI", "mi"], "%M", 4..5),
    (&["SS", "ss"], "%S", 5..6),
    (&["MS", "FF3"], "%3f", 6..7),
    (&["US", "FF6"], "%6f", 6..7),
    (&["AM", "PM"], "%p", 0..0),
    (&["am", "pm"], "%P", 0..0),
    (&["FMDay"], "%A", 0..0),
    (&["Dy"], "%a", 0..0),
    (&["IYYY"], "%G", 0..0),
    (&["IW"], "%V", 0..0),
    (&["ID"], "%u", 0..0),
    (&["Q"], "%q", 0..0),
];
/// Strftime cannot write these names in capitals or with padding, but it reads them.
const POSTGRES_TO_PARSE: &[PatternField] =
    &[(&["MONTH", "Month", "month"], "%B", 1..2), (&["MON", "mon"], "%b", 1..2)];
const JAVA: &[PatternField] = &[
    (&["yyyy"], "%Y", 0..1),
    (&["yy"], "%y", 0..1),
    (&["MMMM"], "%B", 1..2),
    (&["MMM"], "%b", 1..2),
    (&["MM"], "%m", 1..2),
    (&["dd"], "%d", 2..3),
    (&["HH"], "%H", 3..4),
    (&["hh"], "%I", 3..4),
    (&["mm"], "%M", 4..5),
    (&["SSSSSS"], "%6f", 6..7),
    (&["SSS"], "%3f", 6..7),
    (&["ss"], "%S", 5..6),
    (&["EEEE"], "%A", 0..0),
    (&["EEE"], "%a", 0..0),
    (&["a"], "%p", 0..0),
];

pub fn to_strftime(pattern: &str, purpose: Purpose) -> Result<String> {
    let refuse = |why: &str| {
        Error::input(format!("the date pattern `{pattern}` {why}")).hint(
            "write it as strftime does, such as '%Y-%m-%d %H:%M:%S'; %b and %B name the month",
        )
    };
    let strftime = if pattern.contains('%') {
        pattern.to_owned()
    } else {
        let names = POSTGRES_TO_PARSE.iter().filter(|_| purpose != Purpose::Format);
        let readings = [
            translate(pattern, &names.chain(POSTGRES).collect_vec(), '"'),
            translate(pattern, &JAVA.iter().collect_vec(), '\''),
        ];
        match readings.into_iter().flatten().all_equal_value() {
            Ok(strftime) => strftime,
            Err(None) => return Err(refuse("is not understood")),
            Err(Some((postgres, java))) => {
                return Err(refuse(&format!("is `{postgres}` in PostgreSQL and `{java}` in Java")));
            }
        }
    };
    match flaw(&strftime, purpose) {
        Some(why) => Err(refuse(why)),
        None => Ok(strftime),
    }
}

/// `None` if a letter is unknown, or if the units repeat or have a gap, as in year, minute and day.
fn translate(pattern: &str, fields: &[&PatternField], quote: char) -> Option<String> {
    let (mut strftime, mut units, mut rest) = (String::new(), Vec::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let starts = |field: &&PatternField| {
            let after = field.0.iter().find_map(|spelling| rest.strip_prefix(spelling))?;
            Some((field.1, field.2.clone(), after))
        };
        let (piece, given, after) = match fields.iter().find_map(starts) {
            Some(found) => found,
            None if first == quote => {
                let (text, after) = rest[1..].split_once(quote).filter(|it| !it.0.is_empty())?;
                (text, 0..0, after)
            }
            None if first.is_ascii_alphanumeric() || "\"'\\".contains(first) => return None,
            None => (&rest[..first.len_utf8()], 0..0, &rest[first.len_utf8()..]),
        };
        strftime.push_str(piece);
        units.extend(given);
        rest = after;
    }
    let is_unbroken = units.into_iter().sorted().tuple_windows().all(|(a, b)| a + 1 == b);
    (is_unbroken && strftime.contains('%')).then_some(strftime)
}

/// Finds a mistake in a strftime pattern that would give a wrong answer without an error.
fn flaw(pattern: &str, purpose: Purpose) -> Option<&'static str> {
    let items = StrftimeItems::new(pattern).collect_vec();
    let has =
        |unit: Numeric| items.iter().any(|it| matches!(it, Item::Numeric(n, _) if *n == unit));
    let has_fixed = |fixed: Fixed| items.contains(&Item::Fixed(fixed));
    let is_foreign = |item: &Item| match item {
        Item::Literal(text) => ["YYYY", "yyyy", "MM", "DD", "dd", "HH", "HH24"]
            .iter()
            .any(|field| text.split(|it: char| !it.is_alphanumeric()).contains(field)),
        _ => false,
    };
    let has_hour = has(Numeric::Hour) || has(Numeric::Hour12);
    let has_half = has_fixed(Fixed::UpperAmPm) || has_fixed(Fixed::LowerAmPm);
    if items.contains(&Item::Error) {
        Some("has a field that strftime lacks")
    } else if items.iter().any(is_foreign) {
        Some("mixes two styles")
    } else if has(Numeric::Minute) && !has_hour && (has(Numeric::Day) || has(Numeric::Year)) {
        Some("has minutes (%M) beside a date, and no hour")
    } else if purpose != Purpose::ParseTime {
        None
    } else if has_hour && !has(Numeric::Minute) {
        // DataFusion would read midnight for this and the next.
        Some("has an hour without minutes; add ':00' to the text and ':%M' to the pattern")
    } else if has(Numeric::Hour12) && !has(Numeric::Hour) && !has_half {
        Some("has a 12-hour clock without AM or PM")
    } else {
        None
    }
}
