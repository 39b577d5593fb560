//! Cuts JSON into pieces that hold a record each: its lines, or the items of its one array.
//!
//! A piece is cut short just past the limit on records, so memory stays bounded.

use std::io::{BufRead, Read};
use std::ops::Range;

use lockstep_plan::{Error, Result};

use crate::limits::MAX_RECORD_BYTES;

const BUFFER_BYTES: usize = 8 << 20;

/// The pieces that one core parses.
#[derive(Default)]
pub(super) struct PieceBuffer {
    bytes: Vec<u8>,
    /// Each piece's first line, and its bytes.
    places: Vec<(u64, Range<usize>)>,
}

impl PieceBuffer {
    pub fn pieces(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.places.iter().map(|(line, range)| (*line, &self.bytes[range.clone()]))
    }
}

pub(super) struct Pieces<'a, R> {
    input: R,
    label: &'a str,
    line: u64,
    shape: JsonLayout,
    cut_short: bool,
}

#[derive(PartialEq)]
enum JsonLayout {
    Lines,
    OpenArray,
    ClosedArray,
}

impl<'a, R: BufRead> Pieces<'a, R> {
    pub fn new(input: R, label: &'a str) -> Result<Self> {
        let mut pieces = Self { input, label, line: 1, shape: JsonLayout::Lines, cut_short: false };
        if pieces.skip_spaces()? == Some(b'[') {
            pieces.input.consume(1);
            pieces.shape = JsonLayout::OpenArray;
        }
        Ok(pieces)
    }

    pub fn is_array(&self) -> bool {
        self.shape != JsonLayout::Lines
    }

    /// Replaces the buffer's pieces with the next ones. Returns whether more may follow.
    pub fn fill(&mut self, buffer: &mut PieceBuffer) -> Result<bool> {
        buffer.bytes.clear();
        buffer.places.clear();
        while buffer.bytes.len() + size_of_val(&buffer.places[..]) < BUFFER_BYTES {
            let start = buffer.bytes.len();
            let Some(line) = self.append(&mut buffer.bytes)? else { return Ok(false) };
            buffer.places.push((line, start..buffer.bytes.len()));
            // What follows a piece that was cut short is no piece. The parser refuses this one.
            self.cut_short = buffer.bytes.len() - start > MAX_RECORD_BYTES;
        }
        Ok(true)
    }

    /// Adds the next piece, and returns the line on which it starts.
    fn append(&mut self, piece: &mut Vec<u8>) -> Result<Option<u64>> {
        let (more, line) = (self.skip_spaces()?.is_some(), self.line);
        match self.shape {
            _ if self.cut_short => return Ok(None),
            JsonLayout::OpenArray => self.item(piece)?,
            _ if !more => return Ok(None),
            JsonLayout::ClosedArray => return Err(self.invalid("more text follows the array")),
            JsonLayout::Lines => {
                let mut limited = self.input.by_ref().take(MAX_RECORD_BYTES as u64 + 1);
                limited.read_until(b'\n', piece).map_err(|error| Error::io(self.label, &error))?;
                self.line += 1;
            }
        }
        Ok(Some(line))
    }

    /// The next byte that is no space, left unread.
    fn skip_spaces(&mut self) -> Result<Option<u8>> {
        loop {
            let bytes = self.input.fill_buf().map_err(|error| Error::io(self.label, &error))?;
            match bytes.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.line += u64::from(*byte == b'\n'),
                other => return Ok(other.copied()),
            }
            self.input.consume(1);
        }
    }

    /// Reads past the array's next comma, or its end. The parser checks all that lies before.
    fn item(&mut self, piece: &mut Vec<u8>) -> Result<()> {
        let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
        let start = piece.len();
        while piece.len() - start <= MAX_RECORD_BYTES {
            let bytes = self.input.fill_buf().map_err(|error| Error::io(self.label, &error))?;
            if bytes.is_empty() {
                return Err(self.invalid("the file ends before its array is closed"));
            }
            let end = bytes.iter().position(|byte| {
                match byte {
                    _ if escaped => escaped = false,
                    b'\\' => escaped = true,
                    b'"' => quoted = !quoted,
                    _ if quoted => {}
                    b',' | b']' if depth == 0 => return true,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                false
            });
            let taken = &bytes[..end.unwrap_or(bytes.len())];
            self.line += memchr::memchr_iter(b'\n', taken).count() as u64;
            piece.extend_from_slice(taken);
            if end.is_some_and(|end| bytes[end] == b']') {
                self.shape = JsonLayout::ClosedArray;
            }
            let read = taken.len() + usize::from(end.is_some());
            self.input.consume(read);
            if end.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn invalid(&self, cause: &str) -> Error {
        Error::input(format!("{} line {}: invalid JSON: {cause}", self.label, self.line))
            .hint("the file is damaged or cut off; export it again")
    }
}
