//! Compares paired rows, a column at a time.

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use lockstep_plan::{Error, Result};
use prefetch_index::prefetch_index;
use wide::u8x16;

use super::flat::{FlatCells, FlatColumn, by_width};
use super::runs::{runs, surely_same};
use super::strings::{Length, Strings, by_length, with_strings};
use crate::arrow_bug;

/// For each pair of a row of the columns `a` and one of `b`, whether the two differ.
pub(crate) fn differences(
    a: &[FlatColumn],
    b: &[FlatColumn],
    pairs: &[(u32, u32)],
) -> Result<Vec<bool>> {
    let (mut differs, runs) = (vec![false; pairs.len()], runs(pairs));
    for (a, b) in a.iter().zip(b) {
        // What is left to compare lies from here to the next run that is surely the same.
        let mut left = 0;
        for run in &runs {
            let (i, j) = pairs[run.start];
            if surely_same((a, i as usize), (b, j as usize), run.len()) {
                if left < run.start {
                    mark(a, b, &pairs[left..run.start], &mut differs[left..run.start])?;
                }
                left = run.end;
            }
        }
        mark(a, b, &pairs[left..], &mut differs[left..])?;
    }
    Ok(differs)
}

fn mark(a: &FlatColumn, b: &FlatColumn, pairs: &[(u32, u32)], differs: &mut [bool]) -> Result<()> {
    match (&a.cells, &b.cells) {
        (FlatCells::Fixed { width, bytes: x }, FlatCells::Fixed { width: other, bytes: y })
            if width == other =>
        {
            by_width!(*width, mark_fixed((a, x), (b, y), pairs, differs))
        }
        (FlatCells::Varying(x), FlatCells::Varying(y)) => match (x.inline(), y.inline()) {
            (Some(x), Some(y)) => mark_fixed::<16>((a, x), (b, y), pairs, differs),
            _ => {
                let longest = x.longest.max(y.longest);
                with_strings!(x, |x| with_strings!(y, |y| {
                    by_length!(longest, mark_strings(x, y, pairs, differs))
                }))
            }
        },
        _ => return Err(Error::bug("two compared columns have different types")),
    }
    Ok(())
}

/// The rows of `b` are scattered, so waiting for memory is much of what comparing them costs. They
/// are prefetched this many pairs ahead.
const AHEAD: usize = 16;

fn mark_fixed<const WIDTH: usize>(
    (a, x): (&FlatColumn, &[u8]),
    (b, y): (&FlatColumn, &[u8]),
    pairs: &[(u32, u32)],
    differs: &mut [bool],
) {
    let (x, y) = (x.as_chunks::<WIDTH>().0, y.as_chunks::<WIDTH>().0);
    let cells = pairs.iter().enumerate().map(|(n, &(i, j))| {
        if let Some(&(_, later)) = pairs.get(n + 2 * AHEAD) {
            prefetch_index(y, later as usize);
        }
        (i as usize, j as usize, x[i as usize] != y[j as usize])
    });
    if a.nulls.is_none() && b.nulls.is_none() {
        return cells.zip(differs).for_each(|((.., unequal), differs)| *differs |= unequal);
    }
    let (a_is_valid, b_is_valid) = (a.validity(), b.validity());
    for ((i, j, unequal), differs) in cells.zip(differs) {
        let (x, y) = (a_is_valid(i), b_is_valid(j));
        *differs |= (x != y) | (x & unequal);
    }
}

#[inline(never)]
fn mark_strings<const WIDTH: usize>(
    x: impl Strings,
    y: impl Strings,
    pairs: &[(u32, u32)],
    differs: &mut [bool],
) {
    for (n, (&(i, j), differs)) in pairs.iter().zip(differs).enumerate() {
        if let Some(&[(_, soon), .., (_, later)]) = pairs.get(n + AHEAD..=n + 2 * AHEAD) {
            y.prefetch(later as usize);
            let (bytes, _) = y.tail(soon as usize);
            prefetch_index(bytes, 0);
            prefetch_index(bytes, WIDTH - 1);
        }
        *differs |= !same_string::<WIDTH>(x.tail(i as usize), y.tail(j as usize));
    }
}

#[inline(always)]
fn same_string<const WIDTH: usize>(
    (a, length): (&[u8], Length),
    (b, other): (&[u8], Length),
) -> bool {
    let same_start = match (a.first_chunk::<WIDTH>(), b.first_chunk()) {
        (Some(a), Some(b)) if length.bytes() <= WIDTH => common_prefix(a, b) >= length.bytes(),
        _ => a[..length.bytes()] == b[..other.bytes()],
    };
    (length == other) & same_start
}

#[inline(always)]
fn common_prefix<const WIDTH: usize>(a: &[u8; WIDTH], b: &[u8; WIDTH]) -> usize {
    let lanes = a.as_chunks().0.iter().zip(b.as_chunks().0).rev();
    let equal =
        lanes.map(|(a, b)| u8x16::from_array(*a).simd_eq(u8x16::from_array(*b)).to_bitmask());
    equal.fold(0, |bits, lane| bits << 16 | u64::from(lane as u16)).trailing_ones() as usize
}

/// The rows in which two columns of one type and length differ by more than `tolerance`.
pub fn differing(
    old: &dyn Array,
    new: &dyn Array,
    tolerance: Option<f64>,
) -> Result<BooleanBuffer> {
    let pairs: Vec<_> = (0..old.len() as u32).map(|row| (row, row)).collect();
    let (a, b) = (FlatColumn::new(old)?, FlatColumn::new(new)?);
    let differs = BooleanBuffer::from(differences(&[a], &[b], &pairs)?);
    match tolerance {
        Some(tolerance) if old.data_type().is_numeric() => {
            Ok(&differs & &!&within(old, new, tolerance)?)
        }
        _ => Ok(differs),
    }
}

fn within(old: &dyn Array, new: &dyn Array, tolerance: f64) -> Result<BooleanBuffer> {
    // Decimals are subtracted exactly: as floats, 1.01 and 1.00 lie more than 0.01 apart.
    let scale = match old.data_type() {
        DataType::Decimal128(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    };
    let common = scale.map_or(DataType::Float64, |scale| DataType::Decimal128(38, scale));
    let (old, new) =
        (cast(old, &common).map_err(arrow_bug)?, cast(new, &common).map_err(arrow_bug)?);
    let both = |row| old.is_valid(row) && new.is_valid(row);
    let Some(scale) = scale else {
        let (x, y) = (old.as_primitive::<Float64Type>(), new.as_primitive::<Float64Type>());
        let close = |row| both(row) && (x.value(row) - y.value(row)).abs() <= tolerance;
        return Ok(BooleanBuffer::collect_bool(old.len(), close));
    };
    let digits = tolerance.to_string();
    let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
    let scale = scale.max(0) as usize;
    let units = format!("{whole}{decimals:0<scale$.scale$}").parse().unwrap_or(u128::MAX);
    let (x, y) = (old.as_primitive::<Decimal128Type>(), new.as_primitive::<Decimal128Type>());
    let close = |row| both(row) && x.value(row).abs_diff(y.value(row)) <= units;
    Ok(BooleanBuffer::collect_bool(old.len(), close))
}
