//! Pins the ledger and every input, and checks the guards that need no rows.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lockstep_plan::{
    Inspection, Output, PairSample, Reference, Result, TableFacts, TableLoad, fold_name, same_name,
};
use lockstep_stores::inputs;
use lockstep_stores::source::Pair;
use lockstep_stores::warehouse::{Entry, Found, RunName, Target};
use serde::{Deserialize, Serialize};

use super::sources::{self, Input};
use super::{Attempt, in_table};

/// Opening a table mostly waits for storage.
const TABLES_AT_ONCE: usize = 8;

/// What later stages know of one table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pinned {
    pub target: Target,
    pub pair: Pair,
    /// Where the snapshot came from, without secrets.
    pub input: String,
    /// Its columns that take part in references, from either end.
    pub linked: Vec<String>,
}

struct Opened {
    /// As the plan spells it.
    name: String,
    pinned: Pinned,
    sample: PairSample,
    /// The references that catalogs know.
    catalogued: Vec<Reference>,
}

pub async fn run(attempt: &Arc<Attempt>, tables: Vec<TableLoad>) -> Result<Output> {
    let survey = move |attempt: &Attempt| {
        let head = attempt.warehouse.head()?;
        let names = tables.iter().map(|table| stored_name(head.as_ref(), &table.apply.table));
        let found = attempt.warehouse.survey(head.as_ref(), &names.collect_vec())?;
        let entry = head.as_ref().map_or(1, |head| head.number + 1);
        let run = RunName { entry, id: attempt.run.id.clone() };
        attempt.scratch.announce(&run)?;
        let inputs = sources::locate(&tables, &attempt.scratch.folder(&run))?;
        Ok((Arc::new((head, run)), itertools::izip!(tables, inputs, found).collect_vec()))
    };
    let (base, tables) = attempt.blocking(survey).await?;
    let opening = tables.into_iter().enumerate().map(|(index, (table, input, found))| {
        let base = base.clone();
        attempt.blocking(move |attempt| {
            let name = table.apply.table.clone();
            open(attempt, &base, index, table, input, found).map_err(|error| in_table(&name, error))
        })
    });
    let opening = opening.collect_vec();
    let opened = stream::iter(opening).buffered(TABLES_AT_ONCE).try_collect().await?;
    attempt.blocking(move |attempt| describe(attempt, &base.1, opened)).await
}

/// A table keeps the spelling of its first load.
fn stored_name(head: Option<&Entry>, table: &str) -> String {
    head.and_then(|head| head.table(table)).map_or(table, |(name, _)| name).to_owned()
}

fn open(
    attempt: &Attempt,
    (head, run): &(Option<Entry>, RunName),
    index: usize,
    table: TableLoad,
    input: Input,
    found: Option<Found>,
) -> Result<Opened> {
    let TableLoad { read, compare, mut apply } = table;
    let (head, name) = (head.as_ref(), apply.table.clone());
    apply.table = stored_name(head, &name);
    let scratch = attempt.scratch.folder(run).join(format_args!("{}.{index}", attempt.name));

    let mut catalogued = found.iter().flat_map(|found| found.references.clone()).collect_vec();
    let source_key = match &input {
        Input::Extracted { key, .. } => Some(key),
        Input::Files(_) => None,
    };
    // The ledger's comes first: a table with versions has `_valid_from` in its catalog's key.
    let state = head.and_then(|head| head.table(&name)).map(|(_, state)| state);
    let loaded = state.filter(|state| found.is_some() && state.as_of.is_some());
    let (loaded_key, catalog_key) =
        (loaded.map(|it| &it.layout.key), found.as_ref().map(|it| &it.key));
    let keys = [Some(&compare.key), loaded_key, catalog_key, source_key];
    let key = keys.into_iter().flatten().find(|key| !key.is_empty()).cloned().unwrap_or_default();

    let (input, new) = match input {
        Input::Files(location) => {
            let source = inputs::open(&location, &key, &read.options, &scratch)?;
            (location, source)
        }
        Input::Extracted { label, source, references, .. } => {
            catalogued.extend(references);
            (label, *source)
        }
    };
    let mut target =
        Target::new(&attempt.run, head, apply, key, new.column_names(), found, scratch)?;
    let pair = attempt.warehouse.pair(&mut target, new, &read.options, &compare)?;
    // A mistake in the condition shows now, not when some row first goes missing.
    super::sink::covers(&target, &pair)?;
    let sample = pair.sample()?;
    Ok(Opened { name, pinned: Pinned { target, pair, input, linked: vec![] }, sample, catalogued })
}

fn describe(attempt: &Attempt, run: &RunName, mut opened: Vec<Opened>) -> Result<Output> {
    let references = opened.iter().map(|table| references(table, &opened)).collect_vec();
    for (child, references) in references.into_iter().enumerate() {
        for reference in &references {
            opened[child].pinned.linked.extend(reference.columns.clone());
            if let Some(parent) = opened.iter_mut().find(|table| table.name == reference.parent) {
                parent.pinned.linked.extend(reference.parent_columns.clone());
            }
        }
        opened[child].pinned.target.apply.references = references;
    }
    let mut tables = Vec::new();
    for (index, Opened { name, mut pinned, sample, .. }) in opened.into_iter().enumerate() {
        pinned.linked = pinned.linked.into_iter().unique_by(|name| fold_name(name)).collect();
        let pin = attempt.scratch.put(run, &format!("pin-{}.{index}", attempt.name), &pinned)?;
        let references = pinned.target.apply.references;
        tables.push(TableFacts { table: name, references, sample, pin });
    }
    let pin = attempt.scratch.put(run, &format!("pin-{}", attempt.name), run)?;
    Ok(Output::Inspected(Inspection { pin, tables }))
}

/// The plan's references, and those of the catalogs' whose two ends this run supplies. Each names
/// its parent as the plan does, and the parent's columns.
fn references(table: &Opened, all: &[Opened]) -> Vec<Reference> {
    let resolve = |reference: &Reference| {
        let parent = all.iter().find(|parent| same_name(&parent.name, &reference.parent))?;
        let parent_columns = match &reference.parent_columns[..] {
            [] => parent.pinned.target.layout.key.clone(),
            named => named.to_vec(),
        };
        let columns = reference.columns.clone();
        Some((parent, Reference { columns, parent: parent.name.clone(), parent_columns }))
    };
    let supplies = |table: &Opened, columns: &[String]| {
        columns.iter().all(|column| table.pinned.target.supplies(column))
    };
    let planned = table.pinned.target.apply.references.iter();
    let planned =
        planned.map(|it| resolve(it).map_or_else(|| it.clone(), |(_, resolved)| resolved));
    let catalogued = (table.catalogued.iter().filter_map(resolve))
        .filter(|(parent, it)| supplies(table, &it.columns) && supplies(parent, &it.parent_columns))
        .map(|(_, reference)| reference);
    let identity = |it: &Reference| {
        let columns = it.columns.iter().chain(&it.parent_columns).map(|name| fold_name(name));
        (it.parent.clone(), columns.collect_vec())
    };
    planned.chain(catalogued).unique_by(identity).collect()
}
