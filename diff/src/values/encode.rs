//! The encoding of rows that stored hashes are taken over. Golden tests pin it.
//!
//! Each cell is a byte, 0 for NULL and otherwise 1, and then its value: little-endian at its type's
//! width, or a four-byte length and as many bytes. A NULL has zeros for its value or its length.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::BinaryArray;
use arrow::buffer::OffsetBuffer;
use lockstep_plan::{Error, Result};

use super::flat::{FlatCells, FlatColumn, by_width};
use super::strings::{SHORT, Strings, by_length, with_strings};

/// The encoding of this many rows fits the first-level cache.
const ROWS_AT_ONCE: usize = 64;

/// Calls `visit` with each row's encoding.
pub(super) fn for_each_row(columns: &[FlatColumn], rows: usize, mut visit: impl FnMut(&[u8])) {
    // A short value is copied with what follows it, so each row has room to spare at its end.
    let least = SHORT + columns.iter().map(room_unless_long).sum::<usize>();
    let mut bytes = Vec::new();
    for first in (0..rows).step_by(ROWS_AT_ONCE) {
        let rows = first..rows.min(first + ROWS_AT_ONCE);
        let mut starts = [least; ROWS_AT_ONCE];
        let starts = &mut starts[..rows.len()];
        columns.iter().for_each(|column| measure_long(column, rows.clone(), starts));
        let end = starts.iter_mut().fold(0, |start, room| start + std::mem::replace(room, start));
        bytes.resize(end.max(bytes.len()), 0);

        let mut ends = [0; ROWS_AT_ONCE];
        ends[..rows.len()].copy_from_slice(starts);
        columns.iter().for_each(|column| write(column, rows.clone(), &mut ends, &mut bytes));
        starts.iter().zip(ends).for_each(|(&start, end)| visit(&bytes[start..end]));
    }
}

/// Encodes each row as one binary value.
pub(crate) fn encode_rows(columns: &[FlatColumn], rows: usize) -> Result<BinaryArray> {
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

fn room_unless_long(column: &FlatColumn) -> usize {
    match &column.cells {
        FlatCells::Fixed { width, .. } => 1 + width,
        FlatCells::Varying(values) => 5 + values.longest.min(SHORT),
    }
}

fn measure_long(column: &FlatColumn, rows: Range<usize>, room: &mut [usize]) {
    if let FlatCells::Varying(values) = &column.cells
        && values.longest > SHORT
    {
        let rows = room.iter_mut().zip(rows);
        with_strings!(values, |values| {
            rows.for_each(|(room, row)| *room += values.tail(row).1.bytes());
        });
    }
}

/// Adds a column's cells to some rows, given where each row ends so far.
fn write(column: &FlatColumn, rows: Range<usize>, ends: &mut [usize], out: &mut [u8]) {
    match &column.cells {
        FlatCells::Fixed { width, bytes } => {
            by_width!(*width, write_fixed(column, bytes, rows, ends, out))
        }
        FlatCells::Varying(values) => with_strings!(values, |strings| {
            by_length!(values.longest, write_strings(strings, rows, ends, out))
        }),
    }
}

fn write_fixed<const WIDTH: usize>(
    column: &FlatColumn,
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

fn write_strings<const WIDTH: usize>(
    values: impl Strings,
    rows: Range<usize>,
    ends: &mut [usize],
    out: &mut [u8],
) {
    for (end, row) in ends.iter_mut().zip(rows) {
        let (tail, length) = values.tail(row);
        let (cell, bytes) = (&mut out[*end..*end + 5 + WIDTH], length.bytes());
        cell[0] = length.is_valid().into();
        cell[1..5].copy_from_slice(&(bytes as u32).to_le_bytes());
        match tail.first_chunk::<WIDTH>() {
            Some(short) if bytes <= WIDTH => cell[5..].copy_from_slice(short),
            _ => out[*end + 5..][..bytes].copy_from_slice(&tail[..bytes]),
        }
        *end += 5 + bytes;
    }
}
