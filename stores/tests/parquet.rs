//! The Parquet reader on large row groups and on damaged files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use lockstep_diff::{Need, Position, Snapshots};
use lockstep_plan::{ErrorKind, ReadOptions, Result};
use lockstep_stores::source::{Pair, Side, Source};
use parquet::arrow::ArrowWriter;

use crate::files::{Folder, by_id, rows};

fn encode(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn open(folder: &Folder, bytes: &[u8]) -> Result<Pair> {
    let source = Source::parquet(
        "new.parquet",
        vec![folder.location("new.parquet").write(bytes)?.into()],
        None,
    )?;
    Pair::new(Source::empty("old"), source, &ReadOptions::default(), &by_id())
}

#[test]
fn a_large_row_group_is_read_in_splits_and_any_row_can_be_fetched() {
    let folder = Folder::default();
    let pair =
        open(&folder, &encode(vec![("id", Arc::new(Int64Array::from_iter_values(0..600_001)))]))
            .unwrap();
    let reader = pair.reader();
    assert_eq!(reader.splits(Side::New), 2);
    let mut seen = 0;
    for (split, need) in [(0, Need::Rows), (1, Need::Rows), (1, Need::Marked(&[0, 7, 8, 299_999]))]
    {
        for block in reader.read(Side::New, split, need).unwrap() {
            let block = block.unwrap();
            for (&mark, &id) in
                block.marks.iter().zip(block.columns[0].as_primitive::<Int64Type>().values())
            {
                assert_eq!(pair.new_side().parquet_row(Position { split, mark }), (0, id as u64));
                seen += 1;
            }
        }
    }
    assert_eq!(seen, 600_005);
}

#[test]
fn damage_anywhere_is_an_input_error_and_never_a_panic() {
    let names =
        StringArray::from_iter((0..40).map(|n| (n % 3 > 0).then(|| format!("name {}", n % 7))));
    let whole =
        encode(vec![("id", Arc::new(Int64Array::from_iter_values(0..40))), ("v", Arc::new(names))]);
    let (folder, mut random, mut refused) = (Folder::default(), fastrand::Rng::with_seed(1), 0);
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= random.u8(1..);
        for bytes in [&flipped, &whole[..at]] {
            if let Err(error) = open(&folder, bytes).and_then(|pair| rows(&pair, Side::New)) {
                assert!(
                    error.kind == ErrorKind::Input && error.message.contains("new.parquet"),
                    "{error}"
                );
                refused += 1;
            }
        }
    }
    assert!(refused > whole.len());
}
