//! The encoding of rows that stored hashes are taken over. Golden tests pin it.
//!
//! Each cell is a byte, 0 for NULL and otherwise 1, and then its value: little-endian at its type's
//! width, or a four-byte length and as many bytes. A NULL has zeros for its value or its length.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::BinaryArray;
use arrow::buffer::OffsetBuffer;
use lockstep_plan::{Error, Result};

use super::flat::{Cells, Flat, by_width};
use super::strings::{Offsets, SHORT, Strings, Views};

/// Few enough rows that their encoding stays in the nearest cache.
const ROWS_AT_ONCE: usize = 64;

/// Calls `visit` with each row's encoding.
pub(super) fn for_each_row(columns: &[Flat], rows: usize, mut visit: impl FnMut(&[u8])) {
    let writers: Vec<_> = columns.iter().map(Writer::new).collect();
    // A short value is copied as SHORT bytes, so each row has room to spare at its end.
    let least = SHORT + writers.iter().map(Writer::least_bytes).sum::<usize>();
    let mut bytes = Vec::new();
    for first in (0..rows).step_by(ROWS_AT_ONCE) {
        let rows = first..rows.min(first + ROWS_AT_ONCE);
        let mut starts = [least; ROWS_AT_ONCE];
        let starts = &mut starts[..rows.len()];
        writers.iter().for_each(|writer| writer.measure(rows.clone(), starts));
        let end = starts.iter_mut().fold(0, |start, room| start + std::mem::replace(room, start));
        bytes.resize(end.max(bytes.len()), 0);

        let mut ends = [0; ROWS_AT_ONCE];
        ends[..rows.len()].copy_from_slice(starts);
        writers.iter().for_each(|writer| writer.write(rows.clone(), &mut ends, &mut bytes));
        starts.iter().zip(ends).for_each(|(&start, end)| visit(&bytes[start..end]));
    }
}

/// One value for each row.
pub(crate) fn encode_rows(columns: &[Flat], rows: usize) -> Result<BinaryArray> {
    let (mut bytes, mut lengths) = (Vec::new(), Vec::with_capacity(rows));
    for_each_row(columns, rows, |row| {
        bytes.extend_from_slice(row);
        lengths.push(row.len());
    });
    if i32::try_from(bytes.len()).is_err() {
        return Err(Error::input("a batch of keys or nested values takes more than 2 GiB")
            .hint("leave the column out with --ignore, or `ignore:` in a plan"));
    }
    Ok(BinaryArray::new(OffsetBuffer::from_lengths(lengths), bytes.into(), None))
}

enum Writer<'a> {
    Fixed(&'a Flat, usize, &'a [u8]),
    Offsets(&'a Flat, Offsets<'a>),
    Views(&'a Flat, Views<'a>),
}

impl<'a> Writer<'a> {
    fn new(column: &'a Flat) -> Self {
        match &column.cells {
            Cells::Fixed { width, bytes } => Self::Fixed(column, *width, bytes),
            Cells::Offsets(array) => Self::Offsets(column, Offsets::new(array)),
            Cells::Views { array, .. } => Self::Views(column, Views::new(array)),
        }
    }

    fn least_bytes(&self) -> usize {
        if let Self::Fixed(_, width, _) = self { 1 + width } else { 5 }
    }

    fn measure(&self, rows: Range<usize>, room: &mut [usize]) {
        let rows = room.iter_mut().zip(rows);
        match self {
            Self::Fixed(..) => {}
            Self::Offsets(_, values) => rows.for_each(|(room, row)| *room += values.length(row)),
            Self::Views(_, values) => rows.for_each(|(room, row)| *room += values.length(row)),
        }
    }

    fn write(&self, rows: Range<usize>, ends: &mut [usize], out: &mut [u8]) {
        match self {
            Self::Fixed(column, width, bytes) => {
                by_width!(*width, write_fixed(column, bytes, rows, ends, out))
            }
            Self::Offsets(column, values) => write_strings(column, values, rows, ends, out),
            Self::Views(column, values) => write_strings(column, values, rows, ends, out),
        }
    }
}

fn write_fixed<const WIDTH: usize>(
    column: &Flat,
    bytes: &[u8],
    rows: Range<usize>,
    ends: &mut [usize],
    out: &mut [u8],
) {
    let (values, is_valid) = (&bytes.as_chunks::<WIDTH>().0[rows.clone()], column.validity());
    for ((end, value), row) in ends.iter_mut().zip(values).zip(rows) {
        let (cell, valid) = (&mut out[*end..][..1 + WIDTH], is_valid(row));
        cell[0] = valid.into();
        cell[1..].copy_from_slice(select_unpredictable(valid, value, &[0; WIDTH]));
        *end += 1 + WIDTH;
    }
}

fn write_strings(
    column: &Flat,
    values: &impl Strings,
    rows: Range<usize>,
    ends: &mut [usize],
    out: &mut [u8],
) {
    let is_valid = column.validity();
    for (end, row) in ends.iter_mut().zip(rows) {
        let ((tail, length), valid) = (values.tail(row), is_valid(row));
        let length = select_unpredictable(valid, length, 0);
        let cell = &mut out[*end..][..5 + SHORT];
        cell[0] = valid.into();
        cell[1..5].copy_from_slice(&(length as u32).to_le_bytes());
        match tail.first_chunk::<SHORT>() {
            Some(short) if length <= SHORT => cell[5..].copy_from_slice(short),
            _ => out[*end + 5..][..length].copy_from_slice(&tail[..length]),
        }
        *end += 5 + length;
    }
}
