//! Java's patterns for dates and numbers, as far as they mean the same in every locale.

use itertools::Itertools;

use super::row_set::Field;
use crate::kettle::{Outcome, unsupported};

pub const DEFAULT_DATE: &str = "yyyy/MM/dd HH:mm:ss.SSS";

/// Rewrites a Java date pattern for strftime. Only a whole date can be parsed.
pub fn strftime(mask: &str, to_parse: bool) -> Outcome<String> {
    let mask = if mask.is_empty() { DEFAULT_DATE } else { mask };
    let (mut pattern, mut is_quoted) = (String::new(), false);
    for (count, letter) in mask.chars().dedup_with_count() {
        let piece = match (letter, count) {
            ('\'', _) => {
                is_quoted ^= count % 2 == 1;
                &"'".repeat(count / 2)
            }
            ('%', _) => &"%%".repeat(count),
            _ if is_quoted || !letter.is_ascii_alphabetic() => &letter.to_string().repeat(count),
            ('y', 4) => "%Y",
            // Java reads two digits as a year near today.
            ('y', 2) if !to_parse => "%y",
            ('M', 1) => "%-m",
            ('M', 2) => "%m",
            ('d', 1) => "%-d",
            ('d', 2) => "%d",
            ('H', 1) => "%-H",
            ('H', 2) => "%H",
            ('m', 2) => "%M",
            ('s', 2) => "%S",
            ('S', 3) => "%3f",
            _ => unsupported!("the date format `{mask}` is not supported"),
        };
        pattern += piece;
    }
    let is_whole = ['y', 'M', 'd'].iter().all(|part| mask.contains(*part));
    if to_parse && (!is_whole || mask.contains('H') != mask.contains('m')) {
        unsupported!("the date format `{mask}` gives only part of a date or a time");
    }
    Ok(pattern)
}

/// A pattern such as ` #,##0.00;-#,##0.00`.
pub struct NumberMask {
    /// Spaces before a number that is not negative, and before one that is, with its sign.
    pub prefixes: [String; 2],
    pub least_digits: usize,
    pub least_decimals: usize,
    pub most_decimals: usize,
    pub point: String,
    /// What separates thousands, if anything does.
    pub group: Option<String>,
}

impl NumberMask {
    pub fn of(field: &Field, default: &str) -> Outcome<Self> {
        let mask = if field.mask.is_empty() { default } else { &field.mask };
        let (positive, negative) = mask.split_once(';').map_or((mask, None), |(p, n)| (p, Some(n)));
        let digits = positive.trim_start_matches(' ');
        let spaces = &positive[..positive.len() - digits.len()];
        let is_plain = |it: &str| !it.is_empty() && it.chars().all(|c| "#0,.".contains(c));
        let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
        if !is_plain(digits)
            || negative.is_some_and(|it| !it.strip_prefix('-').is_some_and(is_plain))
            || decimals.len() > 20
        {
            unsupported!("the number format `{mask}` is not supported");
        }
        let symbol = |own: &str, usual| own.chars().next().unwrap_or(usual).to_string();
        let point = symbol(&field.decimal, '.');
        let least_digits = whole.matches('0').count();
        Ok(Self {
            prefixes: [
                spaces.to_owned(),
                format!("-{}", if negative.is_some() { "" } else { spaces }),
            ],
            // Java gives `#.#` and `#` a digit before the point, and `#.0` none.
            least_digits: least_digits.max(usize::from(!digits.contains('0'))),
            least_decimals: decimals.matches('0').count(),
            most_decimals: decimals.len(),
            group: Some(symbol(&field.group, ',')).filter(|it| whole.contains(',') && *it != point),
            point,
        })
    }

    pub fn is_plain(&self) -> bool {
        self.point == "." && self.group.is_none()
    }
}
