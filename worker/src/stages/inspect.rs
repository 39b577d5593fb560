//! Pins the ledger and every input, and checks the guards that need no rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lockstep_plan::{
    CompareOptions, FlowFacts, Inspection, PairSample, Port, Reference, Result, TableFacts,
};
use lockstep_sources::inputs;
use lockstep_sources::source::Pair;
use lockstep_warehouse::{Description, Entry, ReadStates, RunName, Target};
use serde::{Deserialize, Serialize};

use super::files::Ends;
use super::links::{self, Outside};
use super::reads::{self, OpenedRead};
use super::sources::{self, Input, Wanted};
use super::survey::{self, Slot};
use super::{Attempt, in_table};
use crate::flows::{FlowGraph, TargetTable};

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
    pub outside: Vec<Outside>,
    /// A flow or the reference guard reads the table as it will be.
    pub needs_preview: bool,
    /// All of its rows come from files, which may be delivered twice.
    pub is_from_files: bool,
}

impl Pinned {
    pub fn ask_for_preview(&mut self) {
        // Even a dry run must then stage the rows.
        (self.needs_preview, self.target.dry_run) = (true, false);
    }
}

pub struct Opened {
    /// As the plan spells it.
    pub name: String,
    pub compare: CompareOptions,
    pub pinned: Pinned,
    pub sample: PairSample,
    /// The references that catalogs know.
    pub catalogued: Vec<Reference>,
}

/// The ledger's newest entry, and the run that means to write the next.
pub struct Base {
    pub head: Option<Entry>,
    pub run: RunName,
}

pub async fn run(attempt: &Arc<Attempt>, graph: FlowGraph) -> Result<Inspection> {
    let pin = move |attempt: &Attempt| {
        let (head, tables) = (attempt.warehouse.head()?, &graph.tables);
        let names = tables.iter().map(|table| stored_name(head.as_ref(), &table.apply.table));
        head.iter().try_for_each(|head| attempt.warehouse.recover(head))?;
        let found = attempt.warehouse.describe_tables(head.as_ref(), &names.collect_vec())?;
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
            let source = reads::open(attempt, base, step, &graph.reads[&step.name], input);
            Ok((step.name.clone(), source.map_err(|error| step.blame(error))?))
        })
    });
    let reads = stream::iter(reads.collect_vec()).buffered(TABLES_AT_ONCE);
    let slots = tables.try_collect().await?;
    let reads: Vec<(String, OpenedRead)> = reads.try_collect().await?;
    let finish = move |attempt: &Attempt| {
        let (base, graph) = &*shared;
        let mut sources =
            graph.steps.iter().filter(|step| step.inputs.is_empty() && step.table.is_none());
        let reads_files = sources
            .all(|step| reads.iter().any(|(name, it)| *name == step.name && it.is_from_files));
        let states = reads.iter().map(|(name, it)| (name.clone(), it.state.clone())).collect();
        let rows = reads.into_iter().map(|(name, it)| (name, it.rows)).collect();
        let (mut opened, flows) = survey::run(attempt, base, graph, slots, rows)?;
        for table in opened.iter_mut().filter(|table| table.pinned.feed.is_some()) {
            table.pinned.is_from_files = reads_files && !BTreeMap::is_empty(&states);
        }
        links::link(&attempt.run.plan, base.head.as_ref(), &mut opened);
        describe(attempt, &base.run, opened, flows, states)
    };
    attempt.blocking(finish).await
}

/// The snapshots of the tables that have a read of their own, and then those of the flows' reads.
fn wanted(graph: &FlowGraph) -> Vec<Wanted<'_>> {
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
    table: &TargetTable,
    input: Input,
    found: Option<Description>,
) -> Result<Opened> {
    pair(attempt, base, index, table, input, found)
        .map_err(|error| in_table(&table.apply.table, error))
}

fn pair(
    attempt: &Attempt,
    Base { head, run }: &Base,
    index: usize,
    table: &TargetTable,
    input: Input,
    found: Option<Description>,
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
        Target::new(&attempt.run, head, apply, key, new.column_names(), found, scratch);
    let is_from_files = new.delivery.is_some();
    let pair = attempt.warehouse.pair(&mut target, new, &options, compare)?;
    // A mistake in the condition shows now, not when some row first goes missing.
    crate::table_work::covers(&target, &pair)?;
    let sample = pair.sample()?;
    let (linked, outside) = Default::default();
    let feed = table.read.is_none().then(|| table.input.clone());
    let mut pinned =
        Pinned { target, pair, input, linked, feed, outside, needs_preview: false, is_from_files };
    if table.is_awaited {
        pinned.ask_for_preview();
    }
    Ok(Opened { name, compare: compare.clone(), pinned, sample, catalogued })
}

fn describe(
    attempt: &Attempt,
    run: &RunName,
    opened: Vec<Opened>,
    flows: FlowFacts,
    reads: ReadStates,
) -> Result<Inspection> {
    let mut tables = Vec::new();
    for (index, Opened { name, pinned, sample, .. }) in opened.into_iter().enumerate() {
        let pin = attempt.scratch.put(run, &format!("pin-{}.{index}", attempt.name), &pinned)?;
        let references = pinned.target.apply.references;
        tables.push(TableFacts { table: name, references, sample, pin });
    }
    let pin = attempt.scratch.put(
        run,
        &format!("pin-{}", attempt.name),
        &Ends { flows: flows.pin.clone(), reads },
    )?;
    Ok(Inspection { pin, tables, flows, range_start: None })
}
