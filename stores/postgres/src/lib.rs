//! PostgreSQL as a warehouse.
//!
//! Workers COPY the diff's changes to staging tables. One transaction then turns those into change
//! sets, applies them, and writes the ledger entry. The role need only own its tables.

mod apply;
mod archive;
mod bulk;
mod cascades;
mod casts;
mod changes;
mod commit;
mod content;
mod conversion;
mod edits;
mod encode;
mod erase;
mod events;
mod index_files;
mod keys;
mod ledger;
mod load;
mod past;
mod record;
mod repair;
mod replication;
mod retype;
mod staging;
mod swaps;
mod table;
mod triggers;
mod undo;
mod writer;

use arrow::datatypes::SchemaRef;
use lockstep_plan::{CompareOptions, Counts, Error, Result, ServerUrl};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{self, Selection, SharedSnapshot};
use lockstep_sources::source::{Conversion, Pair, Source, TypedSource};
use lockstep_storage::{Location, PinnedFile, TableFile};
use lockstep_warehouse::{
    Backend, CompileCondition, CurrentRows, Description, Entry, FinishedDiff, Rows, Staged, Store,
    Target, TaskRunner, WantedRows,
};

use crate::bulk::BulkWriter;
use crate::edits::EditQuery;
use crate::load::PreparedLoad;
use crate::staging::StagingWriter;
use crate::table::PostgresTable;
use crate::writer::PostgresWriter;

pub struct PostgresWarehouse {
    url: ServerUrl,
}

impl PostgresWarehouse {
    pub fn new(url: &ServerUrl) -> Self {
        Self { url: url.clone() }
    }

    /// Each step has a connection of its own, so a failed one leaves nothing for the next to find.
    fn connect(&self) -> Result<Connection> {
        Connection::open(&self.url)
    }
}

fn load(connection: &Connection, diff: &FinishedDiff<PostgresWarehouse>) -> Result<PreparedLoad> {
    let FinishedDiff { target, table, pair, counts, receipts } = diff;
    let schema = staged_schema(target, pair)?;
    PreparedLoad::new(connection, target, table.as_ref(), &schema, *counts, receipts)
}

/// A repair stages whole rows, and a load those of its diff.
fn staged_schema(target: &Target, pair: &Pair) -> Result<SchemaRef> {
    if target.repair.is_some() { target.row_schema(&pair.schema()) } else { Ok(pair.schema()) }
}

impl Store for PostgresWarehouse {
    fn label(&self) -> String {
        self.url.to_string()
    }

    fn scratch(&self) -> Option<Location> {
        None
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn head(&self) -> Result<Option<Entry>> {
        ledger::head(&self.connect()?)
    }

    fn entry(&self, number: u64) -> Result<Option<Entry>> {
        ledger::read(&self.connect()?, number)
    }

    /// A commit is one transaction, so it is never left unfinished.
    fn recover(&self, _: &Entry) -> Result<()> {
        Ok(())
    }

    fn discard(&self, run: &str) -> Result<()> {
        let connection = self.connect()?;
        ledger::clean(&connection, run, index_files::unused(&connection, run)?)
            .and_then(|()| archive::expire(&connection))
    }

    fn read(&self, at: Option<u64>, tables: &[String], scratch: &Location) -> Result<Vec<Rows>> {
        past::read(&self.url, &self.connect()?, at, tables, scratch)
    }

    fn change_set(&self, entry: &Entry, table: &str, scratch: &Location) -> Result<[Source; 2]> {
        past::change_set(&self.url, &self.connect()?, entry, table, scratch)
    }

    fn stored_change_set(
        &self,
        entry: &Entry,
        table: &str,
        scratch: &Location,
    ) -> Result<Option<[Rows; 2]>> {
        past::stored_change_set(&self.url, &self.connect()?, entry, table, scratch)
    }

    fn schema(&self, table: &str, scratch: &Location) -> Result<SchemaRef> {
        past::schema(&self.url, &self.connect()?, table, scratch)
    }
}

impl Backend for PostgresWarehouse {
    type Table = PostgresTable;
    type Writer = PostgresWriter;
    type Task = ();
    type TaskOutput = ();
    type Staged = PreparedLoad;

