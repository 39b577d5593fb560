//! Reads a column of text as a given type, exactly or not at all.

use std::fmt::LowerExp;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BinaryBuilder, BooleanArray, NullArray, PrimitiveArray,
    StringArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type,
};
use lockstep_diff::values::conform;
use lockstep_plan::{Error, Result};

use super::formatted::{Formatted, Grouping};
use super::moment::{ParsedTime, SECONDS_PER_DAY};
use super::number::{
    Number, is_null_word, parse_boolean, parse_digits, parse_flag, parse_float, spells,
};
use super::{Spelling, nested};

/// The value in this row is no value of the type.
#[derive(Clone, Copy, Debug)]
pub struct InvalidValue(pub usize);

/// Parses a column. `None` is NULL, and so are empty text, `\N` and `NULL` in any column but a
/// text one.
pub fn convert<T: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<T>>,
    to: &DataType,
    spelling: &Spelling,
) -> Result<ArrayRef, InvalidValue> {
    if spelling.formatted && to.is_numeric() {
        let is_allowed =
            |it: &Formatted| spelling.thousands || it.grouping != Some(Grouping::OtherMark);
        let plain = copy(cells, |text, out| {
            let formatted = Formatted::parse(text, spelling.decimal).filter(is_allowed);
            out.append_value(formatted.as_ref().map_or(text, |it| &it.plain));
        });
        let spelling = Spelling { formatted: false, ..spelling.clone() };
        return convert_array(&plain, to, &spelling);
    }
    let (mark, declared) = (spelling.decimal.byte(), spelling.declared);
    let number = |text: &[u8], scale| Number::parse(text, mark, declared)?.at_scale(scale);
    let moment = |text: &[u8]| ParsedTime::parse(text, &spelling.date_order);
    // Whoever declares a type accepts that it holds no more digits of a second.
    let in_units = |time: ParsedTime, per_second| {
        if declared { time.truncated(per_second) } else { time }.in_units(per_second)
    };
    // Every value has been checked by then, so only the representation changes.
    let relabel = |array: ArrayRef| cast(&array, to).map_err(|_| InvalidValue(0));
    match to {
        Null => {
            let rows = cells.len();
            let is_filled = |cell: &T| !is_null_word(cell.as_ref());
            let filled = cells.enumerate().find(|(_, cell)| cell.as_ref().is_some_and(is_filled));
            filled.map_or(Ok(Arc::new(NullArray::new(rows))), |(row, _)| Err(InvalidValue(row)))
        }
        Utf8 => Ok(Arc::new(
            StringArray::try_from_binary(as_it_is(cells)?).map_err(|_| InvalidValue(0))?,
        )),
        Binary => Ok(Arc::new(copy(cells, append_binary))),
        Boolean => {
            let read = if spelling.flags { parse_flag } else { parse_boolean };
            let flag = |(row, cell): (usize, Option<T>)| {
                let text = cell.as_ref().map(T::as_ref);
                let text = text.filter(|text| !text.is_empty() && !is_null_word(text));
                text.map(|text| read(text).ok_or(InvalidValue(row))).transpose()
            };
            Ok(Arc::new(BooleanArray::from(
                cells.enumerate().map(flag).collect::<Result<Vec<_>, _>>()?,
            )))
        }
        Float32 => parse::<Float32Type, _>(cells, to, |text| float(text, spelling)),
        Float64 => parse::<Float64Type, _>(cells, to, |text| float(text, spelling)),
        Int64 => parse::<Int64Type, _>(cells, to, |text| {
            parse_digits(text).or_else(|| number(text, 0)?.try_into().ok())
        }),
        Decimal128(precision, scale) => {
            let (limit, scale) = (10_u128.pow((*precision).into()), u32::try_from(*scale).ok());
            let fitting = |text: &[u8]| number(text, scale?).filter(|n| n.unsigned_abs() < limit);
            parse::<Decimal128Type, _>(cells, to, fitting)
        }
        Decimal256(precision, scale) => {
            let narrow = Decimal128((*precision).min(38), (*scale).min(38));
            relabel(convert_array(&as_it_is(cells)?, &narrow, spelling)?)
        }
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | UInt64 => {
            let wide =
                parse::<Decimal128Type, _>(cells, &Decimal128(38, 0), |text| number(text, 0))?;
            let narrow = relabel(wide.clone())?;
            let lost = (0..wide.len()).find(|&row| narrow.is_null(row) && wide.is_valid(row));
            lost.map_or(Ok(narrow), |row| Err(InvalidValue(row)))
        }
        Date32 => parse::<Date32Type, _>(cells, to, |text| {
            let seconds = moment(text).filter(|moment| !moment.has_zone)?.in_units(1)?;
            (seconds % SECONDS_PER_DAY == 0).then_some((seconds / SECONDS_PER_DAY) as i32)
        }),
        Timestamp(unit, zone) => {
            let per_second = 1000_u32.pow(*unit as u32);
            let fits = |moment: &ParsedTime| zone.is_some() || !moment.has_zone;
            let counts = parse::<Int64Type, _>(cells, &Int64, |text| {
                in_units(moment(text).filter(fits)?, per_second)
            })?;
            let naive = cast(&counts, &Timestamp(*unit, None)).map_err(|_| InvalidValue(0))?;
            conform(&naive, to).map_err(|_| InvalidValue(0))
        }
        Time32(unit) | Time64(unit) => {
            let per_second = 1000_u32.pow(*unit as u32);
            let counts = parse::<Int64Type, _>(cells, &Int64, |text| {
                in_units(ParsedTime::parse_time(text)?, per_second)
            })?;
            let width = if matches!(to, Time32(_)) { Int32 } else { Int64 };
            relabel(cast(&counts, &width).map_err(|_| InvalidValue(0))?)
        }
        _ => convert_nested(&as_it_is(cells)?, to),
    }
}

