//! Reads tables as they are, or as an earlier entry left them: the live rows, with each later change
//! set taken back. Nothing here writes to the database.

use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use lockstep_plan::{Error, Result, ServerUrl, same_name};

use crate::archive::{ChangeSet, Op};
use crate::changes::{same_key, select_list};
use crate::ledger;
use crate::record::{BulkRecord, LoadRecord};
use lockstep_sources::databases::no_such_table;
use lockstep_sources::postgres::catalog::{self, Catalog, CatalogColumn, Relation};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{RowSource, Selection, SharedSnapshot};
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_sources::source::{Source, TypedSource};
use lockstep_storage::{Location, TableFile};
use lockstep_warehouse::{Action, DELETED_AT, Entry, Rows, VALID_TO, has, standing_entries};

pub fn read(
    url: &ServerUrl,
    connection: &Connection,
    at: Option<u64>,
    tables: &[String],
    scratch: &Location,
) -> Result<Vec<Rows>> {
    let catalog = Catalog::read(connection)?;
    let known = || catalog.relations.iter().map(|relation| relation.shown.as_str());
    let find = |name: &String| catalog.find(name).ok_or_else(|| no_such_table(url, name, known()));
    let relations: Vec<_> = tables.iter().map(find).try_collect()?;
    let snapshot = SharedSnapshot::begin(url, connection, relations.iter().copied())?;
    let later = at.map(|at| later_records(connection, at)).transpose()?.unwrap_or_default();
    let select = |relation: &&Relation| -> Result<_> {
        let own = later.iter().filter(|record| record.sql() == relation.sql()).collect_vec();
        let rows = match own.is_empty() {
            true => RowSource::whole(relation),
            false => RowSource::Query(rewound(connection, relation, &own)?),
        };
        Ok(Selection { name: relation.shown.clone(), rows })
    };
    let selections: Vec<_> = relations.iter().map(select).try_collect()?;
    extract(snapshot, &selections, scratch)
}

pub fn extract(
    snapshot: SharedSnapshot,
    selections: &[Selection],
    scratch: &Location,
) -> Result<Vec<Rows>> {
    let extracts = snapshot.extract(selections, scratch)?.into_iter();
    Ok(extracts.map(|it| Rows { schema: it.schema(), files: TableFile::whole(it.files) }).collect())
}

pub fn schema(
    url: &ServerUrl,
    connection: &Connection,
    table: &str,
    scratch: &Location,
) -> Result<SchemaRef> {
    let catalog = Catalog::read(connection)?;
    let known = catalog.relations.iter().map(|relation| relation.shown.as_str());
    let relation = catalog.find(table).ok_or_else(|| no_such_table(url, table, known))?;
    let sql = format!("select * from {} where false", relation.only());
    Ok(extract_query(SharedSnapshot::begin(url, connection, [])?, table, sql, scratch)?.schema)
}

fn extract_query(
    snapshot: SharedSnapshot,
    table: &str,
    sql: String,
    scratch: &Location,
) -> Result<Rows> {
    let selections = [Selection { name: table.to_owned(), rows: RowSource::Query(sql) }];
    extract(snapshot, &selections, scratch)?
        .pop()
        .ok_or_else(|| Error::bug("nothing was extracted"))
}

