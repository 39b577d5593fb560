//! Reads a CSV file in splits, in any order and on any core.
//!
//! A line end inside quotes looks like any other, so the start of a split is a guess. The reader
//! of the split before checks it: if its records do not end exactly there, it fails. Once every
//! split has been read, every guess is therefore proven. After a failure,
//! [`CsvFile::verify_splits`] finds the starts in one pass from the top.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lockstep_plan::{Error, Result};

use super::CsvFile;
use super::records::{Records, SyntaxError, is_blank};
use super::syntax::split_record;
use crate::limits::MAX_RECORD_BYTES;
use lockstep_storage::OpenFile;

const SPLIT_BYTES: u64 = 4 << 20;
/// A piece of this size is still in the core's cache when its records are compared.
const PIECE_BYTES: u64 = 256 << 10;
/// A split starts within this many bytes of its nominal place, unless its start was corrected.
const GUESS_BYTES: u64 = 32 << 10;
/// Reading one record alone costs about as much as scanning this many bytes.
const BYTES_PER_SEEK: u64 = 4 << 10;

impl CsvFile {
    pub fn splits(&self) -> u32 {
        self.body_bytes().div_ceil(SPLIT_BYTES) as u32
    }

    /// The bytes between the header and the footer.
    pub fn body(&self) -> Range<u64> {
        self.body.clone()
    }

    pub fn body_bytes(&self) -> u64 {
        self.body.end - self.body.start
    }

    /// Where the record with this mark starts.
    pub fn offset(&self, split: u32, mark: u32) -> u64 {
        self.body.start + u64::from(split) * SPLIT_BYTES + u64::from(mark)
    }

    /// Whether a guessed start was wrong, so that the file had to be cut anew.
    pub fn has_corrected_splits(&self) -> bool {
        self.exact_starts.is_some()
    }

    /// The same file, with its guessed starts verified or replaced. An error is a real fault in it.
    pub fn verify_splits(&self) -> Result<Self> {
        let reader = CsvReader::new(self, Arc::default())?;
        let prove = |split| reader.read(split, 0)?.try_for_each(|piece| piece.map(drop));
        if (0..self.splits()).try_for_each(prove).is_ok() {
            return Ok(self.clone());
        }
        let mut exact = self.skipping_repeats();
        let (mut starts, mut repeated) = (Vec::new(), 0);
        for piece in CsvReader::new(&exact, Arc::default())?.pieces(self.body.clone(), 0) {
            let (base, records) = piece?;
            repeated += records.repeated;
            for start in records.starts().map(|start| base + u64::from(start)) {
                while self.offset(starts.len() as u32, 0) <= start {
                    starts.push(start);
                }
            }
        }
        exact.notes.extend(self.repeats.note(repeated));
        Ok(Self { exact_starts: Some(starts), ..exact })
    }

    fn skipping_repeats(&self) -> Self {
        let mut file = self.clone();
        file.repeats.are_skipped = true;
        file
    }

    /// Reads the file from the top, to count its rows and to see which of `fields` are never filled.
    pub(super) fn survey(&self, fields: &[usize]) -> Result<Survey> {
        let (file, known) = (self.skipping_repeats(), fields.last().map_or(0, |last| last + 1));
        let mut survey = Survey { rows: 0, empty: fields.to_vec() };
        for piece in CsvReader::new(&file, Arc::default())?.pieces(self.body.clone(), known) {
            let (_, records) = piece?;
            survey.rows += records.len() as u64;
            let is_empty =
                |it: &usize| records.column(*it).flatten().all(|it| it.trim_ascii().is_empty());
            survey.empty.retain(is_empty);
        }
        Ok(survey)
    }
}

pub(super) struct Survey {
    pub rows: u64,
    pub empty: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct CsvReader<'a> {
    csv: &'a CsvFile,
    file: OpenFile,
    bytes_read: Arc<AtomicU64>,
}

impl<'a> CsvReader<'a> {
    pub fn new(csv: &'a CsvFile, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        Ok(Self { csv, file: csv.input.file.open()?, bytes_read })
    }

    /// A split's records with their marks, a piece at a time, with `fields` fields found.
    pub fn read(
        &self,
        split: u32,
        fields: usize,
    ) -> Result<impl Iterator<Item = Result<(Vec<u32>, Records<'a>)>> + Send + use<'a>> {
        let nominal = self.csv.offset(split, 0);
        let pieces = self.pieces(self.start(split)?..self.start(split + 1)?, fields);
        Ok(pieces.map(move |piece| {
            let (base, records) = piece?;
            Ok((records.starts().map(|start| (base - nominal) as u32 + start).collect(), records))
        }))
    }

    /// The records with these marks, which ascend.
    pub fn fetch(&self, split: u32, marks: &[u32], fields: usize) -> Result<Records<'a>> {
        let sparse = (marks.len() as u64) < SPLIT_BYTES / BYTES_PER_SEEK && self.is_local();
        let found = if sparse { self.seek(split, marks)? } else { None };
        let found = found.map_or_else(|| self.filter(split, marks), Ok)?;
        Records::rejoin(found.iter().map(|record| &record[..]), &self.csv.dialect, fields)
    }

