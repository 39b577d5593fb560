//! Copies tables and queries to scratch, in parallel, all under one snapshot.
//!
//! The leading connection exports its snapshot and the others adopt it. A large table is cut into
//! ranges of pages, so each file keeps the table's physical order.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::catalog::Relation;
use super::connection::Connection;
use super::decode::{Wire, push_row};
use super::sql::{literal, quoted};
use crate::databases::spool::{self, Spool, Spooled};
use crate::source::{Source, Untyped};
use crate::storage::{Location, PinnedFile};

const MAX_CONNECTIONS: usize = 8;
/// A range of fewer pages is not worth a connection.
const MIN_RANGE_PAGES: u64 = 1024;
/// Older servers read the whole table for each range.
const FIRST_VERSION_WITH_RANGE_SCANS: u32 = 140_000;

const BEGIN: &str = "begin isolation level repeatable read read only;
    set local synchronize_seqscans = off; set local idle_in_transaction_session_timeout = 0";

/// Rows to extract.
pub(super) struct Selection {
    /// What errors call it.
    pub name: String,
    pub rows: Rows,
}

pub(super) enum Rows {
    Table { relation: Relation, columns: String, condition: String },
    Query(String),
}

impl Rows {
    pub fn whole(relation: &Relation) -> Self {
        Self::Table { relation: relation.clone(), columns: "*".into(), condition: "true".into() }
    }
}

/// A connection inside the transaction whose snapshot every read shares.
pub(super) struct Snapshot<'a> {
    url: &'a str,
    leader: &'a Connection,
}

pub(super) struct Extract {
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

struct Job<'a> {
    selection: &'a Selection,
    columns: Vec<(String, Wire)>,
    /// One SELECT for each range.
    ranges: Vec<String>,
}

impl<'a> Snapshot<'a> {
    /// A snapshot does not protect against TRUNCATE, so `tables` are locked before it is taken.
    pub fn begin<'t>(
        url: &'a str,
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

    /// Answers in the order asked. This ends the transaction.
    pub fn extract(self, selections: &[Selection], scratch: &Location) -> Result<Vec<Extract>> {
        let cores =
            std::thread::available_parallelism().map_or(1, usize::from).min(MAX_CONNECTIONS);
        let plan = |selection| self.plan(selection, cores).map_err(|e| e.within(&selection.name));
        let mut jobs: Vec<_> = selections.iter().map(plan).try_collect()?;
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
            for ((job, _), spooled) in pieces.iter().zip(self.copy(&jobs, &pieces, cores, scratch)?)
            {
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
        Ok(jobs.iter().zip(files).map(|(job, files)| job.finish(files)).collect())
    }

    fn plan<'s>(&self, selection: &'s Selection, cores: usize) -> Result<Job<'s>> {
        let (whole, pages) = match &selection.rows {
            Rows::Query(sql) => (sql.clone(), 0),
            Rows::Table { relation, columns, condition } => {
                let whole =
                    format!("select {columns} from {} where ({condition}\n)", relation.only());
                (whole, self.pages(relation)?)
            }
        };
        let columns = (self.leader.describe(&whole)?.columns().iter())
            .map(|c| (c.name().to_owned(), Wire::of(c.type_(), c.type_modifier())))
            .collect();
        let count = (pages / MIN_RANGE_PAGES).clamp(1, cores as u64);
        let bound = |sign: &str, range: u64| match range % count {
            0 => String::new(),
            _ => format!(" and ctid {sign} '({},0)'", pages * range / count),
        };
        let ranges =
            (0..count).map(|at| format!("{whole}{}{}", bound(">=", at), bound("<", at + 1)));
        Ok(Job { selection, columns, ranges: ranges.collect() })
    }

    /// The pages of the table or of its largest partition; zero if it cannot be read in ranges.
    fn pages(&self, relation: &Relation) -> Result<u64> {
        let oid = relation.oid;
        self.leader.number(&format!(
            "select max(pg_relation_size(oid)) / current_setting('block_size')::int from pg_class
             where oid = any(array(select relid::oid from pg_partition_tree({oid})) || {oid}::oid)
             having bool_and(relkind in ('r', 'p', 'm'))
                and current_setting('server_version_num')::int >= {FIRST_VERSION_WITH_RANGE_SCANS}"
        ))
    }

    fn copy(
        &self,
        jobs: &[Job],
        pieces: &[(usize, usize)],
        cores: usize,
        scratch: &Location,
    ) -> Result<Vec<Spooled>> {
        let next = AtomicUsize::new(0);
        let work = |connection: &Connection| {
            let mut done = Vec::new();
            loop {
                let piece = next.fetch_add(1, Ordering::Relaxed);
                let Some(&(job, range)) = pieces.get(piece) else { return Ok(done) };
                let spooled = jobs[job].copy(connection, range, scratch).map_err(|error| {
                    next.store(pieces.len(), Ordering::Relaxed);
                    error.within(&jobs[job].selection.name)
                })?;
                done.push((piece, spooled));
            }
        };
        let helpers = cores.min(pieces.len()) - 1;
        let exported = (helpers > 0).then(|| self.leader.value("select pg_export_snapshot()"));
        let exported = literal(&exported.transpose()?.flatten().unwrap_or_default());
        let help = || {
            let adopt = format!("{BEGIN}; set transaction snapshot {exported}");
            let joined = Connection::open(self.url).and_then(|it| it.run(&adopt).map(|()| it));
            // A role with few connections to spare is read more slowly, by the leader.
            joined.map_or(Ok(Vec::new()), |connection| work(&connection))
        };
        let done: Vec<Result<_>> = std::thread::scope(|scope| {
            let helpers = (0..helpers).map(|_| scope.spawn(help)).collect_vec();
            let own = work(self.leader);
            let panicked = |_| Err(Error::bug("an extraction ended without an answer"));
            helpers.into_iter().map(|it| it.join().unwrap_or_else(panicked)).chain([own]).collect()
        });
        let done: Vec<_> = done.into_iter().flatten_ok().try_collect()?;
        Ok(done.into_iter().sorted_by_key(|(piece, _)| *piece).map(|(_, it)| it).collect())
    }
}

impl Job<'_> {
    fn copy(&self, connection: &Connection, range: usize, scratch: &Location) -> Result<Spooled> {
        let fields = self.columns.iter().map(|(name, wire)| (name.clone(), wire.data_type()));
        let mut spool = Spool::new(scratch, fields)?;
        let wires = self.columns.iter().map(|(_, wire)| *wire).collect_vec();
        let list = self.columns.iter().map(|(name, wire)| quoted(name) + wire.cast()).join(", ");
        // The server's own parallel scans would shuffle a table's rows.
        connection.run(match self.selection.rows {
            Rows::Table { .. } => "set local max_parallel_workers_per_gather = 0",
            Rows::Query(_) => "set local max_parallel_workers_per_gather to default",
        })?;
        let select = format!("select {list} from ({}\n) selected", self.ranges[range]);
        let copy = format!("copy ({select}) to stdout (format binary)");
        connection.copy_out(&copy, |message| push_row(message, &wires, &mut spool))?;
        spool.finish()
    }

    fn finish(&self, files: Vec<PinnedFile>) -> Extract {
        Extract { name: self.selection.name.clone(), columns: self.columns.clone(), files }
    }
}
