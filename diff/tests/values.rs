//! Widening never changes a value, and a tolerance is exact.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, TimeUnit};
use lockstep_diff::values::{cell_text, common_type, conform};

use crate::harness::{ALGORITHMS, Settings, Tables, run};

fn decimals(values: Vec<Option<i128>>, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(values).with_precision_and_scale(38, scale).unwrap())
}

#[test]
fn the_common_type_holds_both() {
    let instant = |unit, zone: Option<&str>| Timestamp(unit, zone.map(Into::into));
    for (a, b, common) in [
        (Int8, Int32, Int32),
        (UInt32, Int8, Int64),
        (UInt64, Int8, Decimal128(20, 0)),
        (Int32, Decimal128(4, 2), Decimal128(12, 2)),
        (Float32, Decimal128(4, 2), Float64),
        (Null, LargeUtf8, Utf8),
        (Date32, instant(TimeUnit::Second, None), instant(TimeUnit::Second, None)),
        (
            instant(TimeUnit::Millisecond, Some("+09:00")),
            instant(TimeUnit::Microsecond, None),
            instant(TimeUnit::Microsecond, Some("UTC")),
        ),
        (
            DataType::new_list(Int8, false),
            DataType::new_large_list(Int64, true),
            DataType::new_list(Int64, true),
        ),
        (Boolean, Int8, Utf8),
    ] {
        assert_eq!((common_type(&a, &b), common_type(&b, &a)), (common.clone(), common));
    }
}

#[test]
fn a_value_that_widening_would_change_is_refused_by_name() {
    let far = 253_402_214_400_000_000;
    let cases: [(ArrayRef, DataType, &str); 6] = [
        (Arc::new(Int64Array::from(vec![1, (1 << 53) + 1])), Float64, "9007199254740993"),
        (decimals(vec![Some(10_i128.pow(20) + 1)], 20), Float64, "1.00000000000000000001"),
        (decimals(vec![Some(1005)], 3), Decimal128(6, 2), "1.005"),
        (decimals(vec![Some(15)], 1), Int64, "1.5"),
        (Arc::new(Int64Array::from(vec![300])), Int8, "300"),
        (
            Arc::new(TimestampMicrosecondArray::from(vec![far])),
            Timestamp(TimeUnit::Nanosecond, None),
            "9999-12-31",
        ),
    ];
    for (array, to, value) in cases {
        let error = conform(&array, &to).unwrap_err();
        assert!(error.message.starts_with(value), "{error}");
    }
}

#[test]
fn a_decimal_becomes_the_float_that_is_spelled_the_same() {
    let floats =
        conform(&decimals(vec![Some(10), Some(123_456_789_012_345), None], 2), &Float64).unwrap();
    assert_eq!(*floats, Float64Array::from(vec![Some(0.1), Some(1_234_567_890_123.45), None]));
}

#[test]
fn struct_fields_match_by_name_and_a_missing_one_is_null() {
    let field = |name, data_type| Arc::new(Field::new(name, data_type, true));
    let one: ArrayRef = Arc::new(StructArray::from(vec![(
        field("B", Int8),
        Arc::new(Int8Array::from(vec![1])) as ArrayRef,
    )]));
    let both = Struct(vec![field("a", Utf8), field("b", Int64)].into());
    assert_eq!(cell_text(&conform(&one, &both).unwrap(), 0).unwrap(), r#"{"a":null,"b":1}"#);
}

#[test]
fn a_tolerance_includes_its_bound_and_never_hides_a_null() {
    let batch = |values| {
        let ids = Arc::new(Int32Array::from(vec![1, 2, 3, 4])) as ArrayRef;
        RecordBatch::try_from_iter_with_nullable([
            ("id", ids, true),
            ("v", decimals(values, 2), true),
        ])
        .unwrap()
    };
    let new = batch(vec![Some(101), Some(99), Some(102), None]);
    let mut tables = Tables::new(batch(vec![Some(100), Some(100), Some(100), Some(0)]), new, 1);
    for (tolerance, updated) in [(0.01, 2), (0.019, 2), (0.02, 1), (0.0, 4), (1e300, 1)] {
        tables.layout.tolerance = Some(tolerance);
        for algorithm in ALGORITHMS {
            assert_eq!(
                run(&tables, Settings::new(algorithm)).unwrap().1.stats.counts.updated,
                updated,
                "{tolerance}"
            );
        }
    }
}
