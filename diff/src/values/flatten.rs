//! Turns an Arrow array of any type into a [`FlatColumn`].

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use lockstep_plan::{Error, Result};

use super::strings::Varying;
use super::{FlatCells, FlatColumn, encode_rows};

impl FlatColumn {
    pub fn each<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<Self>> {
        arrays.into_iter().map(|array| Self::new(array)).collect()
    }

    pub fn new(array: &dyn Array) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { len: array.len(), nulls, cells: cells(array)? })
    }
}

fn cells(array: &dyn Array) -> Result<FlatCells> {
    let fixed = |width, bytes| FlatCells::Fixed { width, bytes };
    let encoded =
        |offsets, bytes| varying(BinaryArray::new(offsets, bytes, array.nulls().cloned()));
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
        DataType::Utf8 => varying(BinaryArray::from(array.as_string::<i32>().clone())),
        DataType::Binary => varying(array.as_binary().clone()),
        DataType::Utf8View => varying(array.as_string_view().clone().to_binary_view()),
        DataType::BinaryView => varying(array.as_binary_view().clone()),
        DataType::Struct(_) => {
            let fields = FlatColumn::each(array.as_struct().columns())?;
            let (offsets, bytes, _) = encode_rows(&fields, array.len())?.into_parts();
            encoded(offsets, bytes)
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let (offsets, bytes) = elements(list.values(), list.offsets())?;
            encoded(offsets, bytes)
        }
        DataType::Map(..) => {
            let (offsets, bytes) = elements(array.as_map().entries(), array.as_map().offsets())?;
            encoded(offsets, bytes)
        }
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
                encoded(OffsetBuffer::from_repeated_length(width, array.len()), bytes)
            }
        }
    })
}

fn varying(array: impl Into<Varying>) -> FlatCells {
    FlatCells::Varying(array.into())
}

/// A list's bytes are those of its elements, one after another.
fn elements(all: &dyn Array, offsets: &[i32]) -> Result<(OffsetBuffer<i32>, Buffer)> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let used = [FlatColumn::new(&all.slice(first, last - first))?];
    let (starts, bytes, _) = encode_rows(&used, last - first)?.into_parts();
    let starts = offsets.iter().map(|&offset| starts[offset as usize - first]).collect();
    Ok((OffsetBuffer::new(starts), bytes))
}