    /// Reads each record on its own. Returns `None` if one is longer than expected.
    fn seek(&self, split: u32, marks: &[u32]) -> Result<Option<Vec<Bytes>>> {
        let length = 64 * self.csv.dialect.fields as u64;
        let ranges = marks.iter().map(|&mark| self.csv.offset(split, mark));
        let pieces =
            self.read_ranges(&ranges.map(|start| start..start + length).collect::<Vec<_>>())?;
        let mut ends = Vec::new();
        let record = |piece: Bytes| {
            ends.clear();
            let last = (piece.len() as u64) < length;
            let whole =
                split_record(&piece, 0, self.csv.dialect.delimiter, last, &mut ends).ok()?;
            Some(piece.slice(..*ends.last().filter(|_| whole)?))
        };
        Ok(pieces.into_iter().map(record).collect())
    }

    fn filter(&self, split: u32, marks: &[u32]) -> Result<Vec<Bytes>> {
        let (mut found, mut wanted) = (Vec::new(), marks.iter().peekable());
        for piece in self.read(split, 0)? {
            let (marks, records) = piece?;
            let rows =
                marks.iter().enumerate().filter(|(_, mark)| wanted.next_if_eq(mark).is_some());
            found.extend(rows.map(|(row, _)| Bytes::copy_from_slice(records.record(row))));
        }
        Ok(found)
    }

    fn is_local(&self) -> bool {
        self.csv.input.file.location.local().is_some()
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let pieces = self.file.read_ranges(ranges)?;
        self.bytes_read.fetch_add(pieces.iter().map(|p| p.len() as u64).sum(), Ordering::Relaxed);
        Ok(pieces)
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(&[range])?.pop().unwrap_or_default())
    }

    /// Reads `range`, which must start and end between records, a piece at a time.
    fn pieces(
        &self,
        mut range: Range<u64>,
        fields: usize,
    ) -> impl Iterator<Item = Result<(u64, Records<'a>)>> + Send + use<'a> {
        let reader = self.clone();
        std::iter::from_fn(move || {
            let base = range.start;
            let piece = (!range.is_empty()).then(|| reader.piece(range.clone(), fields))?;
            range.start =
                piece.as_ref().map_or(range.end, |records| base + records.consumed as u64);
            Some(piece.map(|records| (base, records)))
        })
    }

    /// Reads at least one record from the start of `range`.
    fn piece(&self, range: Range<u64>, fields: usize) -> Result<Records<'a>> {
        let locate = |fault| self.csv.locate(range.start, fault);
        let mut length = if self.is_local() { PIECE_BYTES } else { 2 * SPLIT_BYTES };
        loop {
            let end = range.end.min(range.start + length);
            let bytes = self.read_range(range.start..end)?;
            let records = Records::find(
                bytes,
                &self.csv.dialect,
                &self.csv.repeats,
                fields,
                end == range.end,
            )
            .map_err(locate)?;
            if records.consumed > 0 {
                return Ok(records);
            }
            if length >= MAX_RECORD_BYTES as u64 {
                let error =
                    Error::input(format!("a record is longer than {} MiB", MAX_RECORD_BYTES >> 20))
                        .hint("look for a quote that is never closed");
                return Err(locate(SyntaxError { offset: 0, error }));
            }
            length *= 2;
        }
    }

    fn start(&self, split: u32) -> Result<u64> {
        let (size, nominal) = (self.csv.body.end, self.csv.offset(split, 0));
        if let Some(starts) = &self.csv.exact_starts {
            return Ok(starts.get(split as usize).copied().unwrap_or(size));
        }
        if split == 0 || nominal >= size {
            return Ok(nominal.min(size));
        }
        let bytes = self.read_range(nominal..size.min(nominal + GUESS_BYTES))?;
        let last = nominal + bytes.len() as u64 == size;
        let lines = memchr::memchr2_iter(b'\n', b'\r', &bytes).map(|end| end + 1);
        let guess =
            lines.clone().take(64).find(|&start| self.looks_like_records(&bytes, start, last));
        let guess = guess.or(lines.into_iter().next()).or(last.then_some(bytes.len()));
        let label = &self.csv.input.label;
        guess
            .map(|start| nominal + start as u64)
            .ok_or_else(|| Error::input(format!("{label} has long records")))
    }

    fn looks_like_records(&self, bytes: &[u8], mut start: usize, last: bool) -> bool {
        let dialect = &self.csv.dialect;
        let mut ends = Vec::new();
        for _ in 0..16 {
            ends.clear();
            match split_record(bytes, start.min(bytes.len()), dialect.delimiter, last, &mut ends) {
                Ok(true) => {}
                ended => return ended.is_ok(),
            }
            let record = start.min(bytes.len())..ends[ends.len() - 1];
            if ends.len() != dialect.fields && !is_blank(&bytes[record], ends.len(), dialect) {
                return false;
            }
            // The tail of a quoted field reads as a field with a quote at its end alone.
            for &end in &ends {
                let field = &bytes[start.min(end)..end];
                if field.last() == Some(&b'"') && field[0] != b'"' {
                    return false;
                }
                start = end + 1;
            }
        }
        true
    }
}
