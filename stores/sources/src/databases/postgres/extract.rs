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
use super::decode::WireType;
use super::job::CopyJob;
pub use super::job::{RowSource, Selection};
use super::rewrites::{self, Replaced};
use super::sql::literal;
use crate::databases::extract_writer::{Extracted, as_source};
use crate::source::Source;
use lockstep_storage::{Location, PinnedFile};

const MAX_CONNECTIONS: usize = 8;
/// How often a source is read before a table that keeps being replaced is reported.
const ATTEMPTS: usize = 5;

const BEGIN: &str = "begin isolation level repeatable read read only;
    set local synchronize_seqscans = off; set local idle_in_transaction_session_timeout = 0";
/// A helper may queue behind a session that waits for the leader, which waits for the helper.
const HELPER: &str = "set local lock_timeout = '1s'";

/// A connection inside the transaction whose snapshot every read shares.
pub struct SharedSnapshot<'a> {
    url: &'a ServerUrl,
    leader: &'a Connection,
    /// The tables were locked before the snapshot was taken.
    is_locked: bool,
}

pub struct Extract {
    name: String,
    columns: Vec<(String, WireType)>,
    /// The columns that were cast to text, because their types could not hold some value.
    pub(super) unfit: Vec<String>,
    pub files: Vec<PinnedFile>,
}

impl Extract {
    pub fn schema(&self) -> SchemaRef {
        let fields =
            self.columns.iter().map(|(name, wire)| Field::new(name, wire.data_type(), true));
        Arc::new(Schema::new(fields.collect_vec()))
    }

    /// `untyped` names text columns whose types are to be inferred from their values.
    pub fn into_source(self, untyped: &[String]) -> Result<Source> {
        let is_untyped = |(name, wire): &(String, WireType)| {
            *wire == WireType::Number
                || untyped.contains(name) && matches!(wire, WireType::Text | WireType::Spelled)
        };
        let columns = self.columns.into_iter().filter(is_untyped);
        as_source(&self.name, self.files, columns.map(|(name, _)| name))
    }
}

impl<'a> SharedSnapshot<'a> {
    /// A snapshot does not protect against TRUNCATE, so `tables` are locked before it is taken.
    pub fn begin<'t>(
        url: &'a ServerUrl,
        leader: &'a Connection,
        tables: impl IntoIterator<Item = &'t Relation>,
    ) -> Result<Self> {
        leader.run(BEGIN)?;
        let locked =
            tables.into_iter().filter(|table| table.is_table()).map(Relation::only).join(", ");
        // A role that may read only some of a table's columns may not lock it.
        let is_locked = locked.is_empty()
            || leader.attempt(&format!("lock table {locked} in access share mode"))?.is_ok();
        Ok(Self { url, leader, is_locked })
    }

    /// Extracts views and queries too. If one reads a table that is replaced meanwhile, it starts again.
    pub(super) fn read(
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

    /// Extracts the selections, in their order, and ends the transaction.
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
            CopyJob::plan(self.leader, selection, cores).map_err(|e| e.within(&selection.name))
        };
        let mut jobs: Vec<_> = selections.iter().map(plan).try_collect()?;
        // Planning has locked most tables, so little reading is ever wasted.
        if let Some(replaced) = self.find_replaced(self.leader, &jobs)? {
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
            let mut unfit = BTreeSet::new();
            let extracted = self.copy(&jobs, &pieces, cores, scratch)?;
            if let Some(replaced) = self.find_replaced(self.leader, &jobs)? {
                return Ok(Err(replaced));
            }
            for ((job, _), extracted) in pieces.iter().zip(extracted) {
                match extracted {
                    Extracted::File(file) => files[*job].push(file),
                    Extracted::Unfit(columns) => unfit.extend(columns.iter().map(|c| (*job, *c))),
                }
            }
            for (job, column) in unfit {
                let CopyJob { columns, unfit, .. } = &mut jobs[job];
                columns[column].1 = WireType::Spelled;
                unfit.push(columns[column].0.clone());
                files[job].drain(..).try_for_each(|file: PinnedFile| file.location.remove())?;
            }
        }
        self.leader.run("commit")?;
        let finish = |(job, files): (CopyJob, _)| Extract {
            name: job.selection.name.clone(),
            columns: job.columns,
            unfit: job.unfit,
            files,
        };
        Ok(Ok(jobs.into_iter().zip(files).map(finish).collect()))
    }

    fn copy(
        &self,
        jobs: &[CopyJob],
        pieces: &[(usize, usize)],
        cores: usize,
        scratch: &Location,
    ) -> Result<Vec<Extracted>> {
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
                let extracted = copy(connection, place).inspect_err(stop)?;
                done.push((piece, extracted));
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
            // The leader also reads again what a helper could not finish, or cannot verify.
            match work(&connection) {
                Ok(done) if matches!(self.find_replaced(&connection, jobs), Ok(None)) => Ok(done),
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

    /// Only views, queries and tables that could not be locked can meet a replaced table.
    fn find_replaced(&self, connection: &Connection, jobs: &[CopyJob]) -> Result<Option<Replaced>> {
        let is_table = |job: &CopyJob| job.selection.relation().is_some_and(Relation::is_table);
        match self.is_locked && jobs.iter().all(is_table) {
            true => Ok(None),
            false => rewrites::find(connection),
        }
    }
}
