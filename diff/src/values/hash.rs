//! xxh3 hashes of keys and rows. Warehouses store them, so they must never change.

use arrow::array::{ArrayRef, AsArray};
use lockstep_plan::{Error, Result};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::encode::for_each_row;
use super::flat::{FlatCells, FlatColumn};

/// Each row's 64-bit hash of `keys`, and its 128-bit hash of `keys` and then `compared`.
///
/// They depend on the columns' order and types, so store those beside them.
pub fn fingerprints(keys: &[ArrayRef], compared: &[ArrayRef]) -> Result<(Vec<u64>, Vec<u128>)> {
    let columns = FlatColumn::each(keys.iter().chain(compared))?;
    Ok((key_hashes(&columns[..keys.len()])?, row_hashes(&columns)))
}

/// The first of [`fingerprints`] alone.
pub fn key_value_hashes(key: &[ArrayRef]) -> Result<Vec<u64>> {
    key_hashes(&FlatColumn::each(key)?)
}

/// The second of [`fingerprints`] alone.
pub fn value_hashes<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<u128>> {
    Ok(row_hashes(&FlatColumn::each(columns)?))
}

pub(crate) fn key_hashes(key: &[FlatColumn]) -> Result<Vec<u64>> {
    Ok(match key {
        [] => return Err(Error::input("a diff needs a key").hint("name its columns with --key")),
        // This fast path for the commonest key gives the same encoding. It writes all cells first,
        // since hashing a cell straight after writing it would stall.
        [FlatColumn { nulls: None, cells: FlatCells::Fixed { width: 8, bytes }, len }] => {
            let mut cells = vec![[1; 9]; *len];
            cells
                .iter_mut()
                .zip(bytes.as_chunks::<8>().0)
                .for_each(|(cell, value)| cell[1..].copy_from_slice(value));
            cells.iter().map(|cell| xxh3_64(cell)).collect()
        }
        _ => hash_rows(key, xxh3_64),
    })
}

pub(crate) fn row_hashes(columns: &[FlatColumn]) -> Vec<u128> {
    hash_rows(columns, xxh3_128)
}

/// Raw records are never NULL, so they need no encoding.
pub fn record_hashes(records: &ArrayRef) -> Vec<u128> {
    let records = records.as_binary_view();
    (0..records.views().len()).map(|row| xxh3_128(records.value(row))).collect()
}

fn hash_rows<T>(columns: &[FlatColumn], hash: impl Fn(&[u8]) -> T) -> Vec<T> {
    let rows = columns.first().map_or(0, |column| column.len);
    let mut hashes = Vec::with_capacity(rows);
    for_each_row(columns, rows, |row| hashes.push(hash(row)));
    hashes
}
