//! Erases keys, finishes an erasure that was killed, and keeps erased rows out of later loads.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{
    Erasure, Error, Handle, Plan, Reference, Result, TableFeed, fold_name, same_name, unknown_name,
};
use lockstep_warehouse::{
    Entry, ErasedRows, PlanFacts, RowFilter, VersionLink, Warehouse, plan_erasure,
};

use super::Attempt;
use super::open::OpenedTable;
use super::scratch::{Scratch, run_of};
use crate::flows::{FlowGraph, KeyTrail, fact_stream_columns, stream_columns};

struct PlanTables<'a> {
    plan: &'a Plan,
    tables: Vec<TableFeed<'a>>,
    trails: HashMap<String, Vec<KeyTrail>>,
}

impl PlanTables<'_> {
    fn find(&self, table: &str) -> Option<&TableFeed<'_>> {
        self.tables.iter().find(|it| same_name(&it.apply.table, table))
    }
}

impl PlanFacts for PlanTables<'_> {
    fn references(&self, table: &str) -> Vec<Reference> {
        self.find(table).map(|it| it.apply.references.clone()).unwrap_or_default()
    }

    fn links(&self, table: &str, columns: &[String]) -> Vec<VersionLink> {
        self.trails
            .get(&fold_name(table))
            .map(|it| KeyTrail::links(it, columns))
            .unwrap_or_default()
    }

    fn set_aside_from(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn streams(&self, table: &str, columns: &[String]) -> Vec<(String, Option<Vec<String>>)> {
        let own = self.find(table).map(|it| stream_columns(self.plan, &it.input.node, columns));
        own.into_iter().flatten().chain(fact_stream_columns(self.plan, table, columns)).collect()
    }
}

/// The entry after `head`, and for each of its tables the rows that go.
pub fn prepare(
    attempt: &Attempt,
    pin: &Handle,
    head: Option<&Entry>,
    plan: &Plan,
    erasure: &Erasure,
) -> Result<(Entry, Vec<RowFilter>)> {
    let Attempt { run, warehouse, .. } = attempt;
    let trails = FlowGraph::new(plan, None)?.trace_keys(head);
    let tables = PlanTables { plan, tables: plan.targets()?, trails };
    let head = head.ok_or_else(|| {
        let label = warehouse.label();
        Error::input(format!("{label} has no ledger")).hint("check the plan's warehouse")
    })?;
    // A table that the plan has stopped loading still holds its rows.
    let last_plan =
        head.table(&erasure.table).and_then(|(_, it)| Some(&it.last_load.as_ref()?.plan));
    if tables.find(&erasure.table).is_none() && last_plan.is_some_and(|it| *it != plan.name) {
        let names = tables.tables.iter().map(|it| it.apply.table.as_str());
        let message = format!("the plan `{}` has no table `{}`", plan.name, erasure.table);
        return Err(unknown_name(message, &erasure.table, names));
    }
    let scratch =
        attempt.scratch.folder(&run_of(pin)?).join(format_args!("erase-{}", attempt.name));
    plan_erasure(&**warehouse, head, run, erasure, &tables, &scratch)
}

/// Removes what is left of the erased rows, if `entry` is an erasure that has not been finished.
pub fn finish_erasure(warehouse: &dyn Warehouse, entry: &Entry) -> Result<()> {
    let clear_scratch = || Scratch::new(warehouse)?.clear(&entry.run, entry.number);
    lockstep_warehouse::finish_erasure(warehouse, entry, clear_scratch)
}

/// Gives each table the filter of the rows that its load keeps out.
pub fn keep_out(head: Option<&Entry>, tables: &mut [OpenedTable]) -> Result<()> {
    let Some(head) = head.filter(|head| !head.erased.is_empty()) else { return Ok(()) };
    let references = tables.iter().flat_map(|table| &table.pinned.target.apply.references);
    let parents = references.map(|it| it.parent.clone()).collect_vec();
    let (mut erased, mut has_grown) = (ErasedRows::new(head), true);
    while std::mem::take(&mut has_grown) {
        for OpenedTable { name, pinned, .. } in &mut *tables {
            let filter = erased.filter_for_load(&pinned.target, &[]);
            let is_new = filter.references() != pinned.target.kept_out.references();
            pinned.target.kept_out = filter;
            if is_new && parents.contains(name) && pinned.feed.is_none() {
                has_grown |= erased.add_referring(&pinned.target, &pinned.pair)?;
            }
        }
    }
    for OpenedTable { pinned, .. } in tables {
        // The reference guard must not see the rows that are kept out.
        if !pinned.target.kept_out.is_empty() && !pinned.linked.is_empty() {
            pinned.ask_for_preview();
        }
    }
    Ok(())
}
