//! The whole records in a piece of a file, and their fields on demand.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{ArrayRef, BinaryViewArray};
use bytes::Bytes;
use lockstep_plan::{Error, NullMarkers, ReadOptions, Result};
use serde::{Deserialize, Serialize};

use super::syntax::{Boundaries, QuoteError, unwrap_formula};
use super::vectors::{Instructions, Vectorized, set_bits, with_best_instructions};
use crate::selection::hides_values;

/// The ends of up to this many fields are quicker to look for in each record than to list for all.
const FEW_FIELDS: usize = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub fields: usize,
    /// The whole header is quoted, so quotes say nothing about a value: `""` is NULL.
    pub quotes_everything: bool,
    pub null: NullMarkers,
}

/// The header and the lines below it that are no data, which come again where exports were joined.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RepeatedLines {
    lines: Vec<Vec<u8>>,
    /// A bit for each length, modulo 64, that such a line has. It spares most records a comparison.
    lengths: u64,
    /// A reader skips them. Until then it fails on one, so that the file gets its note.
    pub are_skipped: bool,
    is_secret: bool,
}

impl RepeatedLines {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

    pub fn new(mut lines: Vec<Vec<u8>>, options: &ReadOptions) -> Self {
        lines.extend(lines.first().map(|header| [Self::BYTE_ORDER_MARK, header].concat()));
        let lengths = lines.iter().fold(0, |bits, line| bits | 1 << (line.len() % 64));
        Self { lines, lengths, are_skipped: false, is_secret: hides_values(options) }
    }

    #[inline]
    pub fn matches(&self, record: &[u8]) -> bool {
        self.lengths >> (record.len() % 64) & 1 == 1 && self.lines.iter().any(|it| it == record)
    }

    pub fn note(&self, count: u64) -> Option<String> {
        let header = self.lines.first().filter(|_| count > 0)?;
        let text: String = String::from_utf8_lossy(header).chars().take(200).collect();
        let quoted = if self.is_secret { String::new() } else { format!(" \"{text}\"") };
        let lines = if count == 1 { "line that repeats" } else { "lines that repeat" };
        Some(format!("skipped {count} {lines} the header{quoted}"))
    }
}

/// What is wrong with a piece, and at which offset in it.
#[derive(Debug)]
pub(super) struct SyntaxError {
    pub offset: usize,
    pub error: Error,
}

impl From<QuoteError> for SyntaxError {
    fn from(fault: QuoteError) -> Self {
        let (offset, message, hint) = match fault {
            QuoteError::Unclosed(offset) => (
                offset,
                "a quote is never closed",
                "the file may be cut off, so export it again; or say \
                 --escape '\\' if a backslash escapes quotes, or --quote none if they enclose nothing",
            ),
            QuoteError::TextAfter(offset) => (
                offset,
                "text follows a closing quote",
                "inside a quoted field, a quote must be doubled; say --escape '\\' if a backslash \
                 escapes it, or --quote none if the file does not quote its fields",
            ),
        };
        Self { offset, error: Error::input(message).hint(hint) }
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, SyntaxError> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| SyntaxError {
        offset: error.valid_up_to(),
        error: Error::input(format!("byte 0x{:02X} is not UTF-8", bytes[error.valid_up_to()]))
            .hint("name the file's encoding, as in --encoding windows-1252"),
    })
}

pub(super) struct Records<'a> {
    dialect: &'a Dialect,
    bytes: Bytes,
    /// Where each record starts and ends. Blank ones are left out.
    spans: Vec<(u32, u32)>,
    /// How many of each record's fields have their end in `ends`.
    known: usize,
    ends: Vec<u32>,
    /// The bytes up to the end of the last whole record.
    pub consumed: usize,
    /// How many repeated lines were skipped.
    pub repeated: u64,
}

impl<'a> Records<'a> {
    /// Checks every record, and finds the first `fields` fields of each. `bytes` start at a record.
    pub fn find(
        bytes: Bytes,
        dialect: &'a Dialect,
        repeats: &RepeatedLines,
        fields: usize,
        last: bool,
    ) -> Result<Self, SyntaxError> {
        with_best_instructions(RecordSearch { bytes, dialect, repeats, fields, last })
    }

