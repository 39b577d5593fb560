//! Prepares an erasure. It is a stage of its own, so that a refusal leaves no ledger entry.

use std::collections::HashMap;

use lockstep_plan::{
    Erasure, Error, Handle, Plan, Reference, Result, TableFeed, fold_name, same_name, unknown_name,
};
use lockstep_warehouse::{PlanFacts, VersionLink, plan_erasure};

use super::handoff::PreparedRepair;
use super::scratch::run_of;
use super::{Attempt, commit};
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

    fn streams(&self, table: &str, columns: &[String]) -> Vec<(String, Option<Vec<String>>)> {
        let own = self.find(table).map(|it| stream_columns(self.plan, &it.input.node, columns));
        own.into_iter().flatten().chain(fact_stream_columns(self.plan, table, columns)).collect()
    }
}

pub fn prepare(attempt: &Attempt, pin: &Handle, plan: &Plan, erasure: &Erasure) -> Result<Handle> {
    let (Attempt { warehouse, scratch, name, .. }, run) = (attempt, run_of(pin)?);
    let head = commit::pinned(attempt, run.entry)?.ok_or_else(|| {
        let label = warehouse.label();
        Error::input(format!("{label} has no ledger")).hint("check the plan's warehouse")
    })?;
    let trails = FlowGraph::new(plan, None)?.trace_keys(Some(&head));
    let tables = PlanTables { plan, tables: plan.targets()?, trails };
    // A table that the plan has stopped loading still holds its rows.
    let last_plan =
        head.table(&erasure.table).and_then(|(_, it)| Some(&it.last_load.as_ref()?.plan));
    if tables.find(&erasure.table).is_none() && last_plan.is_some_and(|it| *it != plan.name) {
        let names = tables.tables.iter().map(|it| it.apply.table.as_str());
        let message = format!("the plan `{}` has no table `{}`", plan.name, erasure.table);
        return Err(unknown_name(message, &erasure.table, names));
    }
    let folder = scratch.folder(&run).join(format_args!("{name}.rows"));
    let planned = plan_erasure(&**warehouse, &head, erasure, &tables, &folder)?;
    warehouse.erase(planned.entry(Some(&head), &attempt.run), &planned.filters, true)?;
    scratch.put(&run, &format!("erase-{name}"), &PreparedRepair::Erasure(planned))
}
