//! Checks one table's references against its parents, as all of them will be after the run.

use lockstep_plan::{Error, Loaded, Output, Result};
use lockstep_stores::warehouse::{Linked, check_reference};

use super::Attempt;
use super::load::StagedTable;

pub fn run(attempt: &Attempt, table: &str, loads: &[Loaded], memory: u64) -> Result<Output> {
    let staged = |name: &str| match loads.iter().find(|load| load.table == name) {
        Some(load) => attempt.scratch.get::<StagedTable>(&load.staged),
        None => Err(Error::input(format!("table {table} refers to {name}, which the plan lacks"))
            .hint("add that table to the plan, or remove the reference")),
    };
    let table = staged(table)?;
    // A soft-deleted row needs no parent, but can be one.
    let child = linked(&table, false);
    for reference in table.target.apply.references.iter().filter(|it| !it.unchecked) {
        check_reference(&child, reference, &linked(&staged(&reference.parent)?, true), memory)?;
    }
    Ok(Output::Done)
}

fn linked(table: &StagedTable, with_soft_deleted: bool) -> Linked<'_> {
    let soft_deleted = table.soft_deleted.iter().filter(|_| with_soft_deleted);
    let kept = table.uncovered.iter().chain(soft_deleted).cloned().collect();
    Linked { target: &table.target, pair: &table.pair, kept, rows: table.rows }
}
