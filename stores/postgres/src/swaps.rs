//! Lets rows trade unique values, which PostgreSQL checks row by row.
//!
//! A value that is about to change is first parked at NULL or at a value that nothing uses. Where
//! that cannot be done, the rows are deleted and inserted again, but only if every reference to
//! them is NO ACTION, which alone puts up with it.

use itertools::Itertools;
use lockstep_plan::Result;

use crate::archive::Op;
use crate::changes::TableChanges;
use lockstep_sources::postgres::catalog::{Catalog, CatalogColumn, Unique};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{names_of, quoted};

pub const WAY_OUT: &str =
    "correct the export; if its rows only trade values, make the constraint DEFERRABLE";

/// Parks values, and gives the tables whose rows are to be reinserted. `None` if nothing helps.
pub fn make_way(
    connection: &Connection,
    catalog: &Catalog,
    tables: &[TableChanges],
) -> Result<Option<Vec<u32>>> {
    let (mut reinserted, mut helped) = (Vec::new(), false);
    for table in tables {
        let oid = table.relation.oid;
        let mut contested = Vec::new();
        for unique in catalog.all_uniques(oid).unique_by(|it| (&it.involved, it.deferrable)) {
            let moving = format!(
                "{} where {}",
                table.replacements(),
                table.differ(&unique.involved, "o", "n")
            );
            if !unique.deferrable && table.first_key(connection, "o", &moving)?.is_some() {
                contested.push(parking(catalog, table, unique, &moving));
            }
        }
        if contested.is_empty() {
            continue;
        }
        let statements = contested.into_iter().collect::<Option<Vec<_>>>().map(|all| all.join(";"));
        let parked = statements.map(|sql| connection.attempt(&sql)).transpose()?;
        let mut inbound = catalog.foreign_keys.iter().filter(|key| catalog.root(key.parent) == oid);
        if parked.is_some_and(|outcome| outcome.is_ok()) {
            helped = true;
        } else if inbound.all(|key| key.on_delete == 'a') {
            reinserted.push(oid);
        }
    }
    Ok((helped || !reinserted.is_empty()).then_some(reinserted))
}

/// An UPDATE that takes the `moving` rows out of each other's way.
fn parking(
    catalog: &Catalog,
    table: &TableChanges,
    unique: &Unique,
    moving: &str,
) -> Option<String> {
    let (record, oid) = (table.record, table.relation.oid);
    let keys = || catalog.foreign_keys.iter();
    let is_referred_to =
        |name| keys().any(|it| catalog.root(it.parent) == oid && it.parent_columns.contains(name));
    let refers = |name| keys().any(|it| catalog.root(it.child) == oid && it.columns.contains(name));
    let free = table.columns.iter().filter(|it| {
        let identifies = table.is_key(&it.name) || record.valid_from.as_ref() == Some(&it.name);
        let is_set = record.written.contains(&it.name) && !it.generated && !it.always_identity;
        unique.involved.contains(&it.name) && is_set && !identifies && !is_referred_to(&it.name)
    });
    let (column, value) = free.sorted_by_key(|column| column.not_null).find_map(|column| {
        let value = match column.not_null {
            false => "null".to_owned(),
            true if refers(&column.name) => return None,
            true => unused(table, column)?,
        };
        Some((quoted(&column.name), value))
    })?;
    let identity = record.key.iter().map(|(name, _)| name).chain(&record.valid_from);
    Some(format!(
        "update {} t set {column} = {value}
         from (select {}, row_number() over () as _lockstep_number from {moving}) s where {}",
        table.relation.only(),
        names_of("o", identity),
        record.same_row("t", "s"),
    ))
}

/// A value for each `s._lockstep_number` that no row has or is about to have.
fn unused(table: &TableChanges, column: &CatalogColumn) -> Option<String> {
    let greatest = format!(
        "(select max({0}) from (select {0} from {1} union all select {0} from {2} s) every)",
        quoted(&column.name),
        table.relation.only(),
        table.images(&Op::AFTER),
    );
    Some(match column.base.as_str() {
        _ if column.is_exact_number() => format!("{greatest} + s._lockstep_number"),
        "date" => format!("{greatest} + s._lockstep_number::integer"),
        "timestamp with time zone" | "timestamp without time zone" => {
            format!("{greatest} + s._lockstep_number * interval '1 second'")
        }
        "text" | "character varying" | "bpchar" | "citext" => {
            "chr(1) || to_hex(s._lockstep_number)".into()
        }
        "uuid" => "gen_random_uuid()".into(),
        _ => return None,
    })
}