/// As [`convert`], but text that is no value of the type becomes NULL.
pub fn convert_or_null(
    cells: &StringArray,
    to: &DataType,
    spelling: &Spelling,
) -> Result<ArrayRef> {
    let (mut pieces, mut rest) = (Vec::new(), cells.clone());
    loop {
        let InvalidValue(row) = match convert(rest.iter(), to, spelling) {
            Ok(last) => break pieces.push(last),
            Err(misfit) => misfit,
        };
        pieces.push(convert_or_null(&rest.slice(0, row), to, spelling)?);
        pieces.push(new_null_array(to, 1));
        rest = rest.slice(row + 1, rest.len() - row - 1);
    }
    concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(Error::bug)
}

#[inline]
fn float<F: FromStr + LowerExp + Copy>(text: &[u8], spelling: &Spelling) -> Option<F> {
    let value = parse_float(text, spelling.decimal.byte(), spelling.declared)?;
    // So many digits survive in any float of that size.
    let safe_digits = if size_of::<F>() == 4 { 6 } else { 15 };
    let is_short = || text.len() <= safe_digits && !text.iter().any(u8::is_ascii_alphabetic);
    (!spelling.exact_floats || is_short() || spells(text, value)).then_some(value)
}

/// Calling this, and not [`convert`] itself, ends the recursion of generic instances.
fn convert_array(
    cells: &BinaryArray,
    to: &DataType,
    spelling: &Spelling,
) -> Result<ArrayRef, InvalidValue> {
    convert(cells.iter(), to, spelling)
}

fn convert_nested(cells: &BinaryArray, to: &DataType) -> Result<ArrayRef, InvalidValue> {
    let spelling = Spelling { declared: true, flags: true, ..Spelling::default() };
    let leaf = |cells: &BinaryArray, to: &DataType| convert_array(cells, to, &spelling).ok();
    let fails = |row: &usize| nested::from_json(&cells.slice(*row, 1), to, &leaf).is_none();
    nested::from_json(cells, to, &leaf)
        .ok_or_else(|| InvalidValue((0..cells.len()).find(fails).unwrap_or(0)))
}

fn parse<P: ArrowPrimitiveType, T: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<T>>,
    data_type: &DataType,
    read: impl Fn(&[u8]) -> Option<P::Native>,
) -> Result<ArrayRef, InvalidValue> {
    let mut values = Vec::with_capacity(cells.len());
    let mut valid = Vec::with_capacity(cells.len());
    for cell in cells {
        let text = cell.as_ref().map(T::as_ref).filter(|text| !text.is_empty());
        let value = text.and_then(&read);
        if value.is_none() && text.is_some_and(|text| !is_null_word(text)) {
            return Err(InvalidValue(values.len()));
        }
        valid.push(value.is_some());
        values.push(value.unwrap_or_default());
    }
    Ok(Arc::new(
        PrimitiveArray::<P>::new(values.into(), nulls(&valid)).with_data_type(data_type.clone()),
    ))
}

fn copy<T: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<T>>,
    append: impl Fn(&[u8], &mut BinaryBuilder),
) -> BinaryArray {
    let mut out = BinaryBuilder::with_capacity(cells.len(), 32 * cells.len());
    for cell in cells {
        match cell {
            Some(text) => append(text.as_ref(), &mut out),
            None => out.append_null(),
        }
    }
    out.finish()
}

/// A builder would take twice as long, for its many checks of each value.
fn as_it_is<T: AsRef<[u8]>>(
    cells: impl ExactSizeIterator<Item = Option<T>>,
) -> Result<BinaryArray, InvalidValue> {
    let (mut bytes, mut valid) =
        (Vec::with_capacity(32 * cells.len()), Vec::with_capacity(cells.len()));
    let mut ends = Vec::with_capacity(cells.len() + 1);
    ends.push(0);
    for cell in cells {
        bytes.extend_from_slice(cell.as_ref().map_or(&[], T::as_ref));
        ends.push(i32::try_from(bytes.len()).map_err(|_| InvalidValue(valid.len()))?);
        valid.push(cell.is_some());
    }
    Ok(BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), nulls(&valid)))
}

fn nulls(valid: &[bool]) -> Option<NullBuffer> {
    valid
        .contains(&false)
        .then(|| BooleanBuffer::collect_bool(valid.len(), |row| valid[row]).into())
}

/// Appends the bytes that PostgreSQL's `\x00ff` stands for, or else the text's own bytes.
fn append_binary(text: &[u8], out: &mut BinaryBuilder) {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let hex = text.strip_prefix(b"\\x").filter(|hex| hex.len() % 2 == 0).and_then(|hex| {
        let byte = |&[high, low]: &[u8; 2]| Some((digit(high)? * 16 + digit(low)?) as u8);
        hex.as_chunks().0.iter().map(byte).collect::<Option<Vec<_>>>()
    });
    out.append_value(hex.as_deref().unwrap_or(text));
}
