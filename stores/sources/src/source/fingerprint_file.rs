//! The stored fingerprints of one data file, which let a diff skip reading that file.
//!
//! Version 1: `LSFP`, the version as four bytes, an eight-byte tag, and then for each row of the
//! data file its key's hash (8 bytes) and its row's hash (16), all little-endian. The tag is a hash
//! of the hashed columns' names, types and order. A file with another header is only a cache miss.

use std::ops::Range;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::Field;
use bytes::Bytes;
use lockstep_diff::values::conform;
use lockstep_diff::{Fingerprints, PairLayout, fingerprints};
use lockstep_plan::{ErrorKind, NameIndex, Result, fold_name};
use serde::{Deserialize, Serialize};

use super::Pair;
use lockstep_storage::PinnedFile;

const VERSION: u32 = 1;
const HEADER_BYTES: u64 = 16;
const ENTRY_BYTES: usize = 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FingerprintFile {
    key: Vec<Field>,
    compared: Vec<Field>,
}

impl FingerprintFile {
    pub fn new(pair: &Pair) -> Self {
        let PairLayout { schema, key, compared, .. } = pair.layout();
        let fields =
            |columns: Vec<usize>| columns.iter().map(|&c| schema.field(c).clone()).collect();
        Self { key: fields(key), compared: fields(compared) }
    }

    /// The file's first bytes.
    pub fn header(&self) -> Vec<u8> {
        let describe = |fields: &[Field]| -> Vec<_> {
            fields
                .iter()
                .map(|field| (fold_name(field.name()), field.data_type().to_string()))
                .collect()
        };
        let described = serde_json::json!([describe(&self.key), describe(&self.compared)]);
        let tag = xxhash_rust::xxh3::xxh3_64(described.to_string().as_bytes());
        [&b"LSFP"[..], &VERSION.to_le_bytes(), &tag.to_le_bytes()].concat()
    }

    /// The bytes that follow for `rows`, which hold the pair's columns by name, or else NULL.
    pub fn entries(&self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let names = NameIndex::new(rows.schema_ref().fields().iter().map(|field| field.name()));
        let column = |field: &Field| match names.position(field.name()) {
            Some(at) => conform(rows.column(at), field.data_type()),
            None => Ok(new_null_array(field.data_type(), rows.num_rows())),
        };
        let columns = |fields: &[Field]| fields.iter().map(column).collect::<Result<Vec<_>>>();
        let (keys, rows) = fingerprints(&columns(&self.key)?, &columns(&self.compared)?)?;
        let mut bytes = Vec::with_capacity(keys.len() * ENTRY_BYTES);
        for (key, row) in keys.into_iter().zip(rows) {
            bytes.extend(key.to_le_bytes());
            bytes.extend(row.to_le_bytes());
        }
        Ok(bytes)
    }

    /// Reads the entries of `rows`. Returns `None` if the file is gone, or is for other columns.
    pub(super) fn read(&self, file: &PinnedFile, rows: Range<u64>) -> Result<Option<Bytes>> {
        let offset = |row| HEADER_BYTES + row * ENTRY_BYTES as u64;
        let ranges = [0..HEADER_BYTES, offset(rows.start)..offset(rows.end)];
        match file.open().and_then(|file| file.read_ranges(&ranges)).as_deref() {
            Ok([header, entries]) if *header == self.header() && offset(rows.end) <= file.size => {
                Ok(Some(entries.clone()))
            }
            Err(error) if error.kind == ErrorKind::Retry => Err(error.clone()),
            _ => Ok(None),
        }
    }

    pub(super) fn pick(entries: &[u8], marks: Vec<u32>) -> Fingerprints {
        let entries = entries.as_chunks::<ENTRY_BYTES>().0;
        let hashes = |&mark: &u32| {
            let [key, low, high] = [0, 1, 2]
                .map(|word| u64::from_le_bytes(entries[mark as usize].as_chunks().0[word]));
            (key, u128::from(low) | u128::from(high) << 64)
        };
        let (keys, rows) = marks.iter().map(hashes).unzip();
        Fingerprints { marks, keys, rows }
    }
}
