//! Erases rows from tables, and from their change sets and copies, in one transaction.
//!
//! The server cannot hash a key as the ledger does. So the columns of each test are read as text,
//! and the rows are then deleted by the values that matched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use itertools::{Itertools, izip};
use lockstep_plan::{Error, Result};
use lockstep_sources::postgres::catalog::{self, Catalog, CatalogColumn, Relation};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{RowSource, Selection, SharedSnapshot};
use lockstep_sources::postgres::sql::{literal, names, names_of, quoted};
use lockstep_storage::Location;
use lockstep_warehouse::{Entry, Eraser, KeyKind, RowFilter, Rows, edit_entry};
use serde_json::{Value, json};

use crate::archive::{self, ChangeSet, Op};
use crate::record::{BulkRecord, LoadRecord};
use crate::{PostgresWarehouse, keys, ledger, past, replication};

const ROWS_PER_FETCH: usize = 20_000;
const ENTRIES_PER_FETCH: u64 = 50;

impl Eraser for PostgresWarehouse {
    fn key_kinds(&self, table: &str) -> Result<Vec<(String, KeyKind)>> {
        let connection = self.connect()?;
        let catalog = Catalog::read(&connection)?;
        let columns = catalog.find(table).map(|it| catalog::columns(&connection, &it.sql()));
        let kind = |column: CatalogColumn| match column.base.rsplit('.').next() {
            Some("numeric") => Some((column.name, KeyKind::Number)),
            Some("uuid" | "citext" | "bpchar") => Some((column.name, KeyKind::Folded)),
            _ => column.collation.map(|_| (column.name, KeyKind::Folded)),
        };
        Ok(columns.transpose()?.into_iter().flatten().filter_map(kind).collect())
    }

    fn retained_rows(&self, _: &Entry, table: &str, scratch: &Location) -> Result<Vec<Rows>> {
        let connection = self.connect()?;
        let select = |it: Kept| {
            let (values, rows) = (
                it.changes.columns.iter().map(|it| &it.name),
                it.changes.clauses(Op::ALL.into_iter()),
            );
            let sql = match it.is_change_set {
                true => format!("select {} {rows}", names(values)),
                false => format!("select * from {}", it.name),
            };
            Selection { name: table.to_owned(), rows: RowSource::Query(sql) }
        };
        let selections = kept(&connection, &[table])?.into_iter().map(select).collect_vec();
        past::extract(SharedSnapshot::begin(&self.url, &connection, [])?, &selections, scratch)
    }

    fn erase(&self, entry: Entry, filters: &[RowFilter], dry_run: bool) -> Result<()> {
        let connection = &self.connect()?;
        if dry_run {
            connection.run("begin read only")
        } else {
            ledger::begin(connection, entry.number)
        }?;
        let catalog = Catalog::read(connection)?;
        let filters: BTreeMap<_, _> = entry.loads.iter().map(|it| &it.table).zip(filters).collect();
        let tables =
            filters.iter().filter_map(|(name, filter)| Some((catalog.find(name)?, *filter)));
        ledger::lock(connection, tables.clone().filter(|_| !dry_run).map(|(it, _)| it.only()))?;
        let is_parent = |(it, _): (&Relation, _)| {
            catalog.foreign_keys.iter().any(|key| catalog.root(key.parent) == it.oid)
        };
        if dry_run && !tables.clone().any(is_parent) {
            return Ok(());
        }
        let mut erased = Vec::new();
        for (relation, filter) in tables {
            let condition = table_condition(connection, &relation.sql(), &relation.only(), filter)?;
            erased.extend(condition.map(|condition| (relation, condition)));
        }
        check_other_children(connection, &catalog, &erased)?;
        if dry_run {
            return Ok(());
        }
        let bulk_loads = bulk_loads(connection, &catalog, &filters)?;
        let digests = || bulk_loads.iter().map(|it| it.digest(connection)).try_collect();
        let before: Vec<_> = digests()?;
        delete(connection, &erased)?;
        erase_kept(connection, &filters, entry.number)?;
        let after: Vec<_> = digests()?;
        for (load, before, after) in izip!(&bulk_loads, before, after) {
            if let Some((before, after)) = before.zip(after) {
                load.subtract(connection, before.wrapping_sub(after))?;
            }
        }
        ledger::commit(connection, &entry)
    }