pub fn stored_change_set(
    url: &ServerUrl,
    connection: &Connection,
    entry: &Entry,
    table: &str,
    scratch: &Location,
) -> Result<Option<[Rows; 2]>> {
    let record = entry.load(table).map(|load| load.detail.decode::<Option<LoadRecord>>());
    let Some(record) = record.transpose()?.flatten() else { return Ok(None) };
    // A conversion and the start of history change every row, and no change set says so.
    let starts_history =
        record.valid_from.iter().any(|it| !record.created && record.added_columns.contains(it));
    let sides = if record.copy.is_some() || starts_history {
        let whole = |at| read(url, connection, Some(at), &[table.to_owned()], &scratch.join(at));
        whole(entry.number - 1)?.into_iter().chain(whole(entry.number)?).collect()
    } else if let Some(bulk) = &record.bulk {
        let after = bulk_loaded(url, connection, entry.number, &record, bulk, scratch)?;
        vec![Rows { schema: after.schema.clone(), files: Vec::new() }, after]
    } else if record.changes.is_some() {
        let kept = record.change_set(connection)?;
        let selections = [Op::BEFORE, Op::AFTER].map(|ops| {
            let sql = format!("select * from {} s", record.images(&ops, &kept, &kept.columns));
            Selection { name: table.to_owned(), rows: RowSource::Query(sql) }
        });
        extract(SharedSnapshot::begin(url, connection, [])?, &selections, scratch)?
    } else {
        Vec::new()
    };
    Ok(sides.try_into().ok())
}

/// The rows that the bulk load of the entry `at` inserted.
fn bulk_loaded(
    url: &ServerUrl,
    connection: &Connection,
    at: u64,
    record: &LoadRecord,
    bulk: &BulkRecord,
    scratch: &Location,
) -> Result<Rows> {
    let catalog = Catalog::read(connection)?;
    let relation = record.relation(&catalog)?;
    let snapshot = SharedSnapshot::begin(url, connection, [relation])?;
    let rows = rows_at(connection, relation, at)?;
    bulk.check_untouched(connection, &record.table, &rows)
        .map_err(|error| error.hint("`lockstep query` reads the table as it is"))?;
    extract_query(snapshot, &record.table, format!("select * from {rows}"), scratch)
}

/// The table as the entry `at` left it, in a form that can follow FROM.
pub fn rows_at(connection: &Connection, relation: &Relation, at: u64) -> Result<String> {
    let later = later_records(connection, at)?;
    let own = later.iter().filter(|record| record.sql() == relation.sql()).collect_vec();
    Ok(format!("({}) rewound", rewound(connection, relation, &own)?))
}

/// What entries after `at` did, newest first. A load and its undo cancel out.
fn later_records(connection: &Connection, at: u64) -> Result<Vec<LoadRecord>> {
    let read = |number| if number > at { ledger::read(connection, number) } else { Ok(None) };
    let mut records = Vec::new();
    for entry in standing_entries(ledger::newest(connection)?, read) {
        let entry = entry?;
        let cancels = matches!(entry.action, Action::Undo { entry, .. } if entry > at);
        // An erasure has changed the earlier runs too.
        for load in entry.loads.iter().filter(|_| !cancels && entry.action != Action::Erase) {
            records.push(load.detail.decode()?);
        }
    }
    Ok(records)
}

fn rewound(
    connection: &Connection,
    relation: &Relation,
    records: &[&LoadRecord],
) -> Result<String> {
    // The oldest copy of the whole table spares taking back anything later.
    let copied =
        records.iter().enumerate().rev().find_map(|(at, it)| Some((at, it.copy.as_ref()?)));
    let (live, rows, records) = match copied {
        Some((at, copy)) => {
            (copy.columns(), copy.rows(connection, &relation.shown)?, &records[at + 1..])
        }
        None => (catalog::columns(connection, &relation.sql())?, relation.only(), records),
    };
    let kept: Vec<_> = records.iter().map(|record| record.change_set(connection)).try_collect()?;
    let mut all = live.clone();
    for (record, changes) in records.iter().zip(&kept).filter(|(record, _)| record.backwards) {
        restore_columns(&mut all, record, changes);
    }
    let mut steps = vec![format!("step0 as (select {} from {rows} t)", select_list(&live, &all))];
    let mut shown = all.clone();
    for (at, (record, kept)) in records.iter().zip(&kept).enumerate() {
        // Rows have no `_valid_from` here if an undo has turned history off again.
        let version =
            record.valid_from.iter().filter(|name| all.iter().any(|it| it.name == **name));
        let version =
            version.map(|name| format!(" and coalesce(t.{0} = s.{0}, true)", quoted(name)));
        let keep = if record.created && !record.backwards { "false" } else { "true" };
        steps.push(format!(
            "step{} as (select * from step{at} t where {keep} and not exists (select from {} s where {}{})
                union all select * from {} s)",
            at + 1,
            record.images(&Op::AFTER, kept, &all),
            same_key(&record.key, "t", "s"),
            version.format(""),
            record.images(&Op::BEFORE, kept, &all),
        ));
        if record.backwards {
            restore_columns(&mut shown, record, kept);
        } else if !record.created {
            shown.retain(|column| !record.added_columns.contains(&column.name));
            for column in &mut shown {
                *column = record.narrow(&column.name).unwrap_or_else(|| column.clone());
            }
        }
    }
    let columns = select_list(&all, &shown);
    Ok(format!("with {} select {columns} from step{}", steps.join(", "), records.len()))
}

