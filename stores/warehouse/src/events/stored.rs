//! How events are stored: one push as a line of JSON, and merged pushes as Parquet.
//!
//! Both keep each value as the text that was sent, so a stream's `columns` may change later. Both
//! decode to batches of text: the column `id`, and then `value_NAME` for each folded member name.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader, StringViewArray,
};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, Result, check_format};
use lockstep_storage::damage::without_panic;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const JSON_FORMAT: u32 = 1;
const PARQUET_FORMAT: u32 = 2;
const FORMAT_KEY: &str = "lockstep.format";
pub const ID: &str = "id";
const VALUE: &str = "value_";

#[derive(Serialize, Deserialize)]
struct StoredPush<Events> {
    format: u32,
    time: DateTime<Utc>,
    events: Events,
}

#[derive(Serialize, Deserialize)]
pub struct StoredEvent {
    pub id: String,
    /// The values as they were spelled, by folded name. A NULL is left out.
    pub values: BTreeMap<String, String>,
}

pub fn encode_push(events: &[StoredEvent]) -> Result<Bytes> {
    let json = serde_json::to_string(&StoredPush { format: JSON_FORMAT, time: Utc::now(), events });
    Ok((json.map_err(Error::bug)? + "\n").into())
}

pub fn value_column(folded_name: &str) -> String {
    format!("{VALUE}{folded_name}")
}

/// A column of a decoded batch. It is all NULL if no event of the batch has that member.
pub fn text_column(batch: &RecordBatch, name: &str) -> StringViewArray {
    let column = batch.column_by_name(name).and_then(|column| column.as_string_view_opt());
    column.cloned().unwrap_or_else(|| StringViewArray::new_null(batch.num_rows()))
}

pub fn to_batch(events: &[StoredEvent]) -> Result<RecordBatch> {
    let ids = StringViewArray::from_iter_values(events.iter().map(|event| &event.id));
    let values = events.iter().flat_map(|event| event.values.keys()).unique().map(|name| {
        (value_column(name), events.iter().map(|event| event.values.get(name)).collect())
    });
    let columns = [(ID.to_owned(), ids)].into_iter().chain(values);
    let columns = columns.map(|(name, cells)| (name, Arc::new(cells) as ArrayRef, true));
    RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::bug)
}

pub fn from_batch(batch: &RecordBatch) -> Vec<StoredEvent> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let members =
        names.filter_map(|name| Some((name.strip_prefix(VALUE)?, text_column(batch, name))));
    let (members, ids) = (members.collect_vec(), text_column(batch, ID));
    let event = |row: usize| {
        let given = members.iter().filter(|(_, cells)| cells.is_valid(row));
        let values = given.map(|(name, cells)| ((*name).to_owned(), cells.value(row).to_owned()));
        StoredEvent { id: ids.value(row).to_owned(), values: values.collect() }
    };
    (0..batch.num_rows()).map(event).collect()
}

/// The decoded batches of one stored file.
pub struct EventReader {
    /// What errors call the file.
    place: String,
    batches: Box<dyn RecordBatchReader>,
}

impl EventReader {
    pub fn json(place: String, json: &[u8]) -> Result<Self> {
        let damaged = |error| damaged(&place, error);
        let push: StoredPush<&RawValue> = serde_json::from_slice(json).map_err(damaged)?;
        check_format(&place, "format", push.format.into(), JSON_FORMAT)?;
        let batch = to_batch(&serde_json::from_str::<Vec<_>>(push.events.get()).map_err(damaged)?)?;
        let schema = batch.schema();
        Ok(Self { place, batches: Box::new(RecordBatchIterator::new([Ok(batch)], schema)) })
    }

    pub fn parquet(place: String, parquet: Bytes) -> Result<Self> {
        let failed = |error| damaged(&place, error);
        let file = without_panic(&place, || {
            ParquetRecordBatchReaderBuilder::try_new(parquet).map_err(failed)
        })?;
        let format = file.schema().metadata().get(FORMAT_KEY).and_then(|it| it.parse().ok());
        let format = format.ok_or_else(|| damaged(&place, "it names no format"))?;
        check_format(&place, "format", format, PARQUET_FORMAT)?;
        let fields = file.schema().fields();
        if fields.find(ID).is_none()
            || fields.iter().any(|it| *it.data_type() != DataType::Utf8View)
        {
            return Err(damaged(&place, "its columns are not those of events"));
        }
        Ok(Self { batches: Box::new(file.build().map_err(failed)?), place })
    }
}

impl Iterator for EventReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = || self.batches.next().transpose().map_err(|it| damaged(&self.place, it));
        without_panic(&self.place, next).transpose()
    }
}

/// Encodes what `filter` keeps of `files` as one Parquet file, which has the columns of them all.
pub fn encode_merged(
    files: Vec<EventReader>,
    mut filter: impl FnMut(&RecordBatch) -> Result<RecordBatch>,
) -> Result<Bytes> {
    let fields = files.iter().flat_map(|file| file.batches.schema().fields().to_vec());
    let names = fields.map(|field| field.name().clone()).unique().collect_vec();
    let fields = names.iter().map(|name| Field::new(name, DataType::Utf8View, true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    let properties = Some(lockstep_storage::parquet_io::properties());
    let mut writer =
        ArrowWriter::try_new(Vec::new(), schema.clone(), properties).map_err(Error::bug)?;
    writer.append_key_value_metadata(KeyValue::new(FORMAT_KEY.into(), PARQUET_FORMAT.to_string()));
    for batch in files.into_iter().flatten() {
        let batch = filter(&batch?)?;
        let columns = names.iter().map(|name| Arc::new(text_column(&batch, name)) as ArrayRef);
        let batch = RecordBatch::try_new(schema.clone(), columns.collect()).map_err(Error::bug)?;
        writer.write(&batch).map_err(Error::bug)?;
    }
    Ok(writer.into_inner().map_err(Error::bug)?.into())
}

pub fn damaged(place: &str, cause: impl Display) -> Error {
    Error::input(format!("{place} is damaged: {cause}"))
        .hint("restore the warehouse's `_lockstep` from a backup")
}
