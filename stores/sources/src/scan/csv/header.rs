//! Finds the header among any title rows, and with it the separator.

use std::cmp::Reverse;

use itertools::Itertools;
use lockstep_plan::same_name;

use super::records::unquote;
use super::syntax::split_record;

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many lines that are not empty.
const SEARCHED_LINES: usize = 100;

#[derive(Clone)]
pub(super) struct HeaderRow {
    pub start: usize,
    pub end: usize,
    pub delimiter: u8,
    pub names: Vec<String>,
    pub all_quoted: bool,
}

/// Finds the first row that holds `key`, or else the row that looks most like a header.
pub(super) fn find(
    head: &[u8],
    whole: bool,
    delimiters: &[u8],
    key: &[String],
) -> Option<HeaderRow> {
    let first = if head.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let starts = memchr::memchr2_iter(b'\n', b'\r', head).map(|end| end + 1);
    let lines = std::iter::once(first)
        .chain(starts)
        .filter(|&start| head.get(start).is_some_and(|byte| !b"\r\n".contains(byte)))
        .take(SEARCHED_LINES);
    let mut seen = Vec::new();
    for start in lines {
        let rows = delimiters.iter().filter_map(|&delimiter| row(head, whole, start, delimiter));
        let rows = rows.collect_vec();
        let holds_key = |row: &&HeaderRow| {
            !key.is_empty()
                && key.iter().all(|key| row.names.iter().any(|name| same_name(name, key)))
        };
        if let Some(header) =
            rows.iter().filter(holds_key).min_by_key(|row| Reverse(row.names.len()))
        {
            return Some(header.clone());
        }
        seen.extend(rows);
    }
    likeliest(&seen, delimiters)
}

fn row(head: &[u8], whole: bool, start: usize, delimiter: u8) -> Option<HeaderRow> {
    let mut ends = Vec::new();
    split_record(head, start, delimiter, whole, &mut ends).ok().filter(|&complete| complete)?;
    let starts = std::iter::once(start).chain(ends.iter().map(|end| end + 1));
    let fields = starts.zip(&ends).map(|(start, &end)| &head[start..end]).collect_vec();
    let name = |field: &&[u8]| String::from_utf8_lossy(&unquote(field)).trim().to_owned();
    let names = fields.iter().map(name).collect_vec();
    let all_quoted = fields.iter().all(|field| field.first().is_none_or(|byte| *byte == b'"'));
    let end = *ends.last()?;
    let is_named = |name: &String| name.bytes().any(|byte| !DELIMITERS.contains(&byte));
    names.iter().any(is_named).then_some(HeaderRow { start, end, delimiter, names, all_quoted })
}

/// The first row of the commonest shape, unless it is a title padded to that shape.
fn likeliest(rows: &[HeaderRow], delimiters: &[u8]) -> Option<HeaderRow> {
    let shape = |row: &HeaderRow| (row.delimiter, row.names.len());
    let rank = |&((delimiter, fields), count): &((u8, usize), usize)| {
        let first = rows.iter().find(|row| shape(row) == (delimiter, fields)).map(|row| row.start);
        (
            fields > 1,
            count,
            Reverse(first),
            Reverse(delimiters.iter().position(|d| *d == delimiter)),
        )
    };
    let (commonest, _) = rows.iter().counts_by(shape).into_iter().max_by_key(rank)?;
    let mut shaped = rows.iter().filter(|row| shape(row) == commonest);
    let is_full = |row: &&HeaderRow| {
        2 * row.names.iter().filter(|name| !name.is_empty()).count() > row.names.len()
    };
    shaped.clone().find(is_full).or(shaped.next()).cloned()
}
