//! The type in which two columns are compared.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Fields, TimeUnit};
use lockstep_plan::NameIndex;

/// The canonical form of a type, which the engine works with: no dictionaries, views or large
/// offsets, every field nullable, and instants in UTC.
pub fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        Date64 => Date32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("UTC".into())),
        Dictionary(_, values) => plain_type(values),
        RunEndEncoded(_, values) => plain_type(values.data_type()),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => DataType::new_list(plain_type(item.data_type()), true),
        Struct(fields) => Struct(
            fields.iter().map(|f| Field::new(f.name(), plain_type(f.data_type()), true)).collect(),
        ),
        Map(..) => map_parts(data_type).map_or_else(
            || data_type.clone(),
            |[key, value]| map(plain_type(key), plain_type(value)),
        ),
        other => other.clone(),
    }
}

/// The narrowest type that holds the values of both. Text holds anything.
pub fn common_type(a: &DataType, b: &DataType) -> DataType {
    let (a, b) = (plain_type(a), plain_type(b));
    if a == b {
        return a;
    }
    widened(&a, &b).or_else(|| widened(&b, &a)).unwrap_or(Utf8)
}

fn widened(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        (_, Null) => a.clone(),
        (Float32 | Float64, _) if b.is_numeric() => Float64,
        _ if a.is_integer() && b.is_integer() => wider_integer(a, b),
        (Decimal128(..) | Decimal256(..), _) => {
            let ((whole, scale), (other_whole, other_scale)) = (digits(a)?, digits(b)?);
            let scale = scale.max(other_scale);
            let precision = whole.max(other_whole) + scale;
            // Declared precisions are mostly generous. `conform` refuses a value that needs more.
            match (a, b) {
                (Decimal256(..), _) | (_, Decimal256(..)) => {
                    Decimal256(precision.min(76) as u8, scale as i8)
                }
                _ => Decimal128(precision.min(38) as u8, scale as i8),
            }
        }
        (Timestamp(..), Date32) => a.clone(),
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) => {
            Timestamp(*unit.max(other_unit), zone.clone().or(other_zone.clone()))
        }
        (Time32(unit) | Time64(unit), Time32(other) | Time64(other)) => match unit.max(other) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(*unit),
            unit => Time64(*unit),
        },
        (Duration(unit), Duration(other)) => Duration(*unit.max(other)),
        (Binary, Utf8) => Binary,
        (List(x), List(y)) => DataType::new_list(common_type(x.data_type(), y.data_type()), true),
        (Struct(x), Struct(y)) => Struct(merged_fields(x, y)),
        (Map(..), Map(..)) => {
            let ([key, value], [other_key, other_value]) = (map_parts(a)?, map_parts(b)?);
            map(common_type(key, other_key), common_type(value, other_value))
        }
        _ => return None,
    })
}

fn wider_integer(a: &DataType, b: &DataType) -> DataType {
    if a.is_signed_integer() == b.is_signed_integer() {
        return if a.primitive_width() > b.primitive_width() { a.clone() } else { b.clone() };
    }
    if [a, b].contains(&&UInt64) { Decimal128(20, 0) } else { Int64 }
}

/// The digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    Some(match data_type {
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            (i16::from(*precision) - i16::from(*scale), i16::from(*scale))
        }
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        _ => return None,
    })
}

fn merged_fields(a: &Fields, b: &Fields) -> Fields {
    let [in_a, in_b] = [a, b].map(|fields| NameIndex::new(fields.iter().map(|it| it.name())));
    let shared = a.iter().map(|field| {
        let Some(other) = in_b.position(field.name()) else { return field.clone() };
        Field::new(field.name(), common_type(field.data_type(), b[other].data_type()), true).into()
    });
    shared.chain(b.iter().filter(|field| !in_a.contains(field.name())).cloned()).collect()
}

fn map_parts(data_type: &DataType) -> Option<[&DataType; 2]> {
    let Map(entries, _) = data_type else { return None };
    let Struct(parts) = entries.data_type() else { return None };
    Some([parts.first()?.data_type(), parts.get(1)?.data_type()])
}

fn map(key: DataType, value: DataType) -> DataType {
    let parts = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Map(Arc::new(Field::new_struct("key_value", parts, false)), false)
}
