//! Turns a plan, and what its inspection found, into stages.
//!
//! The result depends on nothing else, so a new leader compiles the same stages again.

use std::collections::{BTreeSet, HashMap};

use lockstep_plan::{
    Choice, Handle, Inspection, Stage, StageId, TableFacts, TableGraph, TableLoad, Work, fold_name,
};

pub const INSPECT: StageId = 0;
pub const ABANDON: StageId = 1;
const FIRST_COMPILED: StageId = 2;

const MIB: u64 = 1 << 20;
/// What a stage takes before it holds any rows.
const BASE_MEMORY: u64 = 64 * MIB;
/// For the stages that touch every table.
const RUN_MEMORY: u64 = 256 * MIB;
const BYTES_PER_CHECKED_ROW: u64 = 96;
/// A smaller diff is over before other workers could help.
const PARTITIONS_TO_SPREAD: u32 = 4;

/// The tables are added when it is dispatched, so that they are stored only once.
pub fn inspect() -> Stage {
    whole_run(INSPECT, "inspect", Work::Inspect { tables: Vec::new() })
}

pub fn abandon(pin: Option<Handle>) -> Stage {
    Stage { memory: BASE_MEMORY, ..whole_run(ABANDON, "abandon", Work::Abandon { pin }) }
}

pub fn undo(inspection: &Inspection) -> Stage {
    whole_run(FIRST_COMPILED, "undo", Work::Undo { pin: inspection.pin.clone() })
}

fn whole_run(id: StageId, name: &str, work: Work) -> Stage {
    Stage { id, name: name.to_owned(), level: 0, needs: Vec::new(), memory: RUN_MEMORY, work }
}

/// Level by level, its loads and then its checks; last the commit. That is the order in which
/// they start, though none waits for more than it needs.
pub fn load(tables: &[TableLoad], inspection: &Inspection) -> Vec<Stage> {
    let facts = &inspection.tables;
    let asked: HashMap<_, _> =
        tables.iter().map(|it| (fold_name(&it.apply.table), it.compare.algorithm)).collect();
    let graph = TableGraph::new(facts.iter().map(|it| (&*it.table, &*it.references)));
    let mut checked: Vec<_> = (0..facts.len()).map(|table| BTreeSet::from([table])).collect();
    for &(parent, child) in &graph.edges {
        checked[child].insert(parent);
    }

    let mut stages = Vec::<Stage>::new();
    let mut add = |name, level, needs, memory, work| {
        let id = FIRST_COMPILED + stages.len() as StageId;
        stages.push(Stage { id, name, level, needs, memory, work });
        id
    };
    let levels = graph.levels().by_level();
    let (mut load_of, mut all) = (vec![0; facts.len()], Vec::new());
    for (level, members) in (0..).zip(&levels) {
        for &index in members {
            let TableFacts { table, sample, pin, .. } = &facts[index];
            let algorithm = asked.get(&fold_name(table)).copied().unwrap_or_default();
            let choice = Choice::new(algorithm, sample);
            let work = Work::Load { table: table.clone(), pin: pin.clone(), choice };
            let memory = sample.bytes.saturating_mul(2).saturating_add(BASE_MEMORY);
            load_of[index] = add(format!("load {table}"), level, Vec::new(), memory, work);
            all.push(load_of[index]);
        }
        for &index in members.iter().filter(|&&index| !facts[index].references.is_empty()) {
            let table = facts[index].table.clone();
            let needs = checked[index].iter().map(|&table| load_of[table]).collect();
            let rows = checked[index].iter().map(|&table| facts[table].sample.new_rows);
            let memory = rows.fold(BASE_MEMORY, |memory, rows| {
                memory.saturating_add(rows.saturating_mul(BYTES_PER_CHECKED_ROW))
            });
            all.push(add(format!("check {table}"), level, needs, memory, Work::Check { table }));
        }
    }
    let commit = Work::Commit { pin: inspection.pin.clone() };
    add("commit".to_owned(), levels.len() as u32, all, RUN_MEMORY, commit);
    stages
}

/// Whether all live workers share the stage.
pub fn is_spread(work: &Work) -> bool {
    matches!(work, Work::Load { choice, .. } if choice.partitions >= PARTITIONS_TO_SPREAD)
}

pub fn kind(work: &Work) -> &'static str {
    match work {
        Work::Inspect { .. } => "inspect",
        Work::Load { .. } => "load",
        Work::Check { .. } => "check",
        Work::Commit { .. } => "commit",
        Work::Undo { .. } => "undo",
        Work::Abandon { .. } => "abandon",
    }
}
