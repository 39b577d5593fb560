//! Pins the ledger and every input, and checks the guards that need no rows.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lockstep_plan::{
    FlowFacts, Inspection, PairSample, Port, Reference, Result, TableFacts, fold_name, same_name,
};
use lockstep_stores::inputs;
use lockstep_stores::source::Pair;
use lockstep_stores::warehouse::{Entry, Found, RunName, Target};
use serde::{Deserialize, Serialize};

use super::files::Ends;
use super::sources::{self, Input, Wanted};
use super::survey::{self, Slot};
use super::{Attempt, in_table};
use crate::flows::{Graph, Table};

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
    /// The port whose rows are the new side of `pair`, which until then has only their columns.
    pub feed: Option<Port>,
    /// A flow reads the table as it will be.
    pub is_awaited: bool,
}

pub struct Opened {
    /// As the plan spells it.
    name: String,
    pub pinned: Pinned,
    pub sample: PairSample,
    /// The references that catalogs know.
    catalogued: Vec<Reference>,
}

/// The ledger's newest entry, and the run that means to write the next.
pub struct Base {
    pub head: Option<Entry>,
    pub run: RunName,
}

pub async fn run(attempt: &Arc<Attempt>, graph: Graph) -> Result<Inspection> {
    let pin = move |attempt: &Attempt| {
        let (head, tables) = (attempt.warehouse.head()?, &graph.tables);
        let names = tables.iter().map(|table| stored_name(head.as_ref(), &table.apply.table));
        let found = attempt.warehouse.survey(head.as_ref(), &names.collect_vec())?;
        let entry = head.as_ref().map_or(1, |head| head.number + 1);
        let run = RunName { entry, id: attempt.run.id.clone() };
        attempt.scratch.announce(&run)?;
        let inputs = sources::locate(&wanted(&graph), &attempt.scratch.folder(&run))?;
        Ok((Arc::new((Base { head, run }, graph)), found, inputs.into_iter()))
    };
    let (shared, found, mut inputs) = attempt.blocking(pin).await?;
    let tables = shared.1.tables.iter().zip(found).enumerate().map(|(index, (table, found))| {
        let (shared, input) = (shared.clone(), table.read.as_ref().and_then(|_| inputs.next()));
        attempt.blocking(move |attempt| {
            let (Some(input), (base, graph)) = (input, &*shared) else {
                return Ok(Slot::Fed(found));
            };
            Ok(Slot::Open(open(attempt, base, index, &graph.tables[index], input, found)?.into()))
        })
    });
    let tables = stream::iter(tables.collect_vec()).buffered(TABLES_AT_ONCE);
    let reads = shared.1.steps.iter().positions(|step| shared.1.reads.contains_key(&step.name));
    let reads = reads.zip(inputs).map(|(index, input)| {
        let shared = shared.clone();
        attempt.blocking(move |attempt| {
            let ((base, graph), step) = (&*shared, &shared.1.steps[index]);
            let source = survey::open_read(attempt, base, step, &graph.reads[&step.name], input);
            Ok((step.name.clone(), source.map_err(|error| step.blame(error))?))
        })
    });
    let reads = stream::iter(reads.collect_vec()).buffered(TABLES_AT_ONCE);
    let (slots, reads) = (tables.try_collect().await?, reads.try_collect().await?);
    let finish = move |attempt: &Attempt| {
        let (opened, flows) = survey::run(attempt, &shared.0, &shared.1, slots, reads)?;
        describe(attempt, &shared.0.run, opened, flows)
    };
    attempt.blocking(finish).await
}

/// The snapshots of the tables that have a read of their own, and then those of the flows' reads.
fn wanted(graph: &Graph) -> Vec<Wanted<'_>> {
    let tables = graph.tables.iter().filter_map(|table| {
        let (origin, name) = (&table.read.as_ref()?.origin, &table.apply.table);
        Some(Wanted { origin, name, place: format!("table {name}") })
    });
    let reads = graph.steps.iter().filter_map(|step| {
        let origin = &graph.reads.get(&step.name)?.origin;
        Some(Wanted { origin, name: &step.name, place: step.place.clone() })
    });
    tables.chain(reads).collect()
}

/// A table keeps the spelling of its first load.
fn stored_name(head: Option<&Entry>, table: &str) -> String {
    head.and_then(|head| head.table(table)).map_or(table, |(name, _)| name).to_owned()
}

pub fn open(
    attempt: &Attempt,
    base: &Base,
    index: usize,
    table: &Table,
    input: Input,
    found: Option<Found>,
) -> Result<Opened> {
    pair(attempt, base, index, table, input, found)
        .map_err(|error| in_table(&table.apply.table, error))
}

fn pair(
    attempt: &Attempt,
    Base { head, run }: &Base,
    index: usize,
    table: &Table,
    input: Input,
    found: Option<Found>,
) -> Result<Opened> {
    let (compare, mut apply) = (&table.compare, table.apply.clone());
    let options = table.read.as_ref().map(|read| read.options.clone()).unwrap_or_default();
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
            let source = inputs::open(&location, &key, &options, &scratch)?;
            (location, source)
        }
        Input::Extracted { label, source, references, .. } => {
            catalogued.extend(references);
            (label, *source)
        }
    };
    let mut target =
        Target::new(&attempt.run, head, apply, key, new.column_names(), found, scratch)?;
    // Even a dry run must stage the rows that a flow will read.
    target.dry_run &= !table.is_awaited;
    let pair = attempt.warehouse.pair(&mut target, new, &options, compare)?;
    // A mistake in the condition shows now, not when some row first goes missing.
    super::sink::covers(&target, &pair)?;
    let sample = pair.sample()?;
    let (feed, is_awaited) = (table.read.is_none().then(|| table.input.clone()), table.is_awaited);
    let pinned = Pinned { target, pair, input, linked: Vec::new(), feed, is_awaited };
    Ok(Opened { name, pinned, sample, catalogued })
}

fn describe(
    attempt: &Attempt,
    run: &RunName,
    mut opened: Vec<Opened>,
    flows: FlowFacts,
) -> Result<Inspection> {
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
    let pin = attempt.scratch.put(
        run,
        &format!("pin-{}", attempt.name),
        &Ends { flows: flows.pin.clone() },
    )?;
    Ok(Inspection { pin, tables, flows, range_start: None })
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
        Some((
            parent,
            Reference { parent: parent.name.clone(), parent_columns, ..reference.clone() },
        ))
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
