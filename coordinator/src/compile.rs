//! Turns a plan, and what its inspection found, into plain stages, which the optimiser then tunes.

use std::collections::{BTreeSet, HashMap};

use lockstep_plan::{
    Algorithm, Choice, Handle, Inspection, Plan, Stage, StageId, TableFacts, TableGraph, Work,
    fold_name,
};

use crate::flows::FlowCut;

pub const INSPECT: StageId = 0;
pub const ABANDON: StageId = 1;
const FIRST_COMPILED: StageId = 2;

const MIB: u64 = 1 << 20;
/// Small stages wait on files more than they compute.
pub const STAGES_PER_CORE: u32 = 2;
/// No stage is given less memory than this.
pub const MIN_MEMORY: u64 = MIB;
/// The memory that a stage takes before it holds any rows.
const BASE_MEMORY: u64 = 64 * MIB;
/// The memory of the stages that touch every table.
const RUN_MEMORY: u64 = 256 * MIB;
const BYTES_PER_CHECKED_ROW: u64 = 96;

/// The plan is added when the stage is dispatched, so that it is stored only once.
pub fn inspect() -> Stage {
    whole_run(
        INSPECT,
        "inspect",
        Work::Inspect { plan: Box::default(), preconditions: Default::default() },
    )
}

pub fn abandon(pin: Option<Handle>) -> Stage {
    Stage { memory: BASE_MEMORY, ..whole_run(ABANDON, "abandon", Work::Abandon { pin }) }
}

/// Takes back the last load, or takes that of an `entry` out. As with an inspection, the plan is added
/// when the stage is dispatched.
pub fn undo(inspection: &Inspection, entry: Option<u64>) -> Vec<Stage> {
    let pin = || inspection.pin.clone();
    if entry.is_none() {
        return vec![whole_run(FIRST_COMPILED, "undo", Work::Undo { pin: pin() })];
    }
    then_commit(
        inspection,
        "repair",
        Work::Repair { pin: pin(), remove: entry, plan: Box::default() },
    )
}

fn then_commit(inspection: &Inspection, name: &str, work: Work) -> Vec<Stage> {
    let commit =
        whole_run(FIRST_COMPILED + 1, "commit", Work::Commit { pin: inspection.pin.clone() });
    vec![whole_run(FIRST_COMPILED, name, work), Stage { needs: vec![FIRST_COMPILED], ..commit }]
}

/// Its plan and its keys are filled in when it starts, so that they are not stored with it.
pub fn erase(inspection: &Inspection) -> Vec<Stage> {
    let (pin, plan, erasure) = (inspection.pin.clone(), Box::default(), Box::default());
    then_commit(inspection, "erase", Work::Erase { pin, plan, erasure })
}

fn whole_run(id: StageId, name: &str, work: Work) -> Stage {
    Stage { id, name: name.to_owned(), level: 0, needs: Vec::new(), memory: RUN_MEMORY, work }
}

/// Orders the stages as they start: flows, then each level's loads and checks, and last the commit.
/// No stage waits for more than it needs.
pub fn load(plan: &Plan, inspection: &Inspection, cuts: &[FlowCut]) -> Vec<Stage> {
    let (facts, targets) = (&inspection.tables, plan.targets().unwrap_or_default());
    let asked: HashMap<_, _> =
        targets.iter().map(|it| (fold_name(&it.apply.table), it.compare.algorithm)).collect();
    let graph = TableGraph::new(facts.iter().map(|it| (&*it.table, &*it.references)));
    let mut checked: Vec<_> = (0..facts.len()).map(|table| BTreeSet::from([table])).collect();
    for &(parent, child) in &graph.edges {
        checked[child].insert(parent);
    }
    let mut writer_of = HashMap::new();
    for (id, cut) in (FIRST_COMPILED..).zip(cuts) {
        writer_of.extend(cut.stage.outputs.iter().map(|port| (port, id)));
    }
    let feeds: HashMap<_, _> =
        inspection.flows.feeds.iter().map(|(table, port)| (table, writer_of[port])).collect();

    let mut stages = Vec::<Stage>::new();
    let mut add = |name, level, needs, memory, work| {
        let id = FIRST_COMPILED + (cuts.len() + stages.len()) as StageId;
        stages.push(Stage { id, name, level, needs, memory, work });
        id
    };
    let levels = graph.levels().by_level();
    let mut all = Vec::from_iter(inspection.flows.files.iter().map(|port| writer_of[port]));
    let mut load_of = HashMap::new();
    for (level, members) in (0..).zip(&levels) {
        for &index in members {
            let TableFacts { table, sample, pin, .. } = &facts[index];
            let algorithm = asked.get(&fold_name(table)).copied().unwrap_or_default();
            let (mut choice, feed) = (Choice::new(algorithm, sample), feeds.get(table).copied());
            if feed.is_some() && algorithm == Algorithm::Auto {
                let reason = "chosen once the flow has given its rows".to_owned();
                choice = Choice { algorithm, reason, ..choice };
            }
            let work = Work::Load { table: table.clone(), pin: pin.clone(), choice };
            let memory = sample.bytes.saturating_mul(2).saturating_add(BASE_MEMORY);
            let id = add(format!("load {table}"), level, Vec::from_iter(feed), memory, work);
            load_of.insert(table, id);
            all.push(id);
        }
        for &index in members.iter().filter(|&&index| !facts[index].references.is_empty()) {
            let table = facts[index].table.clone();
            let needs = checked[index].iter().map(|&at| load_of[&facts[at].table]).collect();
            let rows = checked[index].iter().map(|&table| facts[table].sample.new_rows);
            let memory = rows.fold(BASE_MEMORY, |memory, rows| {
                memory.saturating_add(rows.saturating_mul(BYTES_PER_CHECKED_ROW))
            });
            all.push(add(format!("check {table}"), level, needs, memory, Work::Check { table }));
        }
    }
    if inspection.is_repair {
        let work = Work::Repair { pin: inspection.pin.clone(), remove: None, plan: Box::default() };
        all.push(add("repair".to_owned(), levels.len() as u32, all.clone(), RUN_MEMORY, work));
    }
    let commit = Work::Commit { pin: inspection.pin.clone() };
    add("commit".to_owned(), levels.len() as u32, all, RUN_MEMORY, commit);

    let flows = (FIRST_COMPILED..).zip(cuts).map(|(id, cut)| {
        let reads = cut.reads.iter().map(|port| writer_of[port]);
        let needs: BTreeSet<_> = reads.chain(cut.awaits.iter().map(|it| load_of[it])).collect();
        Stage {
            id,
            name: format!("flow {}", cut.stage.outputs[0].node),
            level: 0,
            needs: needs.into_iter().collect(),
            memory: cut.memory.saturating_add(RUN_MEMORY),
            work: Work::Flow(cut.stage.clone()),
        }
    });
    flows.chain(stages).collect()
}

pub fn kind(work: &Work) -> &'static str {
    match work {
        Work::Inspect { .. } => "inspect",
        Work::Flow(_) => "flow",
        Work::Load { .. } => "load",
        Work::Check { .. } => "check",
        Work::Commit { .. } => "commit",
        Work::Repair { .. } => "repair",
        Work::Undo { .. } => "undo",
        Work::Erase { .. } => "erase",
        Work::Abandon { .. } => "abandon",
        Work::Answer(_) => "answer",
        Work::Append { .. } => "append",
    }
}
