//! Parquet batches and row groups stay small in bytes, however well their values compress.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use lockstep_storage::Location;
use lockstep_storage::parquet_io::{GroupScan, ParquetReader, ParquetWriter, decoded_size};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;

const MIB: usize = 1 << 20;

fn rows(ids: std::ops::Range<usize>, length: impl Fn(usize) -> usize) -> RecordBatch {
    let text = StringArray::from_iter_values(ids.clone().map(|id| "x".repeat(length(id))));
    let ids = Int64Array::from_iter_values(ids.map(|id| id as i64));
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("v", Arc::new(text))]).unwrap()
}

/// One row group, whose footer does not tell the decoded size of its text, as older writers make it.
fn foreign_file(batch: &RecordBatch, has_dictionary: bool) -> Vec<u8> {
    let settings = WriterProperties::builder().set_compression(Compression::SNAPPY);
    // The writer looks whether a page is full only between its batches.
    let settings = settings.set_dictionary_enabled(has_dictionary).set_write_batch_size(4).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings)).unwrap();
    writer.write(batch).unwrap();
    let mut file = writer.into_inner().unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file.clone()));
    let mut footer = footer.unwrap().into_builder();
    let mut group = footer.take_row_groups().remove(0);
    let chunk = group.column(1).clone().into_builder().set_unencoded_byte_array_data_bytes(None);
    group.columns_mut()[1] = chunk.build().unwrap();
    ParquetMetaDataWriter::new(&mut file, &footer.add_row_group(group).build()).finish().unwrap();
    file
}

/// Reads all rows, and then every third, and checks each batch's size and values.
fn check_batches(count: usize, has_dictionary: bool, length: impl Fn(usize) -> usize) {
    let folder = tempfile::tempdir().unwrap();
    let bytes = foreign_file(&rows(0..count, &length), has_dictionary);
    let file = Location::from(folder.path().join("file")).write(&bytes).unwrap();
    let reader = ParquetReader::open(&file).unwrap();
    for step in [1, 3] {
        let mut expected = (0..count).step_by(step);
        let (rows, fields) =
            (expected.clone().map(|id| id..id + 1).collect(), reader.schema().fields().clone());
        let mut batches = 0;
        for batch in reader.scan(GroupScan { group: 0, rows, columns: vec![0, 1], fields }).unwrap()
        {
            let batch = batch.unwrap();
            let (ids, text) =
                (batch.column(0).as_primitive::<Int64Type>(), batch.column(1).as_string::<i32>());
            assert!(text.values().len() <= 20 * MIB, "{} bytes", text.values().len());
            for (&id, text) in ids.values().iter().zip(text) {
                assert_eq!(Some(id as usize), expected.next());
                assert_eq!(text.map(str::len), Some(length(id as usize)));
            }
            batches += 1;
        }
        assert_eq!(expected.next(), None);
        assert!(batches < 200, "{batches} batches");
    }
}

#[test]
fn a_dictionary_of_large_values_is_read_in_small_batches() {
    check_batches(1000, true, |id| 50_000 + id % 5);
}

#[test]
fn large_values_among_many_small_ones_are_read_in_small_batches() {
    check_batches(40_000, false, |id| if (20_000..20_048).contains(&id) { MIB } else { 3 });
}

#[test]
fn one_value_may_be_larger_than_any_batch() {
    check_batches(40_000, false, |id| if id == 9000 { 18 * MIB } else { 3 });
}

#[test]
fn values_that_compress_well_still_fill_a_row_group() {
    let folder = tempfile::tempdir().unwrap();
    let batch = rows(0..8, |id| MIB + id);
    let mut writer =
        ParquetWriter::new(&folder.path().join("file").into(), batch.schema()).unwrap();
    (0..12).for_each(|_| writer.write(&batch).unwrap());
    let (_, groups) = writer.close().unwrap();
    let sizes: Vec<_> = groups.iter().map(|group| decoded_size(group.column(1)) / MIB).collect();
    assert_eq!(sizes, [64, 32]);
}
