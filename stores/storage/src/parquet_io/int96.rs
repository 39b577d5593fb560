//! Parquet's old INT96 timestamps, which Spark and Hive still write.
//!
//! The decoder takes them as nanoseconds unless told otherwise, and 9999-12-31 would wrap around.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type;

/// The file's schema, with every INT96 as microseconds, in nested columns too.
pub(super) fn schema_in_microseconds(footer: &ArrowReaderMetadata) -> Schema {
    let (found, leaves) = (footer.schema(), footer.parquet_schema().columns());
    let mut is_int96 = leaves.iter().map(|leaf| leaf.physical_type() == Type::INT96);
    let fields: Fields =
        found.fields().iter().map(|it| retyped(it, false, &mut is_int96)).collect();
    Schema::new_with_metadata(fields, found.metadata().clone())
}

/// `is_int96` has an answer for each leaf that is still to come, in the file's order.
fn retyped(
    field: &FieldRef,
    is_nested: bool,
    is_int96: &mut dyn Iterator<Item = bool>,
) -> FieldRef {
    use DataType::*;
    let mut part = |part: &FieldRef| retyped(part, true, is_int96);
    let data_type = match field.data_type() {
        Struct(parts) => Struct(parts.iter().map(part).collect()),
        List(item) => List(part(item)),
        LargeList(item) => LargeList(part(item)),
        ListView(item) => ListView(part(item)),
        LargeListView(item) => LargeListView(part(item)),
        FixedSizeList(item, length) => FixedSizeList(part(item), *length),
        Map(entries, sorted) => Map(part(entries), *sorted),
        leaf => match (is_int96.next(), leaf) {
            (Some(true), Timestamp(_, zone)) if is_nested => {
                Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (Some(true), _) => Timestamp(TimeUnit::Microsecond, None),
            _ => return field.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
