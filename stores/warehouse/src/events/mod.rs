//! Streams of pushed events: checks events against a stream's columns, stores them, and reads them
//! back as typed rows. Everything here blocks.

mod consumed;
mod erased;
mod log;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_plan::{ColumnType, Error, ErrorKind, Result, Settings, fold_name};
use lockstep_sources::inputs::{JsonMembers, MemberName};
use lockstep_sources::source::arrow_type;
use lockstep_sources::text::{InvalidValue, Spelling, convert};
use lockstep_storage::parquet_io::ParquetWriter;
use lockstep_storage::{Location, PinnedFile};

pub use self::consumed::{ConsumedEvents, EventSelection, SetAsideEvent};
use self::erased::{TOMBSTONE, Tombstones};
pub(crate) use self::erased::{erase_events, event_filters};
use self::log::EventLog;
pub use self::log::{EventSegment, EventStreams, SegmentStore};
use self::stored::{ID, StoredEvent, text_column, value_column};
use crate::erased_keys::RowFilter;

const MAX_NAME_BYTES: usize = 100;
const MAX_ID_BYTES: usize = 256;

pub struct EventStream {
    name: String,
    schema: SchemaRef,
}

impl EventStream {
    /// `columns` gives the type of each column.
    pub fn new(name: &str, columns: &Settings) -> Result<Self> {
        let folded = folded_stream_name(name)?;
        let fields = columns.0.iter().map(|(column, kind)| {
            let kind = kind.as_text().unwrap_or_default().parse::<ColumnType>();
            let kind = kind.map_err(|error| error.within(format_args!("column `{column}`")))?;
            Ok(Field::new(column, arrow_type(kind), true))
        });
        let fields = fields.collect::<Result<Vec<_>>>()?;
        if fields.is_empty() {
            return Err(Error::input(format!("the stream `{name}` has no columns"))
                .hint("give them with their types, as in `columns: {id: integer}`"));
        }
        Ok(Self { name: folded, schema: Arc::new(Schema::new(fields)) })
    }

    /// The id of each event so far, by its number.
    pub fn ids(warehouse: &dyn EventStreams, name: &str) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        EventLog::open(warehouse, &folded_stream_name(name)?)?.read(|batch| {
            ids.extend(text_column(&batch, ID).iter().map(|id| id.unwrap_or_default().to_owned()));
            Ok(())
        })?;
        Ok(ids)
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The stream's folded name.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Makes events durable, all or none. Each is an id and a JSON object. Of those that `erased`
    /// matches, only tombstones are stored.
    pub fn append(
        &self,
        warehouse: &dyn EventStreams,
        events: &[(String, String)],
        erased: &RowFilter,
    ) -> Result<()> {
        let mut events: Vec<_> =
            events.iter().map(|(id, json)| self.parse(id, json)).try_collect()?;
        let batch = stored::to_batch(&events)?;
        // An event that no run could read must never be acknowledged.
        self.typed_rows(&batch)?;
        if !erased.is_empty() {
            let mut tombstones = Tombstones::new(erased);
            tombstones.add(&batch)?;
            events = stored::from_batch(&tombstones.replace(&batch)?);
        }
        let push = stored::encode_push(&events)?;
        let appended = EventLog::open(warehouse, &self.name).and_then(|log| log.append(push));
        // The events are not at fault, so their sender must keep them.
        appended.map_err(|error| Error { kind: ErrorKind::Retry, ..error })
    }

    /// Writes every event so far, or `only` some, to one Parquet file, in their order.
    pub fn snapshot(
        &self,
        warehouse: &dyn EventStreams,
        only: Option<&EventSelection>,
        file: &Location,
    ) -> Result<PinnedFile> {
        let (mut writer, mut next) = (ParquetWriter::new(file, self.schema.clone())?, 0);
        EventLog::open(warehouse, &self.name)?.read(|batch| {
            let is_wanted = |(id, number): (Option<&str>, u64)| {
                Some(!id?.starts_with(TOMBSTONE) && only.is_none_or(|only| only.contains(number)))
            };
            let wanted: BooleanArray =
                text_column(&batch, ID).iter().zip(next..).map(is_wanted).collect();
            next += batch.num_rows() as u64;
            writer.write(
                &self.typed_rows(&filter_record_batch(&batch, &wanted).map_err(Error::bug)?)?,
            )
        })?;
        writer.close()?.0.finish()
    }

    fn parse(&self, id: &str, json: &str) -> Result<StoredEvent> {
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Error::input(format!("an event's id has {} bytes", id.len()))
                .hint(format!("give each event its own id, of up to {MAX_ID_BYTES} bytes")));
        }
        let refuse = |why: String| Error::input(format!("event `{id}`: {why}"));
        if id.starts_with(TOMBSTONE) {
            return Err(refuse("such an id marks an erased event".into()).hint("give it another"));
        }
        let malformed = |error| refuse(format!("{error}")).hint("send one JSON object");
        let JsonMembers(members) = serde_json::from_str(json).map_err(malformed)?;
        let names = || self.schema.fields().iter().map(|field| field.name());
        let mut values = BTreeMap::new();
        for (MemberName(name), raw) in members {
            let value: String = match raw.get() {
                "null" => continue,
                quoted if quoted.starts_with('"') => {
                    serde_json::from_str(quoted).map_err(malformed)?
                }
                // Numbers never pass through a float.
                other => other.to_owned(),
            };
            let folded = fold_name(&name);
            // A misspelt member must not become a NULL. Only `id` need be no column.
            if folded != "id" && !names().any(|column| fold_name(column) == folded) {
                return Err(refuse(format!("the stream `{}` has no column `{name}`", self.name))
                    .hint(format!("its columns are: {}", names().unique().join(", "))));
            }
            if values.insert(folded, value).is_some() {
                return Err(refuse(format!("`{name}` is given twice")).hint("give it once"));
            }
        }
        Ok(StoredEvent { id: id.to_owned(), values })
    }

    /// Converts a batch of stored text to the stream's columns.
    fn typed_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let spelling = Spelling { declared: true, ..Spelling::default() };
        let columns = self.schema.fields().iter().map(|field| {
            let (name, data_type) = (field.name(), field.data_type());
            let cells = text_column(batch, &value_column(&fold_name(name)));
            convert(cells.iter(), data_type, &spelling).map_err(|InvalidValue(row)| {
                let ids = text_column(batch, ID);
                let (id, kind) = (ids.value(row), lockstep_diff::values::type_name(data_type));
                let value: String = cells.value(row).chars().take(80).collect();
                Error::input(format!("event `{id}`, column `{name}`: `{value}` is no {kind}"))
                    .hint("send a value of the column's type, or change the type in `columns`")
            })
        });
        RecordBatch::try_new(self.schema.clone(), columns.try_collect()?).map_err(Error::bug)
    }
}

fn folded_stream_name(name: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) {
        return Err(Error::input(format!("`{name}` cannot name a stream"))
            .hint(format!("use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`")));
    }
    Ok(fold_name(name))
}
