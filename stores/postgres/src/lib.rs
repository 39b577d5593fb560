//! PostgreSQL as a warehouse.
//!
//! Workers COPY the diff's changes to staging tables. One transaction then turns those into change
//! sets, applies them, and writes the ledger entry. The role need only own its tables.

mod apply;
mod cascades;
mod casts;
mod changes;
mod classify;
mod commit;
mod conversion;
mod encode;
mod events;
mod keys;
mod ledger;
mod load;
mod past;
mod replication;
mod staging;
mod survey;
mod swaps;
mod triggers;
mod undo;

use lockstep_diff::ChangeSink;
use lockstep_plan::{CompareOptions, Counts, ReadOptions, Result, ServerUrl};

use self::classify::Classifier;
use self::load::Load;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{self, Selection, Snapshot};
use lockstep_sources::source::{Conversion, Pair, Source, TypedSource};
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{Diffed, Entry, Found, Rows, Spread, Staged, Target, Warehouse, to_value};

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

impl Warehouse for PostgresWarehouse {
    fn label(&self) -> String {
        self.url.to_string()
    }

    fn scratch(&self) -> Option<Location> {
        None
    }

    fn head(&self) -> Result<Option<Entry>> {
        ledger::read(&self.connect()?, None)
    }

    fn entry(&self, number: u64) -> Result<Option<Entry>> {
        ledger::read(&self.connect()?, Some(number))
    }

    fn survey(&self, head: Option<&Entry>, tables: &[String]) -> Result<Vec<Option<Found>>> {
        lockstep_warehouse::retention()?;
        survey::survey(&self.connect()?, head, tables)
    }

    fn pair(
        &self,
        target: &mut Target,
        new: Source,
        read: &ReadOptions,
        compare: &CompareOptions,
    ) -> Result<Pair> {
        survey::pair(&self.url, target, new, read, compare)
    }

    fn stored_rows(&self, target: &mut Target) -> Result<TypedSource> {
        survey::stored_rows(&self.url, target)
    }

    fn stage_conversion(&self, target: &mut Target, conversion: &Conversion) -> Result<Source> {
        survey::stage_conversion(&self.url, target, conversion)
    }

    fn sink(
        &self,
        target: &Target,
        pair: &Pair,
        _unique: &str,
        _: lockstep_warehouse::CompileCondition,
    ) -> Result<Box<dyn ChangeSink>> {
        Ok(Box::new(staging::Staging::new(&self.url, target, pair.schema())))
    }

    fn recount(&self, diffed: &Diffed) -> Result<Counts> {
        let connection = self.connect()?;
        let load = Load::new(&connection, diffed)?;
        if load.staged_rows == 0 {
            return Ok(diffed.counts);
        }
        connection.run("begin read only")?;
        let counts = casts::check_values(&connection, &load)
            .and_then(|()| Classifier { load: &load, reshaped: false }.counts(&connection));
        ledger::unless_overtaken(&connection, diffed.target.entry, counts)
    }

    /// The commit numbers new rows, and moves the counter itself.
    fn stage(&self, diffed: &Diffed, _spread: Spread) -> Result<Staged> {
        Ok(Staged { detail: to_value(&Load::new(&self.connect()?, diffed)?)?, numbered: 0 })
    }

    fn preview(&self, diffed: &Diffed, staged: &Staged) -> Result<Vec<PinnedFile>> {
        let (connection, load) = (self.connect()?, lockstep_warehouse::from_value(&staged.detail)?);
        let rows = Classifier { load: &load, reshaped: false }.outcome();
        let selection = Selection { name: load.name, rows: extract::Rows::Query(rows) };
        let folder = diffed.target.scratch.join(uuid::Uuid::new_v4().simple());
        let extracts =
            Snapshot::begin(&self.url, &connection, [])?.extract(&[selection], &folder)?;
        Ok(extracts.into_iter().flat_map(|extract| extract.files).collect())
    }

    fn commit(&self, entry: Entry) -> Result<()> {
        commit::commit(&self.connect()?, entry)
    }

    fn undo(&self, undone: &Entry, entry: Entry) -> Result<()> {
        undo::undo(&self.connect()?, undone, entry)
    }

    fn discard(&self, run: &str) -> Result<()> {
        ledger::clean(&self.connect()?, run)
    }

    fn read(&self, at: Option<u64>, tables: &[String], scratch: &Location) -> Result<Vec<Rows>> {
        past::read(&self.url, &self.connect()?, at, tables, scratch)
    }

    fn change_set(&self, entry: &Entry, table: &str, scratch: &Location) -> Result<[Source; 2]> {
        past::change_set(&self.url, &self.connect()?, entry, table, scratch)
    }
}
