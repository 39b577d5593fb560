//! Changes a column's type, and refuses to change any value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, make_array,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::error::ArrowError;
use lockstep_plan::{Error, NameIndex, Result};

use super::text::CellFormatter;
use super::{cell_text, differing, plain_type, type_name};

/// Converts `array` to `to`, which is a [`plain_type`]. An error names a value that would change.
pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    let impossible = |error: ArrowError| {
        let (from, to) = (type_name(from), type_name(to));
        Error::input(format!("{from} cannot become {to}: {error}")).hint(DECLARE_TEXT)
    };
    if from == to {
        return Ok(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to, array.len()));
    }
    Ok(match (from, to) {
        (List(_), List(item)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = conform(&values, item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls).map_err(impossible)?)
        }
        (Struct(_), Struct(fields)) => {
            let (names, columns, nulls) = array.as_struct().clone().into_parts();
            let names = || names.iter().map(|field| field.name());
            let exact: HashMap<_, _> = names().zip(0..columns.len()).rev().collect();
            let folded = NameIndex::new(names());
            let conformed = fields.iter().map(|field| {
                match exact.get(field.name()).copied().or_else(|| folded.position(field.name())) {
                    Some(index) => conform(&columns[index], field.data_type()),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            });
            let columns = conformed.collect::<Result<_>>()?;
            let made =
                StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len());
            Arc::new(made.map_err(impossible)?)
        }
        (Map(..), Map(entry, sorted)) => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let Struct(parts) = entry.data_type() else { return Err(Error::bug("a bad map type")) };
            let columns = entries.columns().iter().zip(parts);
            let columns =
                columns.map(|(c, part)| conform(c, part.data_type())).collect::<Result<_>>()?;
            let entries = StructArray::try_new(parts.clone(), columns, None).map_err(impossible)?;
            let made = MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted);
            Arc::new(made.map_err(impossible)?)
        }
        // Only the label differs: instants are counted from 1970 in UTC in every zone.
        (Timestamp(unit, _), Timestamp(other, _)) if unit == other => {
            let relabelled = array.to_data().into_builder().data_type(to.clone()).build();
            make_array(relabelled.map_err(impossible)?)
        }
        _ if plain_type(from) != *from => {
            conform(&cast(array, &plain_type(from)).map_err(impossible)?, to)?
        }
        (Binary, Utf8) => exactly(array, cast(array, to).map_err(impossible)?, None)?,
        (_, Utf8) => as_text(array),
        // The cast goes through text, since Arrow's direct cast is not correctly rounded.
        (Decimal128(..) | Decimal256(..), Float32 | Float64) => {
            let floats = cast(&as_text(array), to).map_err(impossible)?;
            let back = cast(&as_text(&floats), from).map_err(impossible)?;
            exactly(array, floats, Some(back))?
        }
        _ => {
            let made = cast(array, to).map_err(impossible)?;
            let widens = from.is_integer() && (to.is_integer() || matches!(to, Decimal128(..)));
            let back = (!widens).then(|| cast(&made, from)).transpose().map_err(impossible)?;
            exactly(array, made, back)?
        }
    })
}

const DECLARE_TEXT: &str = "declare the column as text, with --type or with `types:` in a plan";

fn as_text(array: &ArrayRef) -> ArrayRef {
    let formatter = CellFormatter::new(array);
    Arc::new((0..array.len()).map(|row| formatter.cell(row)).collect::<StringArray>())
}

/// Returns `made` if no value became NULL, and `back`, its conversion back, equals `original`.
fn exactly(original: &ArrayRef, made: ArrayRef, back: Option<ArrayRef>) -> Result<ArrayRef> {
    let lost = if made.null_count() != original.null_count() {
        (0..made.len()).find(|&row| made.is_null(row) && original.is_valid(row))
    } else if let Some(back) = back {
        differing(original, &back, None)?.set_indices().next()
    } else {
        None
    };
    let Some(row) = lost else { return Ok(made) };
    let value = cell_text(original, row).unwrap_or_default();
    let message = format!("{value} does not fit {}", type_name(made.data_type()));
    Err(Error::input(message).hint(DECLARE_TEXT))
}
