//! Keeps each segment of a stream as a row: a single push in `_lockstep.events`, and merged pushes
//! in `_lockstep.merged_events`.

use bytes::Bytes;
use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::literal;
use lockstep_warehouse::events::{EventSegment, EventStreams, SegmentStore};

use crate::PostgresWarehouse;
use crate::ledger::create_beside;

struct SegmentTable {
    name: &'static str,
    definition: &'static str,
    /// The columns with a segment's first and last push, and its content.
    first: &'static str,
    last: &'static str,
    content: &'static str,
}

const PUSHES: SegmentTable = SegmentTable {
    name: "_lockstep.events",
    definition: "stream text, number bigint, batch text not null, primary key (stream, number)",
    first: "number",
    last: "number",
    content: "batch",
};
const MERGED: SegmentTable = SegmentTable {
    name: "_lockstep.merged_events",
    definition: "stream text, first_push bigint, last_push bigint, parquet bytea not null,
        primary key (stream, first_push, last_push)",
    first: "first_push",
    last: "last_push",
    content: "parquet",
};
/// Under a stricter default, a row that another writer adds or removes would be an error.
const BEGIN: &str = "begin isolation level read committed; set local synchronous_commit = on";

struct SegmentRows {
    connection: Connection,
    /// The stream's name, as an SQL literal.
    stream: String,
}

impl EventStreams for PostgresWarehouse {
    fn segment_store(&self, stream: &str) -> Result<Box<dyn SegmentStore>> {
        Ok(Box::new(SegmentRows { connection: self.connect()?, stream: literal(stream) }))
    }
}

impl SegmentRows {
    fn exists(&self, table: &SegmentTable) -> Result<bool> {
        Ok(self.connection.value(&format!("select to_regclass('{}')", table.name))?.is_some())
    }

    /// The `from` and `where` clauses that find a segment's row.
    fn row(&self, segment: &EventSegment) -> String {
        format!("from {} where {}", table_of(segment).name, self.condition(segment))
    }

    fn condition(&self, segment: &EventSegment) -> String {
        let SegmentTable { first, last, .. } = table_of(segment);
        format!(
            "stream = {} and {first} = {} and {last} = {}",
            self.stream, segment.first, segment.last
        )
    }
}

fn table_of(segment: &EventSegment) -> &'static SegmentTable {
    if segment.is_merged() { &MERGED } else { &PUSHES }
}

fn content_literal(segment: &EventSegment, content: &[u8]) -> Result<String> {
    Ok(match segment.is_merged() {
        true => format!(r"'\x{}'", hex::encode(content)),
        false => literal(str::from_utf8(content).map_err(Error::bug)?),
    })
}

impl SegmentStore for SegmentRows {
    fn list(&self) -> Result<Vec<EventSegment>> {
        let mut segments = Vec::new();
        // In this order, a push that has been removed is in a segment that the next query finds.
        for table @ SegmentTable { name, first, last, content, .. } in [&PUSHES, &MERGED] {
            if self.exists(table)? {
                segments.extend(self.connection.structs::<EventSegment>(&format!(
                    "select {first} as first, {last} as last, octet_length({content}) as bytes
                     from {name} where stream = {} and {first} between 1 and {last}",
                    self.stream
                ))?);
            }
        }
        Ok(segments)
    }

    fn read(&self, segment: &EventSegment) -> Result<Option<Bytes>> {
        let query = format!("select {} {}", table_of(segment).content, self.row(segment));
        let Some(text) = self.connection.value(&query)? else { return Ok(None) };
        Ok(Some(match segment.is_merged() {
            true => hex::decode(text.trim_start_matches(r"\x")).map_err(Error::bug)?.into(),
            false => text.into(),
        }))
    }

    fn create(&self, segment: &EventSegment, content: Bytes) -> Result<bool> {
        let table @ SegmentTable { name, definition, .. } = table_of(segment);
        if !self.exists(table)? {
            let create = format!("create table if not exists {name} ({definition})");
            create_beside(&self.connection, &create)?;
        }
        let (EventSegment { first, last, .. }, stream) = (segment, &self.stream);
        let pushes =
            if segment.is_merged() { format!("{first}, {last}") } else { last.to_string() };
        let content = content_literal(segment, &content)?;
        let inserted = self.connection.value(&format!(
            "{BEGIN}; insert into {name} values ({stream}, {pushes}, {content})
             on conflict do nothing returning 1; commit"
        ))?;
        Ok(inserted.is_some())
    }

    fn replace(&self, segment: &EventSegment, content: Bytes) -> Result<()> {
        let SegmentTable { name, content: column, .. } = table_of(segment);
        let (content, condition) = (content_literal(segment, &content)?, self.condition(segment));
        self.connection.run(&format!(
            "{BEGIN}; update {name} set {column} = {content} where {condition}; commit"
        ))
    }

    fn remove(&self, segments: &[EventSegment]) -> Result<()> {
        let deletes =
            segments.iter().map(|segment| format!("delete {}", self.row(segment))).join(";");
        self.connection.run(&format!("{BEGIN}; {deletes}; commit"))
    }
}
