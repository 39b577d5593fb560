//! Keeps `sync` from passing over a table that it has loaded and no longer finds.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use lockstep_plan::{Error, Origin, Result, TableLoad, same_name};
use lockstep_sources::inputs::NameDate;
use lockstep_warehouse::{Action, Entry, LastLoad, Warehouse};

use super::tables::{Choosing, plan_name};

/// How far back to look for the last load of a table whose ledger entry does not name it.
const ENTRIES_SEARCHED: usize = 400;

/// A table belongs to this source if it last came from it, or from the same place as one of
/// `found`. The latter covers exports that come in a new folder each night.
pub fn check(
    warehouse: &dyn Warehouse,
    head: &Entry,
    source: &str,
    choosing: &Choosing,
    found: &[TableLoad],
) -> Result<()> {
    // One file says nothing about its neighbours.
    if found.iter().any(|table| table.read.origin == Origin::Files(source.to_owned())) {
        return Ok(());
    }
    let is_found = |name: &str| found.iter().any(|table| same_name(&table.apply.table, name));
    // A table that is named after one date's file is not expected to come again.
    let is_expected = |name: &str| {
        choosing.is_chosen(name) && !choosing.may_be_missing(name) && NameDate::find(name).is_none()
    };
    if head.tables.keys().all(|name| is_found(name) || !is_expected(name)) {
        return Ok(());
    }
    let (present, absent): (Vec<_>, Vec<_>) =
        last_loads(warehouse, head)?.into_iter().partition(|(name, _)| is_found(name));
    let (plan, shown) = (plan_name(source), lockstep_plan::redact(source));
    let origins = present.iter().map(|(_, load)| origin(load));
    let origins: HashSet<_> = origins.chain([(&*plan, shown.trim_end_matches('/'))]).collect();
    let absent =
        absent.iter().filter(|(name, load)| is_expected(name) && origins.contains(&origin(load)));
    let names = absent.map(|(name, _)| name.clone()).collect_vec();
    let stored = names.iter().zip(warehouse.describe_tables(Some(head), &names)?);
    let missing = stored.filter_map(|(name, stored)| stored.map(|_| name)).collect_vec();
    if missing.is_empty() {
        return Ok(());
    }
    let noun = if missing.len() == 1 { "table" } else { "tables" };
    Err(Error::input(format!(
        "{shown} is missing the {noun} {}, which `sync` has loaded from it before",
        missing.iter().format(", ")
    ))
    .hint(format!(
        "restore what is missing, or the right to read it; or go on without it: --except {}; or, if it does not come every night, say --missing skip",
        missing.iter().format(",")
    )))
}

/// Returns the plan, and the folder or database that the input lay in.
fn origin(load: &LastLoad) -> (&str, &str) {
    let split = load
        .input
        .rsplit_once('#')
        .filter(|(place, _)| lockstep_sources::databases::is_database(place));
    (&load.plan, split.or(load.input.rsplit_once('/')).map_or("", |(place, _)| place))
}

fn last_loads(warehouse: &dyn Warehouse, head: &Entry) -> Result<BTreeMap<String, LastLoad>> {
    let loaded = head.tables.iter().filter(|(_, state)| state.as_of.is_some()).collect_vec();
    let known =
        loaded.iter().filter_map(|(name, it)| Some(((*name).clone(), it.last_load.clone()?)));
    let mut loads: BTreeMap<_, _> = known.collect();
    for number in (1..=head.number).rev().take(ENTRIES_SEARCHED) {
        if loads.len() == loaded.len() {
            break;
        }
        let Some(entry) = warehouse.entry(number)? else { break };
        let runs = entry.loads.iter().filter(|_| matches!(entry.action, Action::Load { .. }));
        for run in runs.filter(|run| loaded.iter().any(|(name, _)| **name == run.table)) {
            let load = LastLoad { plan: entry.plan.clone(), input: run.input.clone() };
            loads.entry(run.table.clone()).or_insert(load);
        }
    }
    Ok(loads)
}
