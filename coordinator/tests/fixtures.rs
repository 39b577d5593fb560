//! Plans, workers and outputs for a scheduler that runs without any data.

use lockstep_coordinator::scheduler::{Action, RunRequest, StateRecords, StateWrite};
use lockstep_plan::{
    Apply, Handle, Inspection, Loaded, Objective, Origin, Output, PairSample, Plan, Read,
    Reference, TableFacts, TableLoad,
};
use lockstep_proto::session::WorkerInfo;

pub const BUILD: &str = "this";
pub const MIB: u64 = 1 << 20;

/// Each table is a name and its parents. A name that starts with `big` has a million rows.
pub fn request(id: &str, warehouse: &str, tables: &[(&str, &[&str])]) -> RunRequest {
    let table = |(name, parents): &(&str, &[&str])| {
        let reference = |parent: &&str| Reference {
            columns: vec!["parent".to_owned()],
            parent: (*parent).to_owned(),
            ..Reference::default()
        };
        let references = parents.iter().map(reference).collect();
        TableLoad {
            read: Read { origin: Origin::Files("/in".to_owned()), options: Default::default() },
            compare: Default::default(),
            apply: Apply { table: (*name).to_owned(), references, ..Default::default() },
        }
    };
    let tables = tables.iter().map(table).collect();
    RunRequest {
        request_id: id.to_owned(),
        action: Action::Load,
        plan: Plan::from_tables(id.to_owned(), Some(warehouse.to_owned()), tables),
        had_passwords: false,
        as_of: None,
        dry_run: false,
        allow_deletes: false,
        allow_stale: false,
        restate: false,
        undo_entry: None,
        memory: None,
        trigger: Default::default(),
    }
}

pub fn objectives(texts: &[&str]) -> Vec<Objective> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

pub fn worker(id: &str, cores: u32, memory: u64) -> WorkerInfo {
    WorkerInfo { id: id.to_owned(), url: id.to_owned(), build: BUILD.to_owned(), cores, memory }
}

pub fn inspected(plan: &Plan, pin: Handle) -> Output {
    let (tables, flows) = (plan.tables().unwrap(), Default::default());
    let facts = |TableLoad { apply, .. }: &TableLoad| {
        let rows = if apply.table.starts_with("big") { 1_000_000 } else { 10 };
        TableFacts {
            table: apply.table.clone(),
            references: apply.references.clone(),
            sample: PairSample {
                old_rows: rows,
                new_rows: rows,
                bytes: rows * 200,
                ..Default::default()
            },
            pin: pin.clone(),
        }
    };
    Output::Inspected(Inspection {
        is_repair: false,
        deliveries: Default::default(),
        tables: tables.iter().map(facts).collect(),
        pin,
        flows,
        range_start: None,
    })
}

pub fn loaded(table: &str, staged: Handle) -> Output {
    let (counts, notes, shares) = Default::default();
    Output::Loaded(Loaded { table: table.to_owned(), counts, notes, shares, staged, chosen: None })
}

pub fn apply(records: &mut StateRecords, writes: impl IntoIterator<Item = StateWrite>) {
    for write in writes {
        match write {
            StateWrite::Put { key, value } => drop(records.insert(key, value)),
            StateWrite::Purge => {}
            StateWrite::Delete { prefix } => records.retain(|key, _| !key.starts_with(&prefix)),
        }
    }
}
