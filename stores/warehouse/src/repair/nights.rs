//! Places a repair among a table's loads, and says what the stored history cannot tell.

use chrono::SubsecRound;
use itertools::Itertools;
use lockstep_plan::{Apply, CompareOptions, Error, History, Result, RunContext, fold_name};

use crate::backend::Store;
use crate::guards::{columns, shown_time};
use crate::ledger::{Entry, LoadRecord, TableState};
use crate::load_times::{StandingLoad, required_entry, standing_loads};
use crate::repair_plan::{LaterNight, Repair, RepairKind};
use crate::target::{Target, has};

/// Whether loading this table makes `run` a repair. A second whole snapshot for the newest time
/// does so unasked, since it may take back what the first one changed.
pub fn repairs_history(run: &RunContext, head: Option<&Entry>, apply: &Apply) -> bool {
    let Some((_, state)) = head.and_then(|head| head.table(&apply.table)) else { return false };
    let as_of = Some(apply.as_of.unwrap_or(run.as_of).trunc_subsecs(6));
    match run.restate {
        true => as_of <= state.as_of,
        false => as_of == state.as_of && state.layout.versioned && apply.covers.is_none(),
    }
}

/// Makes `target` a repair, in a run that is one, unless it has no past to repair.
pub fn make_restatement(
    store: &dyn Store,
    head: &Entry,
    run: &RunContext,
    target: &mut Target,
    compare: &CompareOptions,
) -> Result<()> {
    let Some(before) = &target.before else { return Ok(()) };
    let (as_of, is_late) = (target.as_of, Some(target.as_of) < before.as_of);
    if before.layout.own_columns() != target.layout.own_columns() {
        if !(run.restate && is_late) {
            return Ok(());
        }
        return Err(Error::input("a late snapshot cannot change which columns Lockstep fills")
            .hint(
                "restate it with the table's earlier settings, or load the newest snapshot first",
            ));
    }
    let stored = target.existing.as_ref().map_or(&[][..], |found| &found.columns);
    if !run.restate && (is_late || target.supplied.iter().any(|name| !has(stored, name))) {
        return Ok(());
    }
    let loads = standing_loads(store, head, target.table())?;
    let mut removes = Vec::new();
    for load in loads.iter().filter(|load| load.as_of == as_of) {
        // Plans that each load a part of the table may share a time, as may partial deliveries.
        if target.apply.covers.is_none()
            || (run.restate && required_entry(store, load.entry)?.plan == run.plan)
        {
            removes.push(load.entry);
        }
    }
    let mut repair = among(&loads, target, compare, RepairKind::Restate, removes);
    if let Some(last) = loads.iter().rfind(|load| load.as_of <= as_of) {
        let entry = required_entry(store, last.entry)?;
        let export = entry.table(target.table()).map(|(_, state)| state.export.clone());
        repair.last_export = export.unwrap_or_default();
    }
    repair.last_export.greatest_shrink = before.export.greatest_shrink;
    let placed = match (repair.removes.last(), repair.later.first()) {
        (Some(entry), _) => Some(format!("the snapshot replaces that of run {entry}")),
        (None, next) => next.map(|it| format!("slotted in before {}", shown_time(it.as_of))),
    };
    repair.notes.splice(0..0, placed.filter(|_| run.restate));
    target.start_repair(repair);
    Ok(())
}

/// Makes `target` the removal of one of its `loads`, and gives it that load's time.
pub fn make_removal(
    loads: &[StandingLoad],
    load: &StandingLoad,
    target: &mut Target,
    compare: &CompareOptions,
) {
    target.as_of = load.as_of;
    let mut repair = among(loads, target, compare, RepairKind::Remove, vec![load.entry]);
    if load.is_cover_known {
        target.apply.covers.clone_from(&load.covers);
    }
    if load.has_replaced {
        repair.notes.push("the snapshot that this one replaced does not come back".to_owned());
    }
    if repair.shares_time {
        let note = "other snapshots share its time, so only the rows under its `where` go back";
        repair.notes.push(note.to_owned());
    }
    target.start_repair(repair);
}

/// Makes `target` a repair that only follows the tables whose versions it points at.
pub fn make_follower(target: &mut Target) {
    target.start_repair(Repair::default());
}

