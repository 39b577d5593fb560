//! Warehouses store these hashes. If this test fails, stored fingerprints need a new version.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int32Type;
use lockstep_diff::fingerprints;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

#[test]
fn hashes_are_xxh3_of_the_documented_encoding() {
    let key: ArrayRef = Arc::new(Int64Array::from(vec![258]));
    let compared: [ArrayRef; 6] = [
        Arc::new(StringArray::from(vec!["ab"])),
        Arc::new(StringViewArray::from(vec![None::<&str>])),
        Arc::new(Int16Array::from(vec![None])),
        Arc::new(Float32Array::from(vec![-0.0])),
        Arc::new(BooleanArray::from(vec![true])),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(7), None])])),
    ];
    let cells: [&[u8]; 7] = [
        b"\x01\x02\x01\0\0\0\0\0\0",
        b"\x01\x02\0\0\0ab",
        b"\0\0\0\0\0",
        b"\0\0\0",
        b"\x01\0\0\0\0",
        b"\x01\x01",
        b"\x01\x0a\0\0\0\x01\x07\0\0\0\0\0\0\0\0",
    ];
    let (keys, rows) = fingerprints(&[key], &compared).unwrap();
    assert_eq!((keys[0], rows[0]), (xxh3_64(cells[0]), xxh3_128(&cells.concat())));
    assert_eq!((keys[0], rows[0]), (0xb58e4288a47fa5a7, 0xa595979438fe3853bbdf3ad7d08c302f));
}

#[test]
fn a_key_hashes_alike_whether_or_not_its_batch_holds_a_null() {
    let hash = |keys: Vec<Option<i64>>| {
        fingerprints(&[Arc::new(Int64Array::from(keys))], &[]).unwrap().0[0]
    };
    assert_eq!(hash(vec![Some(5)]), hash(vec![Some(5), None]));
}