    fn describe_tables(
        &self,
        head: Option<&Entry>,
        names: &[String],
    ) -> Result<Vec<Option<Description<PostgresTable>>>> {
        table::describe(&self.connect()?, head, names)
    }

    fn current_rows(
        &self,
        target: &Target,
        table: &mut PostgresTable,
        snapshot: &Source,
        compare: &CompareOptions,
    ) -> Result<CurrentRows> {
        table.open(&self.url, target, snapshot, compare)
    }

    fn fetch_rows(
        &self,
        target: &Target,
        table: &mut PostgresTable,
        wanted: &WantedRows,
    ) -> Result<Option<Source>> {
        table.fetch(&self.url, target, wanted)
    }

    fn all_rows(&self, target: &Target, table: &mut PostgresTable) -> Result<TypedSource> {
        table.all_rows(&self.url, target)
    }

    fn stage_conversion(
        &self,
        target: &Target,
        table: &mut PostgresTable,
        conversion: &Conversion,
    ) -> Result<Source> {
        table.convert(&self.url, target, conversion)
    }

    fn writer(
        &self,
        target: &Target,
        table: Option<PostgresTable>,
        pair: &Pair,
        name: &str,
        _: CompileCondition,
    ) -> Result<PostgresWriter> {
        Ok(match BulkWriter::new(target, table.as_ref(), pair, name)? {
            Some(bulk) => PostgresWriter::Bulk(bulk.into()),
            None => {
                let schema = staged_schema(target, pair)?;
                PostgresWriter::Staging(StagingWriter::new(&self.url, target, schema).into())
            }
        })
    }

    fn stored_values(
        &self,
        target: &Target,
        table: &PostgresTable,
        pair: &Pair,
        rows: Vec<PinnedFile>,
    ) -> Result<Vec<PinnedFile>> {
        repair::stored_values(&self.url, target, table, pair, rows)
    }

    fn recount(&self, diff: &FinishedDiff<Self>) -> Result<Counts> {
        let connection = self.connect()?;
        let load = load(&connection, diff)?;
        if load.staged_rows == 0 {
            return Ok(diff.counts);
        }
        connection.run("begin read only")?;
        let counts = casts::check_values(&connection, &load)
            .and_then(|()| EditQuery { load: &load, reshaped: false }.counts(&connection));
        ledger::unless_overtaken(&connection, diff.target.entry, counts)
    }

    fn stage(
        &self,
        diff: &FinishedDiff<Self>,
        _: TaskRunner<(), ()>,
    ) -> Result<Staged<PreparedLoad>> {
        Ok(Staged { changes: load(&self.connect()?, diff)?, surrogates_taken: 0 })
    }

    fn run_task(&self, (): ()) -> Result<()> {
        Err(Error::bug("a PostgreSQL warehouse makes no tasks"))
    }

    fn preview(&self, target: &Target, load: PreparedLoad) -> Result<Vec<TableFile>> {
        let folder = target.scratch.join(uuid::Uuid::new_v4().simple());
        if !load.bulk.is_empty() {
            return bulk::preview(&load, folder).map(TableFile::whole);
        }
        let rows = EditQuery { load: &load, reshaped: false }.rows_after();
        let selection = Selection { name: load.name, rows: extract::RowSource::Query(rows) };
        let connection = self.connect()?;
        let extracts =
            SharedSnapshot::begin(&self.url, &connection, [])?.extract(&[selection], &folder)?;
        Ok(TableFile::whole(extracts.into_iter().flat_map(|extract| extract.files)))
    }

    fn commit(&self, entry: Entry, loads: Vec<PreparedLoad>) -> Result<()> {
        commit::commit(&self.connect()?, entry, &loads)
    }

    fn undo(&self, undone: &Entry, entry: Entry) -> Result<()> {
        undo::undo(&self.connect()?, undone, entry)
    }
}
