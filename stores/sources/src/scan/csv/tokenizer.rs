//! Takes any text apart into fields, one record at a time.
//!
//! This is the slow reader. It sees the ends of every file, and the whole of one that
//! [`syntax`](super::syntax) cannot read.

use std::borrow::Cow;

use memchr::memchr2;

use super::syntax::{QuoteError, unwrap_formula};

#[derive(Clone, Debug, PartialEq)]
pub enum Separator {
    Text(Vec<u8>),
    /// Each field has this many characters.
    Widths(Vec<usize>),
}

/// The spaces around a field that are no part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Padding {
    None,
    Leading,
    Both,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Syntax {
    pub separator: Separator,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub padding: Padding,
}

pub struct Field<'a> {
    /// The field as the file has it.
    pub raw: &'a [u8],
    /// `None` is NULL.
    pub text: Option<Cow<'a, [u8]>>,
    pub is_quoted: bool,
}

pub struct Record<'a> {
    /// The record as the file has it, without its line end.
    pub raw: &'a [u8],
    /// How many bytes the record and its line end take.
    pub length: usize,
    /// After a fault the record is one line, and these are its pieces between separators.
    pub fields: Vec<Field<'a>>,
    pub fault: Option<QuoteError>,
}

impl Record<'_> {
    pub fn is_blank(&self) -> bool {
        let is_empty = |it: &Field| it.text.as_ref().is_none_or(|it| it.trim_ascii().is_empty());
        self.fields.iter().all(is_empty)
    }

    /// How many line ends the record has, its own included.
    pub fn line_ends(&self) -> u64 {
        let ends = memchr::memchr2_iter(b'\n', b'\r', self.raw);
        let inner =
            ends.filter(|&at| self.raw[at] == b'\n' || self.raw.get(at + 1) != Some(&b'\n'));
        inner.count() as u64 + u64::from(self.length > self.raw.len())
    }
}

/// Why a field has no end.
enum Stop {
    NeedsMore,
    Fault(QuoteError),
}

impl Syntax {
    pub fn standard(delimiter: &[u8]) -> Self {
        let separator = Separator::Text(delimiter.to_vec());
        Self { separator, quote: Some(b'"'), escape: None, padding: Padding::None }
    }

