//! Refuses changes that a foreign key's action would pass on to rows that the run leaves alone.
//!
//! Such actions fire when the statement ends, so each child is judged as it will be by then.

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crate::archive::Op;
use crate::changes::{TableChanges, describe};
use lockstep_sources::postgres::catalog::{Catalog, ForeignKey};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{names, names_of, quoted};

pub fn check(connection: &Connection, catalog: &Catalog, tables: &[TableChanges]) -> Result<()> {
    let edits =
        |oid: u32| tables.iter().find(|it| [oid, catalog.root(oid)].contains(&it.relation.oid));
    for key in &catalog.foreign_keys {
        let (Some(parent), Some(child)) = (edits(key.parent), catalog.relation(key.child)) else {
            continue;
        };
        let referring = names(&key.columns);
        let children = match edits(key.child) {
            None => format!("select {referring} from {}", child.only()),
            Some(own) => format!(
                "select {referring} from {} t where not exists (select from {} s where {})
                 union all select {referring} from {} s",
                child.only(),
                own.images(&Op::BEFORE),
                own.record.same_row("t", "s"),
                own.images(&Op::AFTER),
            ),
        };
        let pairs = key.columns.iter().zip(&key.parent_columns);
        let refers = pairs.map(|(ours, theirs)| {
            let (value, column) = (
                format!("p.{}", quoted(theirs)),
                parent.columns.iter().find(|it| it.name == *theirs),
            );
            format!(
                "c.{} = {}",
                quoted(ours),
                column.map_or(value.clone(), |it| it.collated(&value))
            )
        });
        let refers = refers.format(" and ").to_string();
        for (verb, values) in vacated(key, parent) {
            let search =
                format!("select p.* from ({values}) p join ({children}) c on {refers} limit 1");
            if let Some(row) = connection.rows(&search)?.pop() {
                return Err(Error::input(format!(
                    "table {}: {verb} the row with {} would cascade to table {}, through {}",
                    parent.relation.shown,
                    describe(&key.parent_columns, row),
                    child.shown,
                    key.name,
                ))
                .hint(format!("load {} in the same run, or change its rows first", child.shown)));
            }
        }
    }
    Ok(())
}

/// SELECTs of the referenced values whose going sets off an action.
fn vacated(key: &ForeignKey, parent: &TableChanges) -> Vec<(&'static str, String)> {
    let acts = |action: char, op: Op| !matches!(action, 'a' | 'r') && parent.record.count(op) > 0;
    let columns = names_of("o", &key.parent_columns);
    let mut selects = Vec::new();
    if acts(key.on_delete, Op::Removed) {
        selects.push((
            "deleting",
            format!("select {columns} from {} o", parent.images(&[Op::Removed])),
        ));
    }
    if acts(key.on_update, Op::Old) {
        let differ = parent.differ(&key.parent_columns, "o", "n");
        selects.push((
            "changing",
            format!("select {columns} from {} where {differ}", parent.replacements()),
        ));
    }
    selects
}
