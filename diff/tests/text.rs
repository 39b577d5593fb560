//! Text takes other paths by its length, its layout and its neighbours. All give one answer.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use fastrand::Rng;
use lockstep_diff::fingerprints;
use xxhash_rust::xxh3::xxh3_128;

use crate::harness::{ALGORITHMS, Settings, Tables, run};

/// Of two letters, so that neighbours often begin alike.
fn texts(random: &mut Rng) -> Vec<Option<String>> {
    let longest = random.choice([0, 12, 13, 16, 17, 32, 33, 48, 49, 64, 65, 200]).unwrap();
    let shortest = random.choice([0, 13.min(longest), longest]).unwrap();
    let nulls = random.choice([0.0, 0.2]).unwrap();
    let text = |random: &mut Rng| {
        (0..random.usize(shortest..=longest)).map(|_| random.char('a'..='b')).collect()
    };
    (0..300).map(|_| (random.f64() >= nulls).then(|| text(random))).collect()
}

/// Makes the smallest of changes to a text, and perhaps to the next.
fn change(texts: &mut [Option<String>], random: &mut Rng) {
    let [text, next, ..] = texts else { return };
    match (text.as_mut().filter(|text| !text.is_empty()), random.u8(..4)) {
        (None, _) => *text = text.is_none().then(String::new),
        (Some(text), 0) => text.replace_range(text.len() - 1.., "c"),
        (Some(text), 1) => {
            let at = random.usize(..text.len());
            text.replace_range(at..=at, "c");
        }
        // The bytes of the two stay the same.
        (Some(text), 2) => next.get_or_insert_default().insert(0, text.pop().unwrap()),
        (Some(_), _) => std::mem::swap(text, next),
    }
}

#[test]
fn the_smallest_change_to_a_text_of_any_length_is_found() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let old = texts(&mut random);
        let mut new = old.clone();
        (0..5).for_each(|_| change(&mut new[random.usize(..old.len())..], &mut random));
        let changed = old.iter().zip(&new).filter(|(old, new)| old != new).count();
        let [old, new] = [old, new].map(|texts| {
            let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..texts.len() as i64));
            let columns = [("id", ids, true), ("v", Arc::new(StringArray::from(texts)), true)];
            RecordBatch::try_from_iter_with_nullable(columns).unwrap()
        });
        let tables = Tables { block_rows: random.usize(8..100), ..Tables::new(old, new, 1) };
        for algorithm in ALGORITHMS {
            let counts = run(&tables, Settings::new(algorithm)).unwrap().1.stats.counts;
            assert_eq!(counts.updated, changed as u64, "seed {seed}, {algorithm}");
        }
    }
}

#[test]
fn a_text_hashes_alike_whatever_its_length_and_layout() {
    for seed in 0..100 {
        let texts = texts(&mut Rng::with_seed(seed));
        let hash = |text: &Option<String>| {
            let bytes = text.as_deref().unwrap_or_default().as_bytes();
            let length = (bytes.len() as u32).to_le_bytes();
            xxh3_128(&[&[u8::from(text.is_some())], &length[..], bytes].concat().repeat(2))
        };
        let expected: Vec<_> = texts.iter().skip(3).map(hash).collect();
        let plain: ArrayRef = Arc::new(StringArray::from(texts));
        for column in [cast(&plain, &DataType::Utf8View).unwrap(), plain] {
            let column = [column.slice(3, expected.len())];
            assert_eq!(fingerprints(&column, &column).unwrap().1, expected, "seed {seed}");
        }
    }
}