    /// The record that `bytes` start with. It is `None` if there are none, or if the record may go on
    /// past them, which it cannot if they are `last`.
    pub fn record<'a>(&self, bytes: &'a [u8], last: bool) -> Option<Record<'a>> {
        let line = || memchr2(b'\n', b'\r', bytes).or(last.then_some(bytes.len()));
        let (end, fields, fault) = match &self.separator {
            _ if bytes.is_empty() => return None,
            Separator::Widths(widths) => line().map(|it| (it, cut(&bytes[..it], widths), None))?,
            Separator::Text(delimiter) => match self.split(bytes, delimiter, last) {
                Ok((end, fields)) => (end, fields, None),
                Err(Stop::NeedsMore) => return None,
                Err(Stop::Fault(fault)) => {
                    let (end, bare) = (line()?, Self { quote: None, escape: None, ..self.clone() });
                    (end, bare.split(&bytes[..end], delimiter, true).ok()?.1, Some(fault))
                }
            },
        };
        let line_end = match &bytes[end..] {
            [b'\r'] if !last => return None,
            [b'\r', b'\n', ..] => 2,
            rest => rest.len().min(1),
        };
        Some(Record { raw: &bytes[..end], length: end + line_end, fields, fault })
    }

    fn split<'a>(
        &self,
        bytes: &'a [u8],
        delimiter: &[u8],
        last: bool,
    ) -> Result<(usize, Vec<Field<'a>>), Stop> {
        let (mut at, mut fields) = (0, Vec::new());
        let is_boundary = |at: usize| {
            matches!(bytes.get(at), None | Some(b'\n' | b'\r'))
                || bytes[at..].starts_with(delimiter)
        };
        let past_spaces = |mut at: usize, are_padding: bool| {
            while are_padding && !is_boundary(at) && bytes[at] == b' ' {
                at += 1;
            }
            at
        };
        loop {
            let start = at;
            let first = past_spaces(start, self.padding != Padding::None);
            let is_quoted = self.quote.is_some() && bytes.get(first).copied() == self.quote;
            let text = if is_quoted {
                let close = self.closing_quote(bytes, first, last)?;
                at = past_spaces(close + 1, self.padding == Padding::Both);
                if !is_boundary(at) {
                    let is_cut = !last && delimiter.starts_with(&bytes[at..]);
                    return Err(if is_cut {
                        Stop::NeedsMore
                    } else {
                        Stop::Fault(QuoteError::TextAfter(at))
                    });
                }
                Some(self.unescape(&bytes[first + 1..close], self.quote))
            } else {
                at = first;
                while !is_boundary(at) {
                    at = bytes.len().min(at + 1 + usize::from(Some(bytes[at]) == self.escape));
                }
                let padded = bytes[first..at].iter().rev().take_while(|it| **it == b' ').count();
                let end = if self.padding == Padding::Both { at - padded } else { at };
                self.bare(&bytes[first..end])
            };
            fields.push(Field { raw: &bytes[start..at], text, is_quoted });
            match bytes.get(at) {
                None if !last => return Err(Stop::NeedsMore),
                None | Some(b'\n' | b'\r') => return Ok((at, fields)),
                Some(_) => at += delimiter.len(),
            }
        }
    }

    fn closing_quote(&self, bytes: &[u8], open: usize, last: bool) -> Result<usize, Stop> {
        let (quote, mut at) = (bytes[open], open + 1);
        let escape = self.escape.unwrap_or(quote);
        while let Some(found) = bytes.get(at..).and_then(|rest| memchr2(quote, escape, rest)) {
            at += found;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Ok(at);
            }
            at += 2;
        }
        Err(if last { Stop::Fault(QuoteError::Unclosed(open)) } else { Stop::NeedsMore })
    }

    fn bare<'a>(&self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match text {
            [] => None,
            [escape, b'N'] if Some(*escape) == self.escape => None,
            _ => Some(self.unescape(unwrap_formula(text).unwrap_or(text), None)),
        }
    }

    /// Resolves escapes, and `quote` where it is doubled.
    fn unescape<'a>(&self, text: &'a [u8], quote: Option<u8>) -> Cow<'a, [u8]> {
        if !text.iter().any(|&byte| Some(byte) == quote || Some(byte) == self.escape) {
            return Cow::Borrowed(text);
        }
        let (mut plain, mut bytes) = (Vec::with_capacity(text.len()), text.iter().copied());
        while let Some(byte) = bytes.next() {
            let is_special = Some(byte) == quote || Some(byte) == self.escape;
            plain.push(match is_special.then(|| bytes.next()).flatten() {
                None => byte,
                Some(b'0') => 0,
                Some(b'b') => 8,
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                Some(b't') => b'\t',
                Some(b'Z') => 26,
                Some(other) => other,
            });
        }
        Cow::Owned(plain)
    }
}

/// Cuts a line into fields of these widths. Whatever is left over is one field more.
fn cut<'a>(line: &'a [u8], widths: &[usize]) -> Vec<Field<'a>> {
    let field = |raw: &'a [u8]| {
        let text = Some(raw.trim_ascii()).filter(|it| !it.is_empty()).map(Cow::Borrowed);
        Field { raw, text, is_quoted: false }
    };
    let (mut rest, mut fields) = (line, Vec::with_capacity(widths.len()));
    for &width in widths {
        let mut starts = (0..rest.len()).filter(|&at| rest[at] & 0xC0 != 0x80);
        let (own, after) = rest.split_at(starts.nth(width).unwrap_or(rest.len()));
        fields.push(field(own));
        rest = after;
    }
    fields.extend(Some(field(rest)).filter(|it| it.text.is_some()));
    fields
}
