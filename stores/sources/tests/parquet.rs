//! The Parquet reader on large row groups, on Snappy pages and on damaged files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use lockstep_diff::{Need, Position, Snapshots};
use lockstep_plan::{ErrorKind, ReadOptions, Result};
use lockstep_sources::source::{InputFile, Pair, Side, Source};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use crate::files::{Folder, by_id, rows};

fn encode(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    encode_with(columns, WriterProperties::builder())
}

fn snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY)
}

fn encode_with(columns: Vec<(&str, ArrayRef)>, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = Some(properties.build());
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn open(folder: &Folder, bytes: &[u8]) -> Result<Pair> {
    let source = Source::parquet(
        "new.parquet",
        vec![InputFile::from(folder.location("new.parquet").write(bytes)?).into()],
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

/// Text that compresses to literals and copies of every length, near, far and overlapping.
fn repetitive_text(random: &mut fastrand::Rng, earlier: &mut String) -> String {
    let most = random.choice([3, 20, 70, 300, 3000]).unwrap();
    let length = random.usize(..most);
    let text: String = match random.u8(0..3) {
        0 => (0..length).map(|_| random.alphanumeric()).collect(),
        1 => earlier[random.usize(..=earlier.len())..].chars().take(length).collect(),
        _ => "abcdefghijklmnopqrstuvwxyz0123456789"[..random.usize(1..36)]
            .chars()
            .cycle()
            .take(length)
            .collect(),
    };
    earlier.push_str(&text);
    text
}

#[test]
fn snappy_pages_give_the_rows_that_plain_ones_do() {
    let folder = Folder::default();
    for seed in 0..24 {
        let (mut random, mut earlier) = (fastrand::Rng::with_seed(seed), String::new());
        let ids = 0..random.choice([1, 40, 700]).unwrap();
        let text = ids.clone().map(|_| Some(repetitive_text(&mut random, &mut earlier)));
        let text: StringArray = text.collect();
        let lists = ids.clone().map(|id| (id % 5 > 0).then(|| (0..id % 4).map(Some)));
        let columns: Vec<(_, ArrayRef)> = vec![
            ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
            ("nulls", Arc::new(StringArray::new_null(text.len()))),
            ("text", Arc::new(text)),
            ("lists", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
        ];
        let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
        let properties = snappy()
            .set_writer_version(random.choice(versions).unwrap())
            .set_dictionary_enabled(random.bool())
            .set_write_batch_size(100)
            .set_data_page_row_count_limit(random.choice([100, 1000]).unwrap());
        let [plain, compressed] = [encode(columns.clone()), encode_with(columns, properties)]
            .map(|bytes| rows(&open(&folder, &bytes).unwrap(), Side::New).unwrap());
        assert!(plain == compressed, "seed {seed}");
    }
}

#[test]
fn damage_anywhere_is_an_input_error_and_never_a_panic() {
    let names =
        StringArray::from_iter((0..40).map(|n| (n % 3 > 0).then(|| format!("name {}", n % 7))));
    let ids = Int64Array::from_iter_values(0..40);
    let columns: Vec<(_, ArrayRef)> = vec![("id", Arc::new(ids)), ("v", Arc::new(names))];
    refuses_damage(&encode(columns.clone()));
    refuses_damage(&encode_with(columns, snappy()));
}

fn refuses_damage(whole: &[u8]) {
    let (folder, mut random, mut refused) = (Folder::default(), fastrand::Rng::with_seed(1), 0);
    for at in 0..whole.len() {
        let mut flipped = whole.to_vec();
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
