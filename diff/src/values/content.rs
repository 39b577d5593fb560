//! A hash of what a row says, which keyless tables store. It must never change.
//!
//! Unlike a fingerprint, it stays the same when columns are widened, reordered, or added as NULL.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use lockstep_plan::fold_name;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::text::CellFormatter;

pub fn content_hashes(names: &[&str], columns: &[ArrayRef], rows: usize) -> Vec<u128> {
    let mut hashes = vec![0_u128; rows];
    for (name, column) in names.iter().zip(columns) {
        let (seed, cells) = (xxh3_64(fold_name(name).as_bytes()), CellFormatter::new(column));
        for (row, hash) in hashes.iter_mut().enumerate() {
            let Some(text) = cells.cell(row) else { continue };
            let text = shortest(&text, column.data_type());
            *hash = hash.wrapping_add(xxh3_128_with_seed(text.as_bytes(), seed));
        }
    }
    hashes
}

/// The text without the zeros that only its type has added.
fn shortest<'a>(text: &'a str, data_type: &DataType) -> &'a str {
    match data_type {
        DataType::Timestamp(..) => text.trim_end_matches("+00:00").trim_end_matches(" 00:00:00"),
        _ if data_type.is_numeric() && text.contains('.') && !text.contains('e') => {
            match text.trim_end_matches('0').trim_end_matches('.') {
                "-0" => "0",
                digits => digits,
            }
        }
        _ => text,
    }
}
