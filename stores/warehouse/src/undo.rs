//! Chooses the load that an undo takes back, and the state that it restores.
//!
//! Rows and the last as-of go back. The key counters never do, so a number is never reused.

use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result, same_name};

use crate::ledger::{Action, Entry, TableRun, TableState, standing_entries};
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
            None => TableState {
                columns: Vec::new(),
                as_of: None,
                references: Vec::new(),
                ..state.clone()
            },
        };
    }
    match earlier.and_then(|mut earlier| earlier.reads.remove(plan)) {
        Some(reads) => entry.reads.insert(plan.to_owned(), reads),
        None => entry.reads.remove(plan),
    };
    Ok((undone, entry))
}

/// The plan's newest load that still stands.
fn last_load(warehouse: &dyn Warehouse, head: Option<&Entry>, plan: &str) -> Result<Entry> {
    let mut later = Vec::<Entry>::new();
    for entry in standing_entries(head.map_or(0, |head| head.number), |it| warehouse.entry(it)) {
        let entry = entry?;
        match entry.action {
            Action::Load { .. } if entry.plan == plan => {
                return later
                    .iter()
                    .try_for_each(|other| check_apart(&entry, other))
                    .map(|()| entry);
            }
            Action::Load { .. } => later.push(entry),
            Action::Undo { .. } | Action::Abort => {}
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
    for (ours, theirs) in entry.loads.iter().cartesian_product(&later.loads) {
        let (own, other) = (ours.counts, theirs.counts);
        let which = if same_name(&ours.table, &theirs.table) {
            "it".to_owned()
        } else if refers(theirs, ours) && own.inserted > 0 && other.inserted + other.updated > 0 {
            format!("its child {}", theirs.table)
        } else if refers(ours, theirs) && own.updated + own.deleted > 0 && other.deleted > 0 {
            format!("its parent {}", theirs.table)
        } else {
            continue;
        };
        return Err(Error::input(format!(
            "table {}: the plan `{}` has loaded {which} since, in run {}",
            ours.table, later.plan, later.number
        ))
        .hint("undo that plan first"));
    }
    Ok(())
}
