//! xxh3 hashes of keys and rows. Warehouses store them, so they must never change.

use arrow::array::{ArrayRef, AsArray};
use lockstep_plan::{Error, Result};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::flat::{Cells, Encoded, Flat};

/// Few enough rows that their encoding stays in the nearest cache.
const ROWS_AT_ONCE: usize = 128;

/// Each row's 64-bit hash of `keys`, and its 128-bit hash of `keys` and then `compared`.
///
/// They depend on the columns' order and types, so store those beside them.
pub fn fingerprints(keys: &[ArrayRef], compared: &[ArrayRef]) -> Result<(Vec<u64>, Vec<u128>)> {
    let columns = Flat::each(keys.iter().chain(compared))?;
    Ok((key_hashes(&columns[..keys.len()])?, row_hashes(&columns)))
}

pub(crate) fn key_hashes(key: &[Flat]) -> Result<Vec<u64>> {
    Ok(match key {
        [] => return Err(Error::input("a diff needs a key").hint("name its columns with --key")),
        // The commonest key, hashed as below but with no buffer in between.
        [Flat { nulls: None, cells: Cells::Fixed { width: 8, bytes }, .. }] => {
            let hash = |&[a, b, c, d, e, f, g, h]: &[u8; 8]| xxh3_64(&[1, a, b, c, d, e, f, g, h]);
            bytes.as_chunks().0.iter().map(hash).collect()
        }
        _ => hash_rows(key, xxh3_64),
    })
}

pub(crate) fn row_hashes(columns: &[Flat]) -> Vec<u128> {
    hash_rows(columns, xxh3_128)
}

/// Raw records are never NULL, and their hashes are never stored, so they need no encoding.
pub(crate) fn record_hashes(records: &ArrayRef) -> Vec<u128> {
    let records = records.as_binary_view();
    (0..records.views().len()).map(|row| xxh3_128(records.value(row))).collect()
}

fn hash_rows<T>(columns: &[Flat], hash: impl Fn(&[u8]) -> T) -> Vec<T> {
    let rows = columns.first().map_or(0, |column| column.len);
    let (mut hashes, mut encoded) = (Vec::with_capacity(rows), Encoded::default());
    for start in (0..rows).step_by(ROWS_AT_ONCE) {
        encoded.fill(columns, start..rows.min(start + ROWS_AT_ONCE));
        hashes.extend(encoded.rows().map(&hash));
    }
    hashes
}
