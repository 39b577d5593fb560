//! Compares many pairs of cells at once, where consecutive rows stayed consecutive.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::util::bit_chunk_iterator::BitChunks;

use super::flat::{FlatCells, FlatColumn};
use super::strings::{Length, Places};

/// A longer run is seldom free of changes, and a shorter one saves little. Its NULLs must fit a word.
const RUN: u32 = 32;

/// Ranges of pairs whose rows follow each other on both sides.
pub(super) fn runs(pairs: &[(u32, u32)]) -> Vec<Range<usize>> {
    let (mut runs, mut first) = (Vec::new(), 0);
    while let Some(&(i, j)) = pairs.get(first) {
        let follows = |(n, pair): &(u32, &(u32, u32))| **pair == (i + n, j + n);
        let rows = (0..RUN).zip(&pairs[first..]).take_while(follows).count();
        if rows >= RUN as usize / 4 {
            runs.push(first..first + rows);
        }
        // Scattered pairs are not looked at one by one.
        first += if rows == 1 { RUN as usize } else { rows };
    }
    runs
}

/// Whether `rows` cells from `i` in `a` equal those from `j` in `b`. False may mean "unknown".
pub(super) fn surely_same(
    (a, i): (&FlatColumn, usize),
    (b, j): (&FlatColumn, usize),
    rows: usize,
) -> bool {
    let same_bytes = |x: &[u8], y: &[u8], width: usize| {
        let valid = |column: &FlatColumn, first| {
            let bits = column.nulls.as_ref().map(|nulls| nulls.inner());
            bits.map(|bits| {
                BitChunks::new(bits.values(), bits.offset() + first, rows).remainder_bits()
            })
        };
        valid(a, i) == valid(b, j)
            && x[i * width..][..rows * width] == y[j * width..][..rows * width]
    };
    match (&a.cells, &b.cells) {
        (FlatCells::Fixed { width, bytes: x }, FlatCells::Fixed { width: other, bytes: y }) => {
            width == other && same_bytes(x, y, *width)
        }
        (FlatCells::Varying(x), FlatCells::Varying(y)) => match (&x.places, &y.places) {
            (Places::Spans(x, x_bytes), Places::Spans(y, y_bytes)) => {
                same_spans((&x[i..][..rows], x_bytes), (&y[j..][..rows], y_bytes))
            }
            _ => x.inline().zip(y.inline()).is_some_and(|(x, y)| same_bytes(x, y, 16)),
        },
        _ => false,
    }
}

/// Values at the same offsets in two equal ranges of bytes are equal.
fn same_spans(
    (x, x_bytes): (&[(u32, Length)], &[u8]),
    (y, y_bytes): (&[(u32, Length)], &[u8]),
) -> bool {
    let filled = |(_, length): &(u32, Length)| length.bytes() > 0;
    let first = x.iter().position(filled).unwrap_or(0);
    let last = x.iter().rposition(filled).unwrap_or(0);
    let (x_start, y_start) = (x[first].0 as usize, y[first].0 as usize);
    let bytes = (x[last].0 as usize + x[last].1.bytes()).wrapping_sub(x_start);
    let (mut alike, mut used) = (true, 0);
    for (&(start, length), &(other_start, other_length)) in x.iter().zip(y) {
        let offset = (start as usize).wrapping_sub(x_start);
        let inside = (offset < bytes) & (offset.wrapping_add(length.bytes()) <= bytes);
        let placed = inside & (offset == (other_start as usize).wrapping_sub(y_start));
        alike &= (length == other_length) & select_unpredictable(length.bytes() > 0, placed, true);
        used += length.bytes();
    }
    // Values that lie far apart are quicker to compare one by one.
    alike && bytes <= 2 * used && x_bytes[x_start..][..bytes] == y_bytes[y_start..][..bytes]
}
