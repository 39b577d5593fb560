//! Pushed events, kept in the warehouse as a log of batches for each stream.
//!
//! A batch is stored whole or not at all, and never changes. A push that is repeated is stored
//! again, and reading takes only the first event with each id. Everything here blocks.

mod intake;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{ColumnType, Error, ErrorKind, Result, Settings, fold_name};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::intake::{Intake, Selection, SetAside};
use crate::{Rows, Warehouse};
use lockstep_sources::inputs::{Members, Text};
use lockstep_sources::source::arrow_type;
use lockstep_sources::text::{Misfit, Spelling, convert};
use lockstep_storage::Location;
use lockstep_storage::parts::PartWriter;

const FORMAT: u32 = 1;
const MAX_NAME_BYTES: usize = 100;
const MAX_ID_BYTES: usize = 256;
const ROWS_AT_ONCE: usize = 8192;

/// Where one stream's batches are kept.
pub trait Log {
    /// Returns once the batch would survive a power cut.
    fn append(&self, batch: String) -> Result<()>;

    /// Oldest first. Each piece is one batch or several.
    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// The newest batch.
    fn last(&self) -> Result<Option<Vec<u8>>> {
        let mut last = None;
        self.read(&mut |piece| {
            last = piece.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().map(Vec::from);
            Ok(())
        })?;
        Ok(last)
    }
}

#[derive(Serialize, Deserialize)]
struct Batch<Events> {
    format: u32,
    time: DateTime<Utc>,
    events: Events,
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: String,
    /// As they were spelled, by folded name. NULL is left out.
    values: BTreeMap<String, String>,
}

pub struct Stream {
    name: String,
    schema: SchemaRef,
}

impl Stream {
    /// `columns` has a type for each name.
    pub fn new(name: &str, columns: &Settings) -> Result<Self> {
        let unshaped = Self::named(name)?;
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
        Ok(Self { schema: Arc::new(Schema::new(fields)), ..unshaped })
    }

    fn named(name: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) {
            return Err(Error::input(format!("`{name}` cannot name a stream"))
                .hint(format!("use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`")));
        }
        Ok(Self { name: fold_name(name), schema: Arc::new(Schema::empty()) })
    }

    /// The id of each event so far, by its number.
    pub fn ids(warehouse: &dyn Warehouse, name: &str) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        Self::named(name)?.for_each(warehouse, |_, event| {
            ids.push(event.id);
            Ok(())
        })?;
        Ok(ids)
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Makes events durable, all or none. Each is an id and a JSON object.
    pub fn append(&self, warehouse: &dyn Warehouse, events: &[(String, String)]) -> Result<()> {
        let events: Vec<_> = events.iter().map(|(id, json)| self.parse(id, json)).try_collect()?;
        // An event that no run could read must never be acknowledged.
        self.rows(&events)?;
        let batch = serde_json::to_string(&Batch { format: FORMAT, time: Utc::now(), events });
        let batch = batch.map_err(Error::bug)? + "\n";
        let stored = warehouse.event_log(&self.name).and_then(|log| log.append(batch));
        // The events are not at fault, so their sender must keep them.
        stored.map_err(|error| Error { kind: ErrorKind::Retry, ..error })
    }

    /// Writes every event so far, or `only` some, to one Parquet file, in their order.
    pub fn pin(
        &self,
        warehouse: &dyn Warehouse,
        only: Option<&Selection>,
        file: &Location,
    ) -> Result<Rows> {
        let (mut writer, mut waiting) = (PartWriter::new(file, self.schema())?, Vec::new());
        self.for_each(warehouse, |number, event| {
            waiting.extend(only.is_none_or(|only| only.has(number)).then_some(event));
            if waiting.len() >= ROWS_AT_ONCE {
                writer.write(&self.rows(&std::mem::take(&mut waiting))?)?;
            }
            Ok(())
        })?;
        writer.write(&self.rows(&waiting)?)?;
        Ok(Rows { schema: self.schema(), files: vec![writer.close()?.0.finish()?] })
    }

    /// Gives the first event with each id, and its number.
    fn for_each(
        &self,
        warehouse: &dyn Warehouse,
        mut each: impl FnMut(u64, Event) -> Result<()>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        warehouse.event_log(&self.name)?.read(&mut |piece| {
            for batch in serde_json::Deserializer::from_slice(piece).into_iter() {
                for event in self.decode(batch)? {
                    if seen.insert(event.id.clone()) {
                        each(seen.len() as u64 - 1, event)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn parse(&self, id: &str, json: &str) -> Result<Event> {
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Error::input(format!("an event's id has {} bytes", id.len()))
                .hint(format!("give each event its own id, of up to {MAX_ID_BYTES} bytes")));
        }
        let refuse = |why: String| Error::input(format!("event `{id}`: {why}"));
        let malformed = |error| refuse(format!("{error}")).hint("send one JSON object");
        let Members(members) = serde_json::from_str(json).map_err(malformed)?;
        let names = || self.schema.fields().iter().map(|field| field.name());
        let mut values = BTreeMap::new();
        for (Text(name), raw) in members {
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
        Ok(Event { id: id.to_owned(), values })
    }

    fn decode(&self, batch: serde_json::Result<Batch<&RawValue>>) -> Result<Vec<Event>> {
        let damaged = |error| {
            Error::input(format!("a batch of the stream `{}` is damaged: {error}", self.name))
                .hint("restore the warehouse's `_lockstep` from a backup")
        };
        let Batch { format, events, .. } = batch.map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::input(format!(
                "the stream `{}` has format {format}, and this Lockstep reads up to {FORMAT}",
                self.name
            ))
            .hint("upgrade Lockstep"));
        }
        serde_json::from_str(events.get()).map_err(damaged)
    }

    fn rows(&self, events: &[Event]) -> Result<RecordBatch> {
        let spelling = Spelling { declared: true, ..Spelling::default() };
        let columns = self.schema.fields().iter().map(|field| {
            let name = fold_name(field.name());
            let cells = events.iter().map(|event| event.values.get(&name));
            convert(cells, field.data_type(), &spelling).map_err(|Misfit(row)| {
                let Event { id, values } = &events[row];
                let value: String =
                    values.get(&name).iter().flat_map(|it| it.chars()).take(80).collect();
                let kind = lockstep_diff::values::type_name(field.data_type());
                Error::input(format!(
                    "event `{id}`, column `{}`: `{value}` is no {kind}",
                    field.name()
                ))
                .hint("send a value of the column's type, or change the type in `columns`")
            })
        });
        RecordBatch::try_new(self.schema(), columns.try_collect()?).map_err(Error::bug)
    }
}
