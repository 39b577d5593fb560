//! Values and types as people read them.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{self, *};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

const FORMAT: FormatOptions<'static> = FormatOptions::new()
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// Formats one cell, or returns `None` for NULL. Lists, structs and maps are JSON.
pub fn cell_text(array: &dyn Array, row: usize) -> Option<String> {
    CellFormatter::new(array).cell(row)
}

/// Formats many cells of one column.
pub(super) struct CellFormatter<'a> {
    array: &'a dyn Array,
    scalars: Option<ArrayFormatter<'a>>,
}

impl<'a> CellFormatter<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        Self { array, scalars: ArrayFormatter::try_new(array, &FORMAT).ok() }
    }

    pub fn cell(&self, row: usize) -> Option<String> {
        let array = self.array;
        if array.is_null(row) || array.data_type().is_null() {
            return None;
        }
        Some(match array.data_type() {
            List(_) => {
                let items = array.as_list::<i32>().value(row);
                format!("[{}]", (0..items.len()).map(|item| json(&items, item)).format(","))
            }
            Struct(fields) => {
                let values = array.as_struct().columns().iter().map(|column| json(column, row));
                object(fields.iter().map(|field| field.name().clone()).zip(values))
            }
            Map(..) => {
                let entries = array.as_map().value(row);
                let name = |entry| cell_text(entries.column(0), entry).unwrap_or_default();
                object((0..entries.len()).map(|e| (name(e), json(entries.column(1), e))))
            }
            _ => self.scalars.as_ref()?.value(row).to_string(),
        })
    }
}

fn object(members: impl Iterator<Item = (String, String)>) -> String {
    let members = members.map(|(name, value)| format!("{}:{value}", quoted(name)));
    format!("{{{}}}", members.format(","))
}

fn json(array: &dyn Array, row: usize) -> String {
    let Some(text) = cell_text(array, row) else { return "null".to_owned() };
    let kind = array.data_type();
    let number = kind.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit());
    if number || kind.is_nested() || *kind == Boolean { text } else { quoted(text) }
}

fn quoted(text: String) -> String {
    serde_json::Value::String(text).to_string()
}

/// The name of a type in plans and messages.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        Null => "unknown".to_owned(),
        Utf8 | LargeUtf8 | Utf8View => "text".to_owned(),
        Int64 => "integer".to_owned(),
        Float64 => "float".to_owned(),
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            format!("decimal({precision},{scale})")
        }
        Date32 => "date".to_owned(),
        Time32(_) | Time64(_) => "time".to_owned(),
        Timestamp(_, None) => "timestamp".to_owned(),
        Timestamp(_, Some(_)) => "timestamptz".to_owned(),
        List(item) => format!("list of {}", type_name(item.data_type())),
        Struct(_) => "struct".to_owned(),
        Map(..) => "map".to_owned(),
        other => other.to_string().to_lowercase(),
    }
}
