//! Copies tables and queries to scratch, in parallel, all under one snapshot.
//!
//! The leading connection exports its snapshot and the others adopt it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_plan::{Error, ErrorKind, Result, ServerUrl};

use super::catalog::Relation;
use super::connection::Connection;
use super::decode::Wire;
use super::job::Job;
use super::rewrites::{self, Replaced};
use super::sql::literal;
use crate::databases::spool::{self, Spooled};
use crate::source::{Source, Untyped};
use lockstep_storage::{Location, PinnedFile};

const MAX_CONNECTIONS: usize = 8;
/// How often a source is read before a table that keeps being replaced is reported.
const ATTEMPTS: usize = 5;

const BEGIN: &str = "begin isolation level repeatable read read only;
    set local synchronize_seqscans = off; set local idle_in_transaction_session_timeout = 0";
/// A helper may queue behind a session that waits for the leader, which waits for the helper.
const HELPER: &str = "set local lock_timeout = '1s'";

/// Rows to extract.
pub struct Selection {
    /// What errors call it.
    pub name: String,
    pub rows: Rows,
}

pub enum Rows {
    Table { relation: Relation, columns: String, condition: String },
    Query(String),
}

impl Rows {
    pub fn whole(relation: &Relation) -> Self {
        Self::Table { relation: relation.clone(), columns: "*".into(), condition: "true".into() }
    }
}

impl Selection {
    pub fn relation(&self) -> Option<&Relation> {
        match &self.rows {
            Rows::Table { relation, .. } => Some(relation),
            Rows::Query(_) => None,
        }
    }
}

/// A connection inside the transaction whose snapshot every read shares.
pub struct Snapshot<'a> {
    url: &'a ServerUrl,
    leader: &'a Connection,
}

pub struct Extract {
    name: String,
    columns: Vec<(String, Wire)>,
    pub files: Vec<PinnedFile>,
}

impl Extract {
    pub fn schema(&self) -> SchemaRef {
        let fields =
            self.columns.iter().map(|(name, wire)| Field::new(name, wire.data_type(), true));
        Arc::new(Schema::new(fields.collect_vec()))
    }

    /// `untyped` names text columns that are to be typed from their values.
    pub fn into_source(self, untyped: &[String]) -> Result<Source> {
        let is_free = |(name, wire): &&(String, Wire)| {
            *wire == Wire::Number || (*wire == Wire::Text && untyped.contains(name))
        };
        let free =
            self.columns.iter().filter(is_free).map(|(name, _)| (name.clone(), Untyped::Free));
        let inputs =
            self.files.into_iter().map(|it| spool::input(it, &self.name, free.clone().collect()));
        Source::parquet(&self.name, inputs.collect(), None)
    }
}

