//! Any column as plain bytes, such that equal values have equal bytes.
//!
//! Hashing and comparing then need to know three shapes, not every Arrow type.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use lockstep_plan::{Error, Result};

pub(crate) enum Cells {
    /// The width is 1, 2, 4, 8 or 16.
    Fixed {
        width: usize,
        bytes: Buffer,
    },
    Offsets(BinaryArray),
    Views(BinaryViewArray),
}

pub(crate) struct Flat {
    pub len: usize,
    /// `None` if no cell is NULL. The bytes of a NULL cell mean nothing.
    pub nulls: Option<NullBuffer>,
    pub cells: Cells,
}

/// Calls `function::<WIDTH>(arguments)`.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<16>($($argument),*),
        }
    };
}
pub(super) use by_width;

impl Flat {
    pub fn each<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<Self>> {
        arrays.into_iter().map(|array| Self::new(array)).collect()
    }

    pub fn new(array: &dyn Array) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { len: array.len(), nulls, cells: cells(array)? })
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }
}

fn cells(array: &dyn Array) -> Result<Cells> {
    let fixed = |width, bytes| Cells::Fixed { width, bytes };
    Ok(match array.data_type() {
        DataType::Null => fixed(1, vec![0_u8; array.len()].into()),
        DataType::Boolean => fixed(1, array.as_boolean().values().iter().map(u8::from).collect()),
        // Adding zero turns -0.0 into 0.0.
        DataType::Float32 => {
            let values = array.as_primitive::<Float32Type>().values().iter();
            fixed(4, values.map(|v| if v.is_nan() { !0 } else { (v + 0.0).to_bits() }).collect())
        }
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values().iter();
            fixed(8, values.map(|v| if v.is_nan() { !0 } else { (v + 0.0).to_bits() }).collect())
        }
        DataType::Utf8 => Cells::Offsets(array.as_string::<i32>().clone().into()),
        DataType::Binary => Cells::Offsets(array.as_binary().clone()),
        DataType::Utf8View => Cells::Views(array.as_string_view().clone().to_binary_view()),
        DataType::BinaryView => Cells::Views(array.as_binary_view().clone()),
        DataType::Struct(_) => {
            let fields = Flat::each(array.as_struct().columns())?;
            Cells::Offsets(Encoded::new(&fields, array.len())?.into_array(0..=array.len()))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            elements(list.values(), list.offsets())?
        }
        DataType::Map(..) => elements(array.as_map().entries(), array.as_map().offsets())?,
        other => {
            let Some(width) = other.primitive_width() else {
                return Err(Error::input(format!("values of type {other} cannot be compared"))
                    .hint("leave the column out with --ignore, or `ignore:` in a plan"));
            };
            let data = array.to_data();
            let bytes =
                data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
            if width <= 16 {
                fixed(width, bytes)
            } else {
                let offsets = OffsetBuffer::from_repeated_length(width, array.len());
                Cells::Offsets(BinaryArray::new(offsets, bytes, None))
            }
        }
    })
}

/// A list's bytes are those of its elements, one after another.
fn elements(all: &dyn Array, offsets: &[i32]) -> Result<Cells> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let used = [Flat::new(&all.slice(first, last - first))?];
    let starts = offsets.iter().map(|&offset| offset as usize - first);
    Ok(Cells::Offsets(Encoded::new(&used, last - first)?.into_array(starts)))
}

/// Rows in the encoding that stored hashes are taken over. Golden tests pin it.
///
/// Each cell is a byte, 0 for NULL and otherwise 1, and then its value: little-endian at its type's
/// width, or a four-byte length and as many bytes. A NULL has zeros for its value or its length.
#[derive(Default)]
pub(crate) struct Encoded {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    cursors: Vec<usize>,
}

impl Encoded {
    pub fn new(columns: &[Flat], rows: usize) -> Result<Self> {
        let mut encoded = Self::default();
        encoded.fill(columns, 0..rows);
        if i32::try_from(encoded.bytes.len()).is_err() {
            return Err(Error::input("a batch of keys or nested values takes more than 2 GiB")
                .hint("leave the column out with --ignore, or `ignore:` in a plan"));
        }
        Ok(encoded)
    }

    /// Replaces what it holds, and keeps its allocations.
    pub fn fill(&mut self, columns: &[Flat], rows: Range<usize>) {
        self.measure(columns, rows.clone());
        self.bytes.clear();
        self.bytes.resize(self.starts[rows.len()], 0);
        let (out, cursors) = (&mut self.bytes[..], &mut self.cursors[..]);
        for column in columns {
            let rows = rows.clone();
            match &column.cells {
                Cells::Fixed { width, bytes } => {
                    by_width!(*width, write_fixed(column, bytes, rows, cursors, out))
                }
                Cells::Offsets(array) => {
                    write_bytes(column, |r| array.value(r), rows, cursors, out)
                }
                Cells::Views(array) => write_bytes(column, |r| array.value(r), rows, cursors, out),
            }
        }
    }

    fn measure(&mut self, columns: &[Flat], rows: Range<usize>) {
        let least = |column: &Flat| match column.cells {
            Cells::Fixed { width, .. } => 1 + width,
            _ => 5,
        };
        let lengths = &mut self.cursors;
        lengths.clear();
        lengths.resize(rows.len(), columns.iter().map(least).sum());
        for column in columns {
            let valid = lengths.iter_mut().zip(rows.clone()).filter(|(_, r)| column.is_valid(*r));
            match &column.cells {
                Cells::Fixed { .. } => {}
                Cells::Offsets(array) => {
                    valid.for_each(|(n, r)| *n += array.value_length(r) as usize)
                }
                Cells::Views(array) => {
                    valid.for_each(|(n, r)| *n += array.views()[r] as u32 as usize)
                }
            }
        }
        let mut end = 0;
        for length in lengths.iter_mut() {
            end += std::mem::replace(length, end);
        }
        self.starts.clone_from(lengths);
        self.starts.push(end);
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.starts.windows(2).map(|span| &self.bytes[span[0]..span[1]])
    }

    /// One value from each of these rows up to the next.
    pub fn into_array(self, cuts: impl Iterator<Item = usize>) -> BinaryArray {
        let offsets = OffsetBuffer::new(cuts.map(|row| self.starts[row] as i32).collect());
        BinaryArray::new(offsets, self.bytes.into(), None)
    }
}

fn write_fixed<const WIDTH: usize>(
    column: &Flat,
    bytes: &[u8],
    rows: Range<usize>,
    cursors: &mut [usize],
    out: &mut [u8],
) {
    let values = &bytes.as_chunks::<WIDTH>().0[rows.clone()];
    for ((cursor, value), row) in cursors.iter_mut().zip(values).zip(rows) {
        if column.is_valid(row) {
            let cell = &mut out[*cursor..][..1 + WIDTH];
            cell[0] = 1;
            cell[1..].copy_from_slice(value);
        }
        *cursor += 1 + WIDTH;
    }
}

fn write_bytes<'a>(
    column: &Flat,
    value: impl Fn(usize) -> &'a [u8],
    rows: Range<usize>,
    cursors: &mut [usize],
    out: &mut [u8],
) {
    for (cursor, row) in cursors.iter_mut().zip(rows) {
        if column.is_valid(row) {
            let value = value(row);
            let cell = &mut out[*cursor..][..5 + value.len()];
            cell[0] = 1;
            cell[1..5].copy_from_slice(&(value.len() as u32).to_le_bytes());
            cell[5..].copy_from_slice(value);
            *cursor += value.len();
        }
        *cursor += 5;
    }
}
