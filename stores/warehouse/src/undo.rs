//! Chooses the entry that an undo takes back, and the state that it restores. A load that others
//! have followed is taken out by a repair instead.
//!
//! Rows and the last as-of go back. The key counters never do, so a number is never reused.

use chrono::SubsecRound;
use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result, same_name};
use lockstep_storage::Location;

use crate::ledger::{Action, Entry, TableRun, TableState, standing_entries};
use crate::load_times::{StandingLoad, standing_loads};
use crate::warehouse::Warehouse;

/// The load to take back, and the entry after `head` that [`Warehouse::undo`] is to create for it.
pub fn plan_undo(
    warehouse: &dyn Warehouse,
    head: Option<&Entry>,
    run: &str,
    plan: &str,
) -> Result<(Entry, Entry)> {
    let undone = last_load(warehouse, head, plan)?;
    let earlier = warehouse.entry(undone.number - 1)?;
    let action = Action::Undo { entry: undone.number, run: undone.run.clone() };
    let mut entry = Entry::after(head, run, plan, action);
    for load in &undone.loads {
        let Counts { inserted, updated, deleted, unchanged } = load.counts;
        entry.loads.push(TableRun {
            table: load.table.clone(),
            input: String::new(),
            counts: Counts { inserted: deleted, updated, deleted: inserted, unchanged },
            notes: Vec::new(),
            detail: Default::default(),
        });
        let Some(state) = entry.tables.get_mut(&load.table) else { continue };
        *state = match earlier.as_ref().and_then(|earlier| earlier.tables.get(&load.table)) {
            Some(before) => TableState { next_surrogate: state.next_surrogate, ..before.clone() },
            None => state.clone().never_loaded(),
        };
    }
    match earlier.and_then(|mut earlier| earlier.reads.remove(plan)) {
        Some(reads) => entry.reads.insert(plan.to_owned(), reads),
        None => entry.reads.remove(plan),
    };
    Ok((undone, entry))
}

/// How `undo --run` takes a load out.
pub enum Removal {
    /// It is the plan's last, and [`plan_undo`] puts back exactly what it replaced.
    Undo,
    Repair(Action, Vec<TableRemoval>),
}

pub struct TableRemoval {
    pub table: String,
    /// The load to take out is one of `loads`.
    pub load: StandingLoad,
    pub loads: Vec<StandingLoad>,
}

/// Finds what is left in the history of entry `number`. It may read changes into `scratch`.
pub fn plan_removal(
    warehouse: &dyn Warehouse,
    head: Option<&Entry>,
    plan: &str,
    number: u64,
    scratch: &Location,
) -> Result<Removal> {
    let refusal =
        |why: String| Error::input(why).hint("`lockstep ledger WAREHOUSE` lists the runs");
    let entry = head.filter(|head| number <= head.number).map(|_| warehouse.entry(number));
    let Some((head, entry)) = head.zip(entry.transpose()?.flatten()) else {
        return Err(refusal(format!("{} has no run {number}", warehouse.label())));
    };
    if entry.plan != plan {
        return Err(refusal(format!("run {number} is of the plan `{}`, not `{plan}`", entry.plan)));
    }
    let is_last = last_load(warehouse, Some(head), plan).is_ok_and(|last| last.number == number);
    let as_of = match entry.action {
        Action::Load { as_of } => as_of.trunc_subsecs(6),
        Action::Remove { .. } if is_last => return Ok(Removal::Undo),
        _ => return Err(refusal(format!("run {number} is no load"))),
    };
    let (mut tables, mut successor) = (Vec::new(), None);
    for TableRun { table, .. } in &entry.loads {
        let loads = standing_loads(warehouse, head, table)?;
        let at_its_time = || loads.iter().filter(|load| load.as_of == as_of);
        match at_its_time().find(|load| load.entry == number).cloned() {
            Some(load) => tables.push(TableRemoval { table: table.clone(), load, loads }),
            None => successor = at_its_time().map(|load| load.entry).next_back().or(successor),
        }
    }
    let is_kept = |load: &TableRun| warehouse.change_set(&entry, &load.table, scratch).is_ok();
    // Whether its night is left or not must not depend on what has been cleaned up.
    let has_replaced = tables.iter().any(|it| it.load.has_replaced);
    if is_last && !has_replaced && (number == head.number || entry.loads.iter().all(is_kept)) {
        return Ok(Removal::Undo);
    }
    match successor.filter(|_| tables.is_empty()) {
        Some(later) => {
            Err(Error::input(format!("run {later} has replaced the load of run {number}"))
                .hint(format!("to take that time out of the history, give --run {later}")))
        }
        None if tables.is_empty() => Err(refusal(format!("run {number} has been undone already"))),
        None => Ok(Removal::Repair(Action::Remove { entry: number, run: entry.run }, tables)),
    }
}

/// The plan's newest load or removal that still stands.
fn last_load(warehouse: &dyn Warehouse, head: Option<&Entry>, plan: &str) -> Result<Entry> {
    let mut later = Vec::<Entry>::new();
    for entry in standing_entries(head.map_or(0, |head| head.number), |it| warehouse.entry(it)) {
        let entry = entry?;
        match entry.action {
            Action::Load { .. } | Action::Remove { .. } if entry.plan == plan => {
                return later
                    .iter()
                    .try_for_each(|other| check_apart(&entry, other))
                    .map(|()| entry);
            }
            Action::Load { .. } | Action::Remove { .. } => later.push(entry),
            Action::Undo { .. } | Action::Erase | Action::Abort => {}
        }
    }
    Err(Error::input(format!("{} has no load of the plan `{plan}` to undo", warehouse.label()))
        .hint("`lockstep ledger WAREHOUSE` lists its runs"))
}

/// Refuses if `later` loaded one of the same tables, or rows that the undo could leave as orphans.
fn check_apart(entry: &Entry, later: &Entry) -> Result<()> {
    let refers = |child: &TableRun, parent: &TableRun| {
        later.table(&child.table).is_some_and(|(_, state)| state.refers_to(&parent.table))
    };
    // Whether rows of `facts` may point at surrogate keys that `dimension` gave out.
    let points_at = |facts: &TableRun, dimension: &TableRun| {
        let state = |load: &TableRun| later.table(&load.table).map(|(_, state)| state);
        let Some((ours, theirs)) = state(facts).zip(state(dimension)) else { return false };
        let links = later.links_of(&ours.links, &ours.references);
        (theirs.layout.versioned || dimension.counts.inserted > 0)
            && links.iter().any(|link| same_name(&link.table, &dimension.table))
    };
    for (ours, theirs) in entry.loads.iter().cartesian_product(&later.loads) {
        let (own, other) = (ours.counts, theirs.counts);
        let which = if same_name(&ours.table, &theirs.table) {
            "it".to_owned()
        } else if refers(theirs, ours) && own.inserted > 0 && other.inserted + other.updated > 0 {
            format!("its child {}", theirs.table)
        } else if own.changed().min(other.changed()) > 0
            && (points_at(theirs, ours) || (points_at(ours, theirs) && later.is_repair()))
        {
            format!("{}, which shares surrogate keys with it,", theirs.table)
        } else if refers(ours, theirs) && own.updated + own.deleted > 0 && other.deleted > 0 {
            format!("its parent {}", theirs.table)
        } else {
            continue;
        };
        return Err(Error::input(format!(
            "table {}: the plan `{}` has loaded {which} since, in run {}",
            ours.table, later.plan, later.number
        ))
        .hint(format!(
            "undo that plan first, or take the load out of the history with --run {}",
            entry.number
        )));
    }
    Ok(())
}