impl<'a> Snapshot<'a> {
    /// A snapshot does not protect against TRUNCATE, so `tables` are locked before it is taken.
    pub fn begin<'t>(
        url: &'a ServerUrl,
        leader: &'a Connection,
        tables: impl IntoIterator<Item = &'t Relation>,
    ) -> Result<Self> {
        leader.run(BEGIN)?;
        let locked =
            tables.into_iter().filter(|table| table.is_table()).map(Relation::only).join(", ");
        if !locked.is_empty() {
            leader.run(&format!("lock table {locked} in access share mode"))?;
        }
        Ok(Self { url, leader })
    }

    /// Extracts views and queries too. If one reads a table that is replaced meanwhile, it starts again.
    pub fn read(
        url: &'a ServerUrl,
        leader: &'a Connection,
        selections: &[Selection],
        scratch: &Location,
    ) -> Result<Vec<Extract>> {
        let relations = || selections.iter().filter_map(Selection::relation);
        let views = relations().filter(|relation| relation.kind == 'v');
        let (mut beneath, mut attempt) = (views.map(Relation::sql).collect_vec(), 1);
        loop {
            let snapshot = Self::begin(url, leader, relations())?;
            // The role may not lock what it reaches only through a view, but the view's lock covers that.
            for relation in &beneath {
                let _ = leader.attempt(&format!("lock table {relation} in access share mode"))?;
            }
            match snapshot.extract_unless_replaced(selections, scratch)? {
                Ok(extracts) => return Ok(extracts),
                Err(replaced) if attempt == ATTEMPTS => return Err(replaced.into()),
                Err(replaced) => {
                    beneath = beneath.into_iter().chain(replaced.read).unique().collect()
                }
            }
            leader.run("rollback")?;
            attempt += 1;
        }
    }

    /// Answers in the order asked. This ends the transaction.
    pub fn extract(self, selections: &[Selection], scratch: &Location) -> Result<Vec<Extract>> {
        Ok(self.extract_unless_replaced(selections, scratch)??)
    }

    fn extract_unless_replaced(
        self,
        selections: &[Selection],
        scratch: &Location,
    ) -> Result<Result<Vec<Extract>, Replaced>> {
        let cores =
            std::thread::available_parallelism().map_or(1, usize::from).min(MAX_CONNECTIONS);
        let plan = |selection| {
            Job::plan(self.leader, selection, cores).map_err(|e| e.within(&selection.name))
        };
        let mut jobs: Vec<_> = selections.iter().map(plan).try_collect()?;
        // Planning has locked most tables, so little reading is ever wasted.
        if let Some(replaced) = find_replaced(self.leader, &jobs)? {
            return Ok(Err(replaced));
        }
        let mut files = vec![Vec::new(); jobs.len()];
        loop {
            let pieces = (0..jobs.len())
                .filter(|job| files[*job].is_empty())
                .flat_map(|job| (0..jobs[job].ranges.len()).map(move |range| (job, range)))
                .collect_vec();
            if pieces.is_empty() {
                break;
            }
            let mut misfits = BTreeSet::new();
            let spooled = self.copy(&jobs, &pieces, cores, scratch)?;
            if let Some(replaced) = find_replaced(self.leader, &jobs)? {
                return Ok(Err(replaced));
            }
            for ((job, _), spooled) in pieces.iter().zip(spooled) {
                match spooled {
                    Spooled::File(file) => files[*job].push(file),
                    Spooled::Misfits(columns) => misfits.extend(columns.iter().map(|c| (*job, *c))),
                }
            }
            for (job, column) in misfits {
                jobs[job].columns[column].1 = Wire::Spelled;
                files[job].drain(..).try_for_each(|file: PinnedFile| file.location.remove())?;
            }
        }
        self.leader.run("commit")?;
        let finish = |(job, files): (Job, _)| Extract {
            name: job.selection.name.clone(),
            columns: job.columns,
            files,
        };
        Ok(Ok(jobs.into_iter().zip(files).map(finish).collect()))
    }

    fn copy(
        &self,
        jobs: &[Job],
        pieces: &[(usize, usize)],
        cores: usize,
        scratch: &Location,
    ) -> Result<Vec<Spooled>> {
        let copy = |connection: &Connection, (job, range): (usize, usize)| {
            let job = &jobs[job];
            job.copy(connection, range, scratch).map_err(|error| error.within(&job.selection.name))
        };
        let next = AtomicUsize::new(0);
        let work = |connection: &Connection| -> Result<_> {
            let mut done = Vec::new();
            loop {
                let piece = next.fetch_add(1, Ordering::Relaxed);
                let Some(&place) = pieces.get(piece) else { return Ok(done) };
                let stop = |_: &Error| next.store(pieces.len(), Ordering::Relaxed);
                let spooled = copy(connection, place).inspect_err(stop)?;
                done.push((piece, spooled));
            }
        };
        let helpers = cores.min(pieces.len()) - 1;
        let exported = (helpers > 0).then(|| self.leader.value("select pg_export_snapshot()"));
        let exported = literal(&exported.transpose()?.flatten().unwrap_or_default());
        let help = || {
            let adopt = format!("{BEGIN}; set transaction snapshot {exported}; {HELPER}");
            let joined = Connection::open(self.url).and_then(|it| it.run(&adopt).map(|()| it));
            // A role with few connections to spare is read more slowly, by the leader.
            let Ok(connection) = joined else { return Ok(Vec::new()) };
            // The leader also reads again what a helper could not finish, or cannot vouch for.
            match work(&connection) {
                Ok(done) if matches!(find_replaced(&connection, jobs), Ok(None)) => Ok(done),
                Err(error) if error.kind != ErrorKind::Retry => Err(error),
                _ => Ok(Vec::new()),
            }
        };
        let done: Vec<Result<_>> = std::thread::scope(|scope| {
            let helpers = (0..helpers).map(|_| scope.spawn(help)).collect_vec();
            let own = work(self.leader);
            let panicked = |_| Err(Error::bug("an extraction ended without an answer"));
            helpers.into_iter().map(|it| it.join().unwrap_or_else(panicked)).chain([own]).collect()
        });
        let mut done: BTreeMap<_, _> = done.into_iter().flatten_ok().try_collect()?;
        let finish = |(piece, place): (usize, &(usize, usize))| {
            done.remove(&piece).map_or_else(|| copy(self.leader, *place), Ok)
        };
        pieces.iter().enumerate().map(finish).collect()
    }
}

/// Tables are locked before the snapshot is taken, so only views and queries can meet a replaced one.
fn find_replaced(connection: &Connection, jobs: &[Job]) -> Result<Option<Replaced>> {
    match jobs.iter().all(|job| job.selection.relation().is_some_and(Relation::is_table)) {
        true => Ok(None),
        false => rewrites::find(connection),
    }
}