    /// Puts records that were checked before into one piece.
    pub fn rejoin<'r>(
        records: impl Iterator<Item = &'r [u8]>,
        dialect: &'a Dialect,
        fields: usize,
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        for record in records {
            bytes.extend_from_slice(record);
            bytes.push(b'\n');
        }
        Self::find(bytes.into(), dialect, &RepeatedLines::default(), fields, true)
            .map_err(|fault| Error::bug(fault.error))
    }

    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        let rows = || (0..self.len()).filter(|&row| is_kept(row));
        let ends = rows().flat_map(|row| &self.ends[row * self.known..][..self.known]);
        (self.ends, self.spans) =
            (ends.copied().collect(), rows().map(|row| self.spans[row]).collect());
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn starts(&self) -> impl Iterator<Item = u32> {
        self.spans.iter().map(|(start, _)| *start)
    }

    pub fn record(&self, row: usize) -> &[u8] {
        let (start, end) = self.spans[row];
        &self.bytes[start as usize..end as usize]
    }

    /// Each record's bytes, without copying them.
    pub fn raw(&self) -> Result<ArrayRef> {
        let views = (0..self.len()).map(|row| make_view(self.record(row), 0, self.spans[row].0));
        let raw = BinaryViewArray::try_new(views.collect(), vec![self.bytes.clone().into()], None);
        Ok(Arc::new(raw.map_err(Error::bug)?))
    }

    /// One of the fields that were asked for, in every record.
    pub fn column(&self, field: usize) -> impl ExactSizeIterator<Item = Option<Cow<'_, [u8]>>> {
        Cells { records: self, field, rows: 0..self.len() }
    }

    #[inline(always)]
    fn cell(&self, row: usize, field: usize) -> Option<Cow<'_, [u8]>> {
        let at = row * self.known + field;
        let from = if field == 0 { self.spans[row].0 } else { self.ends[at - 1] + 1 };
        let text = &self.bytes[from as usize..self.ends[at] as usize];
        let is_null = |text: &[u8]| text.is_empty() || self.dialect.null.matches(text);
        let bare = match text.first() {
            Some(b'"') => {
                let is_marker = |text: &Cow<[u8]>| self.dialect.quotes_everything && is_null(text);
                return Some(unquote(text)).filter(|text| !is_marker(text));
            }
            Some(b'=') => unwrap_formula(text).unwrap_or(text),
            _ => text,
        };
        (!is_null(bare)).then_some(Cow::Borrowed(bare))
    }
}

/// One field of every record. Unlike a closure's, its `next` is sure to be inlined into a parser's loop.
struct Cells<'r> {
    records: &'r Records<'r>,
    field: usize,
    rows: std::ops::Range<usize>,
}

impl<'r> Iterator for Cells<'r> {
    type Item = Option<Cow<'r, [u8]>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rows.next()?;
        Some(self.records.cell(row, self.field))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl ExactSizeIterator for Cells<'_> {}

/// The arguments of [`Records::find`].
struct RecordSearch<'a, 'r> {
    bytes: Bytes,
    dialect: &'a Dialect,
    repeats: &'r RepeatedLines,
    fields: usize,
    last: bool,
}

impl<'a> Vectorized for RecordSearch<'a, '_> {
    type Output = Result<Records<'a>, SyntaxError>;

