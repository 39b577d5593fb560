//! Checks references, between tables as all of them will be after the run.

use std::slice;

use lockstep_plan::{Error, Loaded, Output, Result};
use lockstep_sources::source::TypedSource;
use lockstep_warehouse::{ReferenceRows, ReferenceSide, check_reference};

use super::Attempt;
use super::handoff::{OutsideReference, StagedTable};

/// Checks one table's references to the tables of its own plan.
pub fn run(attempt: &Attempt, table: &str, loads: &[Loaded], memory: u64) -> Result<Output> {
    let staged = |name: &str| match loads.iter().find(|load| load.table == name) {
        Some(load) => attempt.scratch.get::<StagedTable>(&load.staged),
        None => Err(Error::input(format!("table {table} refers to {name}, which the plan lacks"))
            .hint("add that table to the plan, or remove the reference")),
    };
    let table = staged(table)?;
    for reference in table.target.apply.references.iter().filter(|it| !it.unchecked) {
        check_reference(&linked(&table), reference, &linked(&staged(&reference.parent)?), memory)?;
    }
    Ok(Output::Done)
}

/// Checks the references between a table and those that the run leaves as they are.
pub fn outside(
    attempt: &Attempt,
    table: &StagedTable,
    links: &[OutsideReference],
    memory: u64,
) -> Result<()> {
    let (counts, warehouse) = (table.run.counts, &attempt.warehouse);
    for OutsideReference { table: name, layout, reference, is_parent } in links {
        let at_risk = counts.updated + if *is_parent { counts.inserted } else { counts.deleted };
        let names = slice::from_ref(name);
        // The other table may have been dropped since.
        if at_risk == 0
            || warehouse
                .describe_tables(warehouse.head()?.as_ref(), names)?
                .iter()
                .all(Option::is_none)
        {
            continue;
        }
        let folder = table.target.scratch.join(format_args!("linked-{}", attempt.name));
        for rows in warehouse.read(None, names, &folder)? {
            let rows = TypedSource::parquet(&format!("table {name}"), rows.files, &rows.schema)?;
            let other = ReferenceSide {
                table: name,
                layout,
                count: rows.rows,
                rows: ReferenceRows::Stored(&rows),
            };
            match is_parent {
                true => check_reference(&linked(table), reference, &other, memory)?,
                false => check_reference(&other, reference, &linked(table), memory)?,
            }
        }
    }
    Ok(())
}

fn linked(table: &StagedTable) -> ReferenceSide<'_> {
    let StagedTable { target, pair, uncovered, soft_deleted, .. } = table;
    let rows = match &table.preview {
        Some(stored) => ReferenceRows::Stored(stored),
        None => ReferenceRows::Snapshot { pair, uncovered, soft_deleted },
    };
    ReferenceSide { table: target.table(), layout: &target.layout, rows, count: table.rows }
}