/// Gives `columns` back what an undo dropped or narrowed, which its change set still has as it was.
fn restore_columns(columns: &mut Vec<CatalogColumn>, undo: &LoadRecord, changes: &ChangeSet) {
    for column in &changes.columns {
        let was_retyped =
            undo.added_columns.contains(&column.name) || undo.narrow(&column.name).is_some();
        match columns.iter_mut().find(|known| known.name == column.name) {
            Some(known) if was_retyped && !known.custom && known.collation.is_none() => {
                *known = column.clone()
            }
            Some(_) => {}
            None => columns.push(column.clone()),
        }
    }
}

/// The snapshots' rows for the keys that `entry` changed, before and after.
pub fn change_set(
    url: &ServerUrl,
    connection: &Connection,
    entry: &Entry,
    table: &str,
    scratch: &Location,
) -> Result<[Source; 2]> {
    let load = entry.loads.iter().find(|load| same_name(&load.table, table));
    let record: Option<LoadRecord> = load.map(|load| load.detail.decode()).transpose()?;
    let layout = entry.table(table).map(|(_, state)| state.layout.clone()).unwrap_or_default();
    let own = layout.own_columns();
    if let Some(record) = &record
        && let Some(bulk) = &record.bulk
    {
        let Rows { schema, files } =
            bulk_loaded(url, connection, entry.number, record, bulk, scratch)?;
        let supplied = schema.fields().iter().filter(|field| !has(&own, field.name()));
        let schema = Schema::new(supplied.cloned().collect_vec());
        let side = |files| {
            TypedSource::parquet(table, files, &schema).map(|it| it.into_source(usize::MAX))
        };
        return Ok([side(Vec::new())?, side(files)?]);
    }
    let Some(record) = record.filter(|record| record.changes.is_some()) else {
        return Ok([Source::empty(table), Source::empty(table)]);
    };
    let kept = record.change_set(connection)?;
    let mut written = kept.columns.clone();
    written.retain(|column| record.written.contains(&column.name));
    let (filled, supplied): (Vec<_>, Vec<_>) = written.iter().partition(|it| has(&own, &it.name));
    let ends = filled
        .iter()
        .filter(|it| [VALID_TO, DELETED_AT].iter().any(|end| same_name(end, &it.name)));
    let current =
        ends.map(|it| format!("{} is null", quoted(&it.name))).chain(["true".into()]).join(" and ");
    let supplied = names(supplied.iter().map(|column| &column.name));
    let selections = [Op::BEFORE, Op::AFTER].map(|ops| {
        let sql = format!(
            "select {supplied} from {} s where {current}",
            record.images(&ops, &kept, &written)
        );
        Selection { name: table.to_owned(), rows: RowSource::Query(sql) }
    });
    let mut extracts =
        SharedSnapshot::begin(url, connection, [])?.extract(&selections, scratch)?.into_iter();
    let mut next =
        || extracts.next().map_or_else(|| Ok(Source::empty(table)), |it| it.into_source(&[]));
    Ok([next()?, next()?])
}