    /// A vacuum frees the space of the deleted rows, and replaces the statistics that quote them.
    fn purge(&self, entry: &Entry) -> Result<()> {
        let connection = self.connect()?;
        let catalog = Catalog::read(&connection)?;
        let erased = entry.loads.iter().filter_map(|load| catalog.find(&load.table));
        let own = connection.rows(
            "select oid::regclass from pg_class
             where relnamespace = to_regnamespace('_lockstep') and relkind = 'r' and relpersistence = 'p'",
        )?;
        for table in erased.map(Relation::sql).chain(own.into_iter().flatten().flatten()) {
            // A clean-up may have dropped a change set meanwhile.
            if let Err(error) = connection.run(&format!("vacuum (analyze) {table}")) {
                tracing::warn!(table, %error, "the rows are erased, but the table was not vacuumed");
            }
        }
        Ok(())
    }

    fn edit_entries(&self, numbers: Range<u64>, edit: &dyn Fn(&mut Value)) -> Result<()> {
        edit_entries(&self.connect()?, numbers, edit)
    }
}

fn edit_entries(
    connection: &Connection,
    numbers: Range<u64>,
    edit: &dyn Fn(&mut Value),
) -> Result<()> {
    for first in numbers.clone().step_by(ENTRIES_PER_FETCH as usize) {
        let end = numbers.end.min(first + ENTRIES_PER_FETCH);
        let found = connection.rows(&format!(
            "select number, entry from _lockstep.ledger where number >= {first} and number < {end}"
        ))?;
        for (number, json) in found.into_iter().flatten().flatten().tuples() {
            let place = format!("row {number} of _lockstep.ledger");
            if let Some(edited) = edit_entry(&place, json.as_bytes(), edit)? {
                // Whoever has edited the entry meanwhile has made this edit too.
                connection.run(&format!(
                    "update _lockstep.ledger set entry = {} where number = {number} and entry::text = {}",
                    literal(&edited),
                    literal(&json),
                ))?;
            }
        }
    }
    Ok(())
}

