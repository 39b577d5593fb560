//! Random snapshots of every type, in every kind of order.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use fastrand::Rng;

use crate::harness::Tables;

/// Types with enough values to be a key.
fn key_types() -> Vec<DataType> {
    let point =
        vec![Field::new("x", DataType::Float64, true), Field::new("y", DataType::Utf8, true)];
    vec![
        DataType::Int16,
        DataType::Int32,
        DataType::Int64,
        DataType::Float32,
        DataType::Float64,
        DataType::Decimal128(20, 2),
        DataType::Decimal256(50, 2),
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Utf8,
        DataType::Binary,
        DataType::new_list(DataType::Int64, true),
        DataType::Struct(point.into()),
    ]
}

/// A different value for each number, and NULL for 0. Floats get either zero, and any NaN.
fn column(numbers: &[i32], data_type: &DataType, random: &mut Rng) -> ArrayRef {
    let nulls = Some(NullBuffer::from_iter(numbers.iter().map(|n| *n != 0)));
    match data_type {
        DataType::Null => Arc::new(NullArray::new(numbers.len())),
        DataType::Float32 | DataType::Float64 => {
            let float = |n: &i32| match (n, random.choice([1.0, -1.0]).unwrap()) {
                (1, sign) => 0.0 * sign,
                (2, sign) => f64::NAN.copysign(sign),
                _ => f64::from(*n),
            };
            cast(&Float64Array::new(numbers.iter().map(float).collect(), nulls), data_type).unwrap()
        }
        DataType::Utf8 | DataType::Binary => {
            let text = |&n: &i32| match n {
                0 => None,
                1 => Some(String::new()),
                2 => Some("NULL".to_owned()),
                _ => Some(format!("{}{n}", "long text, ".repeat(n as usize % 3))),
            };
            cast(&numbers.iter().map(text).collect::<StringArray>(), data_type).unwrap()
        }
        DataType::List(item) => {
            let items = |&n: &i32| if n == 1 { vec![] } else { vec![n; 1 + n as usize % 2] };
            let values = column(
                &numbers.iter().flat_map(items).collect::<Vec<_>>(),
                item.data_type(),
                random,
            );
            let offsets = OffsetBuffer::from_lengths(numbers.iter().map(|n| items(n).len()));
            Arc::new(ListArray::new(item.clone(), offsets, values, nulls))
        }
        DataType::Struct(fields) => {
            // What lies under a NULL must not count.
            let under: Vec<_> =
                numbers.iter().map(|&n| if n == 0 { random.i32(0..9) } else { n }).collect();
            let columns =
                fields.iter().map(|field| column(&under, field.data_type(), random)).collect();
            Arc::new(StructArray::new(fields.clone(), columns, nulls))
        }
        _ => {
            let hidden = numbers.iter().map(|&n| if n == 0 { random.i32(0..9) } else { n });
            let plain: ArrayRef = Arc::new(Int32Array::new(hidden.collect(), nulls));
            let plain = if matches!(data_type, DataType::Timestamp(..)) {
                cast(&plain, &DataType::Int64).unwrap()
            } else {
                plain
            };
            cast(&plain, data_type).unwrap()
        }
    }
}

/// Two snapshots as numbers: a key's, and then one for each other column.
pub struct Nights {
    pub rows: [Vec<Vec<i32>>; 2],
    key: Vec<DataType>,
    values: Vec<DataType>,
}

impl Nights {
    pub fn new(random: &mut Rng) -> Self {
        let key = (0..random.usize(1..3)).map(|_| random.choice(key_types()).unwrap()).collect();
        let all_types =
            [key_types(), vec![DataType::Boolean, DataType::Int8, DataType::Null]].concat();
        let values: Vec<_> =
            (0..random.usize(0..4)).map(|_| random.choice(&all_types).unwrap().clone()).collect();
        let row = |id, random: &mut Rng| -> Vec<_> {
            std::iter::once(id).chain(values.iter().map(|_| random.i32(0..6))).collect()
        };
        let size = random.choice([0, 1, 30, 250, 250]).unwrap();
        let churn = random.choice([0.0, 0.05, 0.05, 0.5, 1.0]).unwrap();
        let [mut old, mut new] = [Vec::new(), Vec::new()];
        for id in 0..size {
            let before = row(id, random);
            let (is_old, after) = match (random.f64() < churn, random.u8(0..3)) {
                (false, _) => (true, Some(before.clone())),
                (true, 0) => (true, None),
                (true, fate) => (fate == 1, Some(row(id, random))),
            };
            old.extend(is_old.then_some(before));
            new.extend(after);
        }
        match random.u8(0..6) {
            0 => new.reverse(),
            1 => random.shuffle(&mut new),
            2 => new.chunks_mut(20).for_each(|near| random.shuffle(near)),
            3 => old.clear(),
            _ => {}
        }
        Self { rows: [old, new], key, values }
    }

    pub fn tables(&self, random: &mut Rng) -> Tables {
        let types = self.key.iter().chain(&self.values).enumerate();
        let fields: Vec<_> = types
            .map(|(n, data_type)| Field::new(format!("c{n}"), data_type.clone(), true))
            .collect();
        let schema = Arc::new(Schema::new(fields));
        let [old, new] = self.rows.each_ref().map(|rows| {
            let number = |row: &Vec<i32>, column: usize| match (self.key.len(), column) {
                (2, 0) => row[0] / 7,
                (2, 1) => row[0] % 7,
                (key, _) => row[column + 1 - key],
            };
            let columns = schema.fields().iter().enumerate().map(|(index, field)| {
                column(
                    &rows.iter().map(|row| number(row, index)).collect::<Vec<_>>(),
                    field.data_type(),
                    random,
                )
            });
            RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
        });
        let (split_rows, block_rows) = (random.usize(10..120), random.usize(3..50));
        Tables { split_rows, block_rows, ..Tables::new(old, new, self.key.len()) }
    }
}

/// An `id` and a `v` for each pair.
pub fn numbers(rows: impl IntoIterator<Item = (i64, i64)>) -> RecordBatch {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    RecordBatch::try_from_iter_with_nullable([
        ("id", column(ids), true),
        ("v", column(values), true),
    ])
    .unwrap()
}