fn among(
    loads: &[StandingLoad],
    target: &Target,
    compare: &CompareOptions,
    kind: RepairKind,
    removes: Vec<u64>,
) -> Repair {
    let as_of = target.as_of;
    // History that was turned on later starts with the last load before that.
    let start = loads.iter().rfind(|load| !load.shape.versioned).map(|load| load.as_of);
    let staying = loads.iter().filter(|load| {
        let is_history =
            load.shape.versioned == target.layout.versioned || Some(load.as_of) == start;
        is_history && !removes.contains(&load.entry)
    });
    let staying = staying.collect_vec();
    let stored = target.existing.as_ref().map_or(&[][..], |found| &found.columns);
    let is_known = |name: &String| has(stored, name) || target.supplies(name);
    let shapes = loads.iter().map(|load| &load.shape).dedup();
    let loaded_columns = distinct(shapes.flat_map(|it| &it.columns).chain(&target.supplied));
    let loaded_columns = loaded_columns.into_iter().filter(is_known).collect_vec();

    let night = |loads: &[&StandingLoad]| {
        let covers = loads.iter().map(|load| {
            let covers = if load.is_cover_known { &load.covers } else { &target.apply.covers };
            covers.as_ref().map(|condition| format!("({condition})"))
        });
        let columns = distinct(loads.iter().flat_map(|load| &load.shape.columns));
        LaterNight {
            as_of: loads[0].as_of,
            backfilled: distinct(loads.iter().flat_map(|load| &load.backfilled)),
            leaves_others: target.layout.versioned || loads.iter().all(|load| load.keeps_to_where),
            // A night with a column that the table has since lost may have had any of today's.
            columns: if columns.iter().all(is_known) { columns } else { loaded_columns.clone() },
            covers: covers.collect::<Option<Vec<_>>>().map(|all| all.join(" or ")),
        }
    };
    let nights = || staying.chunk_by(|a, b| a.as_of == b.as_of);
    let after = || nights().filter(|loads| loads[0].as_of > as_of);
    let later = after().map(night).dedup_by(|a, b| {
        a.has_columns_of(b) && a.covers == b.covers && a.leaves_others == b.leaves_others
    });
    let later = later.collect_vec();
    let last = loads.iter().rfind(|load| load.as_of <= as_of).map(|load| &load.shape.columns);
    let is_expected =
        |name: &&String| is_known(name) && later.first().is_none_or(|it| has(&it.columns, name));

    let replaced = loads.iter().filter(|load| removes.contains(&load.entry));
    let is_lacking = |name: &String| is_known(name) && !target.supplies(name);

    let mut repair = Repair {
        kind,
        revisits_all: kind == RepairKind::Remove
            || replaced.flat_map(|it| &it.shape.columns).any(is_lacking),
        shares_time: staying.iter().any(|load| load.as_of == as_of),
        first: loads.first().map_or(as_of, |load| load.as_of),
        after_next: after().nth(1).map(|loads| loads[0].as_of),
        expected_columns: last.into_iter().flatten().filter(is_expected).cloned().collect(),
        ignore: compare.ignore.clone(),
        tolerance: compare.tolerance,
        removes,
        later,
        loaded_columns,
        ..Repair::default()
    };
    if !staying.is_empty() && (repair.is_late() || kind == RepairKind::Remove) {
        repair.notes = unknowns(&repair, target);
    }
    repair
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    names.unique_by(|name| fold_name(name)).sorted().cloned().collect()
}

/// Where the result may differ from that of loading the nights in order.
fn unknowns(repair: &Repair, target: &Target) -> Vec<String> {
    if !target.layout.versioned {
        let is_partial = repair.is_late() && repair.later.iter().all(|night| night.leaves_others);
        let rows = match is_partial && repair.kind == RepairKind::Restate {
            true => "the rows that later snapshots cover",
            false => "its rows",
        };
        return vec![format!("the table keeps no history, so {rows} keep their newer values")];
    }
    let mut notes = Vec::new();
    if let History::Columns(tracked) = &target.apply.history {
        let lists = [tracked, &target.layout.key, &repair.ignore];
        let is_overwritten = |name: &&String| !lists.iter().any(|list| has(list, name));
        let overwritten = repair.loaded_columns.iter().filter(is_overwritten).collect_vec();
        if !overwritten.is_empty() {
            let columns = columns(overwritten);
            notes.push(format!("no history is kept of {columns}, where newer values stay"));
        }
    }
    if repair.later.iter().any(|night| night.covers.is_some()) {
        let note = "outside their `where`, later snapshots count only for the rows they changed";
        notes.push(note.to_owned());
    }
    notes
}

/// The state that a repair without a snapshot leaves a table in, but for its counter of keys.
pub fn state_after(store: &dyn Store, head: &Entry, target: &Target) -> Result<TableState> {
    let (before, repair) = (target.before.as_ref().zip(target.repair.as_ref()))
        .ok_or_else(|| Error::bug("a table that was never loaded is repaired"))?;
    let mut state = before.clone();
    if repair.kind != RepairKind::Remove {
        return Ok(state);
    }
    let record =
        LoadRecord { removes: repair.removes.clone(), is_repair: true, ..LoadRecord::default() };
    state.loads = before.loads.with(target.entry, record);
    if repair.is_late() {
        return Ok(state);
    }
    let loads = standing_loads(store, head, target.table())?;
    let Some(newest) = loads.iter().rfind(|load| !repair.removes.contains(&load.entry)) else {
        return Ok(state.never_loaded());
    };
    state.as_of = Some(newest.as_of);
    state.columns.retain(|name| has(&newest.shape.columns, name));
    if let Some((_, then)) = required_entry(store, newest.entry)?.table(target.table()) {
        state.export = then.export.clone();
    }
    Ok(state)
}
