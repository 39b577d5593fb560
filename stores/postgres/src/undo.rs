//! Takes a load back, by applying its change sets backwards in one transaction.
//!
//! A table that Lockstep made also gets back its columns, types and keys, as far as they can be
//! restored without losing a value or breaking a view. One that the load created stays, empty.

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crate::archive::Op;
use crate::changes::TableChanges;
use crate::conversion::checksum;
use crate::record::{LoadRecord, TableCopy};
use crate::retype::converted;
use crate::{apply, keys, ledger, replication};
use crate::{archive, bulk};
use lockstep_sources::postgres::catalog::{self, Catalog};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::quoted;
use lockstep_warehouse::{Encoded, Entry};

pub fn undo(connection: &Connection, undone: &Entry, mut entry: Entry) -> Result<()> {
    let backwards = |record| LoadRecord { backwards: true, ..record };
    let mut records: Vec<_> =
        undone.loads.iter().map(|it| it.detail.decode().map(backwards)).try_collect()?;
    ledger::begin(connection, entry.number)?;
    let catalog = Catalog::read(connection)?;
    let mut written = Vec::new();
    for (place, record) in records.iter_mut().enumerate() {
        let Some(bulk) = record.bulk.clone() else { continue };
        let rows = record.relation(&catalog)?.only();
        ledger::lock(connection, [rows.clone()].into_iter())?;
        bulk.check_untouched(connection, &record.table, &rows).map_err(|error| {
            error.hint("put the rows back as the run left them, or load the right snapshot instead")
        })?;
        bulk::write_change_set(connection, record, ledger::changes_table(entry.number, place))?;
        written.extend(record.changes.clone());
    }
    let tables = TableChanges::of(connection, &catalog, &records)?;
    ledger::lock(connection, tables.iter().map(|table| table.relation.only()))?;
    tables.iter().try_for_each(|table| check_untouched(connection, table))?;
    let mut copies = Vec::new();
    for (place, record) in records.iter().enumerate() {
        let name = ledger::copy_table(&ledger::changes_table(entry.number, place));
        let copy =
            record.copy.as_ref().map(|copy| copy_unless_touched(connection, record, copy, name));
        copies.push(copy.transpose()?);
    }

    let added = records.iter().flat_map(|record| {
        record.added_keys.iter().filter(|key| !record.created || key.parent.is_some())
    });
    let made = keys::existing(connection)?.into_iter().map(|key| key.table).collect_vec();
    keys::drop(connection, added)?;
    let own = records.iter().map(LoadRecord::sql).filter(|table| made.contains(table));
    replication::identify_rows(connection, own, || {
        apply::apply(connection, &catalog, &records)?;
        let reshaped = || records.iter().filter(|record| !record.created);
        reshaped().try_for_each(|record| restore_columns(connection, record))?;
        for (record, copy) in records.iter().filter_map(|it| Some((it, it.copy.as_ref()?))) {
            copy.restore(connection, &record.sql(), &record.table)?;
        }
        keys::create(connection, reshaped().flat_map(|record| &record.dropped_keys))
    })?;

    written.iter().try_for_each(|name| archive::add(connection, entry.time, name))?;
    for ((load, record), copy) in entry.loads.iter_mut().zip(&mut records).zip(copies) {
        record.copy = copy;
        load.detail = Encoded::new(record)?;
    }
    ledger::commit(connection, &entry)
}

/// Putting back a table from before its conversion would lose any change made since.
fn copy_unless_touched(
    connection: &Connection,
    record: &LoadRecord,
    before: &TableCopy,
    name: String,
) -> Result<TableCopy> {
    let table = record.sql();
    ledger::lock(connection, [format!("only {table}")].into_iter())?;
    if checksum(connection, &table)? != before.checksum_after {
        return Err(Error::input(format!(
            "table {}: something else has changed its rows since that run converted its columns",
            record.table
        ))
        .hint(
            "put the rows back as the run left them, or declare the earlier types and load again",
        ));
    }
    TableCopy::make(connection, &table, name)
}

/// Refuses unless the rows are as the load left them.
fn check_untouched(connection: &Connection, table: &TableChanges) -> Result<()> {
    let (record, live) = (table.record, table.relation.only());
    let checked = record.written.iter().filter(|name| table.is_compared(name)).cloned();
    let (same, differ) =
        (record.same_row("t", "s"), table.differ(&checked.collect_vec(), "t", "s"));
    let altered = format!(
        "{} s left join {live} t on {same} where t.ctid is null or {differ}",
        table.images(&Op::BEFORE)
    );
    let returned = format!("{} s join {live} t on {same}", table.images(&[Op::Added]));
    for rows in [altered, returned] {
        if let Some(key) = table.first_key(connection, "s", &rows)? {
            return Err(Error::input(format!(
                "table {}: something else has changed the row with {key} since that run",
                table.relation.shown
            ))
            .hint("put the row back as the run left it, or load the right snapshot instead"));
        }
    }
    Ok(())
}

fn restore_columns(connection: &Connection, record: &LoadRecord) -> Result<()> {
    if record.added_columns.is_empty() && record.widened.is_empty() {
        return Ok(());
    }
    let (table, columns) = (record.sql(), catalog::columns(connection, &record.sql())?);
    let none_where = |condition: &str| -> Result<bool> {
        let found =
            connection.attempt(&format!("select from {table} where {condition} limit 1"))?;
        Ok(found.is_ok_and(|rows| rows.is_empty()))
    };
    for column in &columns {
        let name = quoted(&column.name);
        if record.valid_from.as_ref() == Some(&column.name)
            && record.added_columns.contains(&column.name)
        {
            connection.run(&format!("alter table {table} drop {name}"))?;
        } else if record.added_columns.contains(&column.name) {
            if none_where(&format!("{name} is not null"))? {
                let _ = connection.attempt(&format!("alter table {table} drop {name}"))?;
            }
        } else if let Some(narrow) = &record.narrow(&column.name) {
            let narrowed = format!("({})::{}", converted(&name, column, narrow), narrow.limited);
            if none_where(&column.differs(&name, &converted(&narrowed, narrow, column)))? {
                let alter = format!(
                    "alter table {table} alter {name} type {} using {narrowed}",
                    narrow.limited
                );
                let _ = connection.attempt(&alter)?;
            }
        }
    }
    Ok(())
}