/// A condition on `t` that holds for the `rows` that `filter` matches; `None` if it matches none.
/// `value` gives the text of one of the `columns`.
fn condition(
    connection: &Connection,
    rows: &str,
    columns: &[CatalogColumn],
    value: impl Fn(usize) -> String,
    filter: &RowFilter,
) -> Result<Option<String>> {
    let mut conditions = Vec::new();
    for (test, places) in filter.tests_for(&columns.iter().map(|it| it.name.clone()).collect_vec())
    {
        let values = places.iter().map(|&at| format!(r#"{} collate "C""#, value(at))).join(", ");
        let (whole, mut matched) = (format!("array[{values}]::text"), BTreeSet::new());
        connection
            .run(&format!("declare candidates cursor for select {values}, {whole} from {rows}"))?;
        loop {
            let mut found = connection.rows(&format!("fetch {ROWS_PER_FETCH} from candidates"))?;
            let column =
                |at: usize| found.iter().map(|row| row[at].as_deref()).collect::<StringArray>();
            let arrays = (0..places.len()).map(|at| Arc::new(column(at)) as ArrayRef).collect_vec();
            matched
                .extend(test.matches(&arrays)?.set_indices().filter_map(|row| found[row].pop()?));
            if found.len() < ROWS_PER_FETCH {
                break;
            }
        }
        connection.run("close candidates")?;
        if !matched.is_empty() {
            conditions.push(format!(
                "{whole} in ({})",
                matched.iter().map(|it| literal(it)).format(", ")
            ));
        }
    }
    Ok((!conditions.is_empty()).then(|| format!("({})", conditions.join(" or "))))
}

fn table_condition(
    connection: &Connection,
    table: &str,
    own_rows: &str,
    filter: &RowFilter,
) -> Result<Option<String>> {
    let columns = catalog::columns(connection, table)?;
    let value = |at: usize| format!("t.{}::text", quoted(&columns[at].name));
    condition(connection, &format!("{own_rows} t"), &columns, value, filter)
}

/// Refuses if a row that stays refers to an erased one, by a foreign key that the ledger lacks.
fn check_other_children(
    connection: &Connection,
    catalog: &Catalog,
    erased: &[(&Relation, String)],
) -> Result<()> {
    let find = |oid: u32| erased.iter().find(|(it, _)| [oid, catalog.root(oid)].contains(&it.oid));
    for key in &catalog.foreign_keys {
        let Some(((parent, goes), child)) = find(key.parent).zip(catalog.relation(key.child))
        else {
            continue;
        };
        let search = format!(
            "select 1 from {} t where not {} and ({}) in (select {} from {} t where {goes}) limit 1",
            child.only(),
            find(key.child).map_or("false", |(_, condition)| condition),
            names_of("t", &key.columns),
            names_of("t", &key.parent_columns),
            parent.only(),
        );
        if connection.value(&search)?.is_some() {
            return Err(Error::input(format!(
                "table {}: rows refer to what would be erased from {}, through {}",
                child.shown, parent.shown, key.name
            ))
            .hint(
                "no plan loads these two tables together, so delete or change those rows first",
            ));
        }
    }
    Ok(())
}

/// All tables change in one statement, so foreign keys are checked when every row has gone.
fn delete(connection: &Connection, erased: &[(&Relation, String)]) -> Result<()> {
    let made = keys::existing(connection)?.into_iter().map(|key| key.table).collect_vec();
    let own = erased.iter().map(|(table, _)| table.sql()).filter(|table| made.contains(table));
    let rows = |(table, condition): &(&Relation, String)| {
        format!("from {} t where {condition}", table.only())
    };
    let steps =
        erased.iter().enumerate().map(|(at, it)| format!("step{at} as (delete {})", rows(it)));
    let statement = format!("with {} select; set constraints all immediate", steps.format(", "));
    if !erased.is_empty() {
        replication::identify_rows(connection, own, || connection.run(&statement))?;
    }
    for table in erased {
        if connection.value(&format!("select 1 {} limit 1", rows(table)))?.is_some() {
            return Err(Error::input(format!(
                "table {}: erased rows are still there",
                table.0.shown
            ))
            .hint("look for a trigger that skips deletes, or adds the rows again"));
        }
    }
    Ok(())
}

/// A load that has a digest of its rows in place of a change set.
struct BulkLoad<'a> {
    entry: u64,
    /// Its place among the entry's loads.
    place: usize,
    relation: &'a Relation,
    record: BulkRecord,
}

fn bulk_loads<'a>(
    connection: &Connection,
    catalog: &'a Catalog,
    filters: &BTreeMap<&String, &RowFilter>,
) -> Result<Vec<BulkLoad<'a>>> {
    let numbers = r#"select number from _lockstep.ledger where entry::text like '%"bulk"%'"#;
    let mut all = Vec::new();
    for entry in connection.rows(numbers)?.into_iter().flatten().flatten().flat_map(|it| it.parse())
    {
        let loads = ledger::read(connection, entry)?.map(|it| it.loads).unwrap_or_default();
        for (place, load) in
            loads.iter().enumerate().filter(|(_, it)| filters.contains_key(&it.table))
        {
            let record = load.detail.decode::<Option<LoadRecord>>()?.and_then(|it| it.bulk);
            let found = record.zip(catalog.find(&load.table));
            all.extend(found.map(|(record, relation)| BulkLoad { entry, place, relation, record }));
        }
    }
    Ok(all)
}

impl BulkLoad<'_> {
    /// Gives `None` if the load's rows can no longer be found, which must not stop an erasure.
    fn digest(&self, connection: &Connection) -> Result<Option<u64>> {
        connection.run("savepoint digest")?;
        let rows = past::rows_at(connection, self.relation, self.entry);
        let digest = rows.and_then(|rows| self.record.digest_of(connection, &rows));
        connection.run("rollback to digest; release digest")?;
        Ok(digest.ok())
    }

    /// Takes erased rows out of the stored digest, so that the load can still be undone.
    fn subtract(&self, connection: &Connection, erased: u64) -> Result<()> {
        let pointer = format!("/loads/{}/detail/bulk/digest", self.place);
        edit_entries(connection, self.entry..self.entry + 1, &|entry| {
            if let Some((stored, rest)) =
                entry.pointer_mut(&pointer).zip(self.record.digest_without(erased))
            {
                *stored = rest.into();
            }
        })
    }
}

