//! Compares paired rows, a column at a time.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use lockstep_plan::{Error, Result};
use prefetch_index::prefetch_index;
use wide::u8x16;

use super::flat::{Cells, Flat, by_width};
use super::strings::{Offsets, SHORT, Strings, Views};
use crate::arrow_bug;

/// Sets `differs[i]` where row `pairs[i].0` of `a` differs from row `pairs[i].1` of `b`.
pub(crate) fn mark_differences(
    a: &Flat,
    b: &Flat,
    pairs: &[(u32, u32)],
    differs: &mut [bool],
) -> Result<()> {
    let mark = Marker { a, b, pairs, differs };
    match (&a.cells, &b.cells) {
        (Cells::Fixed { width, bytes: x }, Cells::Fixed { width: other, bytes: y })
            if width == other =>
        {
            by_width!(*width, mark_fixed(mark, x, y))
        }
        (Cells::Views { array: x, inline: true }, Cells::Views { array: y, inline: true }) => {
            mark_fixed::<16>(mark, x.views().inner(), y.views().inner())
        }
        (Cells::Views { array: x, .. }, Cells::Views { array: y, .. }) => {
            mark.strings(&Views::new(x), &Views::new(y))
        }
        (Cells::Views { array: x, .. }, Cells::Offsets(y)) => {
            mark.strings(&Views::new(x), &Offsets::new(y))
        }
        (Cells::Offsets(x), Cells::Views { array: y, .. }) => {
            mark.strings(&Offsets::new(x), &Views::new(y))
        }
        (Cells::Offsets(x), Cells::Offsets(y)) => mark.strings(&Offsets::new(x), &Offsets::new(y)),
        _ => return Err(Error::bug("two compared columns have different types")),
    }
    Ok(())
}

struct Marker<'a> {
    a: &'a Flat,
    b: &'a Flat,
    pairs: &'a [(u32, u32)],
    differs: &'a mut [bool],
}

/// The rows of `b` lie scattered, and waiting for memory is most of what comparing them costs. So it
/// is asked for this many pairs before it is needed.
const AHEAD: usize = 32;

impl Marker<'_> {
    /// `same` is asked about each pair and its number, NULL cells too.
    #[inline]
    fn unless(&mut self, pairs: Range<usize>, same: impl Fn(usize, usize, usize) -> bool) {
        let rows = self.pairs[pairs.clone()].iter().map(|&(i, j)| (i as usize, j as usize));
        let rows = rows.zip(&mut self.differs[pairs]).enumerate();
        if self.a.nulls.is_none() && self.b.nulls.is_none() {
            return rows.for_each(|(n, ((i, j), differs))| *differs |= !same(n, i, j));
        }
        let (a_is_valid, b_is_valid) = (self.a.validity(), self.b.validity());
        for (n, ((i, j), differs)) in rows {
            let (x, y) = (a_is_valid(i), b_is_valid(j));
            *differs |= (x != y) | (x & !same(n, i, j));
        }
    }

    fn strings(mut self, x: &impl Strings, y: &impl Strings) {
        let mut values = [[(&[][..], 0); 2]; AHEAD];
        for (chunk, pairs) in self.pairs.chunks(AHEAD).enumerate() {
            let these = chunk * AHEAD..chunk * AHEAD + pairs.len();
            for &(_, j) in self.pairs[these.end..].iter().take(AHEAD) {
                y.prefetch(j as usize);
            }
            for (both, &(i, j)) in values.iter_mut().zip(pairs) {
                *both = [x.tail(i as usize), y.tail(j as usize)];
                prefetch_index(both[1].0, 0);
                prefetch_index(both[1].0, SHORT - 1);
            }
            self.unless(these, |n, _, _| same_string(values[n]));
        }
    }
}

#[inline(always)]
fn same_string([(a, length), (b, other)]: [(&[u8], usize); 2]) -> bool {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(a), Some(b)) if length <= SHORT => {
            (length == other) & (common_prefix(a, b) >= length)
        }
        _ => a[..length] == b[..other],
    }
}

#[inline]
fn common_prefix(a: &[u8; SHORT], b: &[u8; SHORT]) -> usize {
    let lanes = a.as_chunks().0.iter().zip(b.as_chunks().0).rev();
    let equal =
        lanes.map(|(a, b)| u8x16::from_array(*a).simd_eq(u8x16::from_array(*b)).to_bitmask());
    equal.fold(0, |bits, lane| bits << 16 | u64::from(lane as u16)).trailing_ones() as usize
}

fn mark_fixed<const WIDTH: usize>(mut mark: Marker, x: &[u8], y: &[u8]) {
    let (x, y) = (x.as_chunks::<WIDTH>().0, y.as_chunks::<WIDTH>().0);
    let pairs = mark.pairs;
    mark.unless(0..pairs.len(), |n, i, j| {
        if let Some(&(_, later)) = pairs.get(n + AHEAD) {
            prefetch_index(y, later as usize);
        }
        x[i] == y[j]
    });
}

/// The rows in which two columns of one type and length differ by more than `tolerance`.
pub(crate) fn differing(
    old: &dyn Array,
    new: &dyn Array,
    tolerance: Option<f64>,
) -> Result<BooleanBuffer> {
    let pairs: Vec<_> = (0..old.len() as u32).map(|row| (row, row)).collect();
    let mut differs = vec![false; pairs.len()];
    mark_differences(&Flat::new(old)?, &Flat::new(new)?, &pairs, &mut differs)?;
    let differs = BooleanBuffer::from(differs);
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
