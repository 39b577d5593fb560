//! What a file's name says: its format's extensions, its date, its part's number, and so its table.

use std::ops::Range;

use chrono::{DateTime, NaiveDate, Utc};
use lockstep_plan::Format;

const COMPRESSED_EXTENSIONS: [&str; 5] = ["gz", "gzip", "zst", "zstd", "zip"];
const SEPARATORS: [char; 5] = ['_', '-', '.', ' ', '='];

/// The extensions that stand for a format.
fn extensions(format: Format) -> &'static [&'static str] {
    match format {
        Format::Csv => &["csv", "tsv", "psv", "tab"],
        Format::Parquet => &["parquet", "parq", "pq"],
        Format::JsonLines => &["jsonl", "ndjson", "json"],
        Format::Excel => &["xlsx", "xlsm", "xlsb", "xls", "ods"],
        Format::Xml => &["xml"],
        Format::Delta => &[],
    }
}

/// A file name without its extensions, and the format that they stand for.
pub fn split_name(name: &str) -> (&str, Option<Format>) {
    let among = |known: &[&str], found| known.iter().any(|k| k.eq_ignore_ascii_case(found));
    let name = match name.rsplit_once('.') {
        Some((stem, extension)) if among(&COMPRESSED_EXTENSIONS, extension) => stem,
        _ => name,
    };
    // The last part of a date is no extension.
    let split =
        name.rsplit_once('.').filter(|(_, it)| !it.starts_with(|it: char| it.is_ascii_digit()));
    let Some((stem, extension)) = split else { return (name, None) };
    (stem, Format::ALL.iter().copied().find(|format| among(extensions(*format), extension)))
}

/// Whether this is a marker or checksum of Spark or Hadoop, a dot file, or Excel's lock file.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || name.ends_with("_$folder$")
        || (name.starts_with('_') && !name.contains('='))
}

/// The date that `text` starts with, as in `2031-01-31`, `20310131T0600` or `31.01.2031`, and its
/// length. It is in UTC.
pub fn leading_date(text: &str) -> Option<(DateTime<Utc>, usize)> {
    let mut digits = Digits { text: text.as_bytes(), at: 0 };
    let (year, month, day) = if digits.text.get(2) == Some(&b'.') {
        let (day, month) = (digits.next(2, b"")?, digits.next(2, b".")?);
        (digits.next(4, b".")?, month, day)
    } else {
        (digits.next(4, b"")?, digits.next(2, b"-_.")?, digits.next(2, b"-_.")?)
    };
    let date = NaiveDate::from_ymd_opt(year as i32, month, day)
        .filter(|_| (1970..2200).contains(&year))?;
    let mut clock = digits;
    let time = (|| {
        let (hour, minute) = (clock.next(2, b"T_- ")?, clock.next(2, b"-_.:")?);
        let time = date.and_hms_opt(hour, minute, clock.next(2, b"-_.:").unwrap_or(0))?;
        clock.at += usize::from(clock.text.get(clock.at) == Some(&b'Z'));
        clock.is_at_end().then_some((time, clock.at))
    })();
    let (time, length) = time.or(digits.is_at_end().then(|| (date.into(), digits.at)))?;
    Some((time.and_utc(), length))
}

#[derive(Clone, Copy)]
struct Digits<'a> {
    text: &'a [u8],
    at: usize,
}

impl Digits<'_> {
    /// Reads a number of `count` digits, which may follow one of `separators`.
    fn next(&mut self, count: usize, separators: &[u8]) -> Option<u32> {
        let start = self.at + usize::from(separators.contains(self.text.get(self.at)?));
        let digits = self.text.get(start..start + count)?;
        let value =
            digits.iter().try_fold(0, |sum, it| Some(sum * 10 + char::from(*it).to_digit(10)?))?;
        self.at = start + count;
        Some(value)
    }

    fn is_at_end(&self) -> bool {
        !self.text.get(self.at).is_some_and(u8::is_ascii_digit)
    }
}

/// The first date in a name, and where it stands.
pub fn date_in(name: &str) -> Option<(DateTime<Utc>, Range<usize>)> {
    let starts = name.char_indices().filter(|&(at, it)| {
        it.is_ascii_digit() && !name[..at].ends_with(|before: char| before.is_ascii_digit())
    });
    { starts }
        .find_map(|(at, _)| leading_date(&name[at..]).map(|(date, length)| (date, at..at + length)))
}

/// A file's stem without its date. It is empty if the date is all that it has.
pub fn without_date(stem: &str) -> String {
    let Some((_, date)) = date_in(stem) else { return stem.to_owned() };
    let (before, after) = (stem[..date.start].trim_end_matches(SEPARATORS), &stem[date.end..]);
    format!("{before}{after}").trim_matches(SEPARATORS).to_owned()
}

/// The table that a file belongs to, by its path inside an archive or a dated folder. Numbered parts
/// belong to one table, which their folder names if they do not.
pub fn table_of(path: &str) -> String {
    let mut steps = path.rsplit('/');
    let stem = without_date(split_name(steps.next().unwrap_or_default()).0);
    let is_number = |text: &str| {
        text.trim_start_matches(SEPARATORS).starts_with(|it: char| it.is_ascii_digit())
    };
    let part = stem.match_indices("part").find(|&(at, word)| {
        (at == 0 || stem[..at].ends_with(SEPARATORS)) && is_number(&stem[at + word.len()..])
    });
    let unnumbered = stem.trim_end_matches(|it: char| it.is_ascii_digit());
    let name = match part {
        Some((at, _)) => &stem[..at],
        None if stem[unnumbered.len()..].starts_with('0') => unnumbered,
        None => &stem,
    };
    match name.trim_end_matches(SEPARATORS) {
        "" => steps.find(|folder| !folder.contains('=')).map(without_date).unwrap_or_default(),
        name => name.to_owned(),
    }
}