/// A change set, or a copy of a whole table.
struct Kept {
    entry: u64,
    table: String,
    name: String,
    is_change_set: bool,
    changes: ChangeSet,
}

/// All that is kept of the earlier runs of `tables`.
fn kept(connection: &Connection, tables: &[&str]) -> Result<Vec<Kept>> {
    let mut all = Vec::new();
    for (entry, names) in archive::kept(connection)? {
        let loads = ledger::read(connection, entry)?.map(|it| it.loads).unwrap_or_default();
        for (place, name) in names {
            let Some(load) = loads.get(place).filter(|it| tables.contains(&&*it.table)) else {
                continue;
            };
            let (table, is_change_set) =
                (load.table.clone(), name == ledger::changes_table(entry, place));
            let found = ChangeSet::find(connection, &name)?;
            all.extend(found.map(|changes| Kept { entry, table, name, is_change_set, changes }));
        }
    }
    Ok(all)
}

/// Erases the rows from the change sets and copies of the tables that have `filters`.
fn erase_kept(
    connection: &Connection,
    filters: &BTreeMap<&String, &RowFilter>,
    next: u64,
) -> Result<()> {
    let (mut images, mut first) = (BTreeMap::new(), next);
    let tables = filters.keys().map(|it| it.as_str()).collect_vec();
    for Kept { entry, table, name, is_change_set, changes } in kept(connection, &tables)? {
        let has_changed = match changes.is_archived {
            true => erase_archived(connection, &name, &changes, filters[&table])?,
            false => erase_table(connection, &name, filters[&table])?,
        };
        if has_changed && is_change_set {
            let count = |op: &Op| {
                connection
                    .number(&format!("select count(*) {}", changes.clauses([*op].into_iter())))
            };
            images.insert(name, Op::ALL.iter().map(count).collect::<Result<Vec<_>>>()?);
            first = first.min(entry);
        }
    }
    // An undo checks that it changes as many rows as its load has images.
    edit_entries(connection, first..next, &|entry| {
        let loads = entry.get_mut("loads").and_then(Value::as_array_mut).into_iter().flatten();
        for record in loads.filter_map(|load| load.get_mut("detail")) {
            if let Some(counts) = record["changes"].as_str().and_then(|name| images.get(name)) {
                record["images"] = json!(counts);
            }
        }
    })
}

fn erase_table(connection: &Connection, name: &str, filter: &RowFilter) -> Result<bool> {
    let Some(condition) = table_condition(connection, name, name, filter)? else {
        return Ok(false);
    };
    let delete = || connection.run(&format!("delete from {name} t where {condition}"));
    replication::identify_rows(connection, [name.to_owned()].into_iter(), delete).map(|()| true)
}

fn erase_archived(
    connection: &Connection,
    name: &str,
    changes: &ChangeSet,
    filter: &RowFilter,
) -> Result<bool> {
    let (table, name, ops) = (archive::TABLE, literal(name), Op::ALL.map(|op| quoted(op.word())));
    let images =
        ops.iter().map(|op| format!("select json_array_elements(a.{op})")).join(" union all ");
    let rows = format!("{table} a, lateral ({images}) t(image) where a.name = {name}");
    let value = |at| format!("(t.image ->> {at})");
    let Some(condition) = condition(connection, &rows, &changes.columns, value, filter)? else {
        return Ok(false);
    };
    let rest = ops.iter().map(|op| {
        format!("{op} = (select json_agg(image) from json_array_elements(a.{op}) t(image) where not {condition})")
    });
    connection
        .run(&format!("update {table} a set {} where a.name = {name}", rest.format(", ")))
        .map(|()| true)
}
