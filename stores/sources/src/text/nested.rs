//! Parses JSON text as the lists, structs and maps that the other snapshot has.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, make_array};
use arrow::datatypes::{DataType, FieldRef};
use arrow::json::ReaderBuilder;

/// Parses the text of a list's items, a struct's fields or a map's entries.
type ParseLeaf<'a> = &'a dyn Fn(&BinaryArray, &DataType) -> Option<ArrayRef>;

/// Arrow's reader would cut 1.5 down to an integer, so it only takes the nesting apart.
pub(super) fn from_json(cells: &BinaryArray, to: &DataType, parse: ParseLeaf) -> Option<ArrayRef> {
    if cells.null_count() == cells.len() {
        return Some(arrow::array::new_null_array(to, cells.len()));
    }
    let field =
        arrow::datatypes::Field::new("", with_text_leaves(to.is_nested().then_some(to)?), true);
    let reader = ReaderBuilder::new_with_field(field).with_batch_size(cells.len() + 1);
    let mut decoder =
        reader.with_coerce_primitive(true).with_strict_mode(true).build_decoder().ok()?;
    for cell in cells {
        decoder.decode(cell.filter(|text| !text.is_empty()).unwrap_or(b"null")).ok()?;
        decoder.decode(b"\n").ok()?;
    }
    let batch = decoder.flush().ok()?.filter(|batch| batch.num_rows() == cells.len())?;
    with_typed_leaves(batch.column(0), to, parse)
}

fn with_text_leaves(data_type: &DataType) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(with_text_leaves(field.data_type())))
    };
    match data_type {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entry, sorted) => DataType::Map(inner(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        _ => DataType::Utf8,
    }
}

fn with_typed_leaves(array: &ArrayRef, to: &DataType, parse: ParseLeaf) -> Option<ArrayRef> {
    let fields = match to {
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        DataType::Struct(fields) => fields,
        _ => return parse(&array.as_string::<i32>().clone().into(), to),
    };
    let data = array.to_data();
    let children = data.child_data().iter().zip(fields).map(|(child, field)| {
        Some(with_typed_leaves(&make_array(child.clone()), field.data_type(), parse)?.to_data())
    });
    let children = children.collect::<Option<_>>()?;
    data.into_builder().data_type(to.clone()).child_data(children).build().ok().map(make_array)
}