    #[inline(always)]
    fn run(self, simd: impl Instructions) -> Self::Output {
        let Self { bytes, dialect, repeats, fields, last } = self;
        let Boundaries { delimiters, record_ends } =
            Boundaries::find(simd, &bytes, dialect.delimiter, last)?;
        let known = fields.min(dialect.fields);
        // The last field ends with its record.
        let wanted = known.min(dialect.fields - 1);
        let listed = if wanted > FEW_FIELDS { set_bits::<8>(&delimiters) } else { Vec::new() };
        let (mut before_word, mut count) = (vec![0; delimiters.len()], 0);
        for (before, word) in before_word.iter_mut().zip(&delimiters) {
            (*before, count) = (count, count + word.count_ones());
        }
        let record_ends = set_bits::<2>(&record_ends);
        let mut spans = Vec::with_capacity(record_ends.len());
        let mut ends = Vec::with_capacity((record_ends.len() * known).min(bytes.len() + 1));
        // Where the record starts, and how many delimiters come before that.
        let (mut start, mut passed, mut repeated) = (0, 0, 0);
        for end in record_ends.into_iter().map(|end| end as usize) {
            let in_word = delimiters[end / 64] & ((1 << (end % 64)) - 1);
            let reached = (before_word[end / 64] + in_word.count_ones()) as usize;
            let (record, found) = (&bytes[start..end], reached - passed + 1);
            if is_blank(record, found, dialect) {
                // It is left out without a word.
            } else if repeats.matches(record) {
                if !repeats.are_skipped {
                    return Err(SyntaxError {
                        offset: start,
                        error: Error::input("the header comes again"),
                    });
                }
                repeated += 1;
            } else if found != dialect.fields {
                return Err(SyntaxError {
                    offset: start,
                    error: wrong_field_count(found, dialect.fields),
                });
            } else {
                if wanted > FEW_FIELDS {
                    ends.extend_from_slice(&listed[passed..passed + wanted]);
                } else {
                    let mut from = start;
                    for _ in 0..wanted {
                        from = next_bit(&delimiters, from) + 1;
                        ends.push(from as u32 - 1);
                    }
                }
                if wanted < known {
                    ends.push(end as u32);
                }
                spans.push((start as u32, end as u32));
            }
            (start, passed) = (end + 1, reached);
        }
        let consumed = start.min(bytes.len());
        utf8(&bytes[..consumed])?;
        Ok(Records { dialect, bytes, spans, known, ends, consumed, repeated })
    }
}

/// The first bit from `from` on that is set. There must be one.
#[inline(always)]
fn next_bit(words: &[u64], mut from: usize) -> usize {
    loop {
        let [low, high] = [words[from / 64], words.get(from / 64 + 1).copied().unwrap_or(0)];
        match (u128::from(high) << 64 | u128::from(low)) >> (from % 64) {
            0 => from += 64,
            bits => return from + bits.trailing_zeros() as usize,
        }
    }
}

#[inline(never)]
fn unquote(field: &[u8]) -> Cow<'_, [u8]> {
    let [b'"', inner @ .., b'"'] = field else { return Cow::Borrowed(field) };
    if memchr::memchr(b'"', inner).is_none() {
        return Cow::Borrowed(inner);
    }
    // A writer that quotes its fields doubles the quotes of `="007"`.
    if let [b'=', b'"', b'"', digits @ .., b'"', b'"'] = inner
        && digits.first().is_some_and(u8::is_ascii_digit)
        && !digits.contains(&b'"')
    {
        return Cow::Borrowed(digits);
    }
    let mut after_quote = false;
    let is_kept = |byte: &&u8| {
        after_quote = **byte == b'"' && !after_quote;
        **byte != b'"' || after_quote
    };
    Cow::Owned(inner.iter().filter(is_kept).copied().collect())
}

/// A record is blank if all its fields are empty, however many it has, or if it is only spaces.
#[inline]
pub(super) fn is_blank(record: &[u8], fields: usize, dialect: &Dialect) -> bool {
    let is_empty =
        |field: &[u8]| field.is_empty() || (dialect.quotes_everything && field == b"\"\"");
    (record.len() < 3 * fields && record.split(|byte| *byte == dialect.delimiter).all(is_empty))
        || (fields != dialect.fields && record.trim_ascii().is_empty())
}

#[cold]
pub(super) fn wrong_field_count(found: usize, fields: usize) -> Error {
    let hint = if found < fields {
        "the file may be cut off, so export it again; if it ends in a note, skip that with --footer"
    } else {
        "a value that holds the separator must be quoted; --delimiter names another separator, \
         and --escape a character that protects it"
    };
    let plural = if found == 1 { "" } else { "s" };
    Error::input(format!("{found} field{plural}, but the header has {fields}")).hint(hint)
}
