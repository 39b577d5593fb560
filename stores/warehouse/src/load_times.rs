//! Which snapshots a table's history is made of, and for which times they were loaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, SubsecRound, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crate::backend::Store;
use crate::ledger::{Action, Entry, LoadRecord, LoadShape, standing_entries};

/// A snapshot that is part of a table's history.
#[derive(Clone, Debug)]
pub struct StandingLoad {
    /// The ledger entry that loaded it.
    pub entry: u64,
    pub as_of: DateTime<Utc>,
    /// The `where` of a partial snapshot.
    pub covers: Option<String>,
    /// Ledger format 1 did not record `covers`.
    pub is_cover_known: bool,
    /// It wrote no row outside `covers`. This is known only of tables without history.
    pub keeps_to_where: bool,
    pub shape: Arc<LoadShape>,
    /// The new columns whose values opened no versions.
    pub backfilled: Vec<String>,
    /// It took the place of another snapshot of the same time.
    pub has_replaced: bool,
}

/// A table's load times at `head`: the `--as-of` of each snapshot in its history, oldest first and
/// each once. Loads that were undone or taken out are left out. A table that was never loaded has none.
pub fn load_times(store: &dyn Store, head: &Entry, table: &str) -> Result<Vec<DateTime<Utc>>> {
    Ok(standing_loads(store, head, table)?.into_iter().map(|load| load.as_of).dedup().collect())
}

/// The loads behind [`load_times`], in the same order. Several partial snapshots may share a time.
pub fn standing_loads(store: &dyn Store, head: &Entry, table: &str) -> Result<Vec<StandingLoad>> {
    let (mut by_time, mut shape) = (BTreeMap::<_, Vec<StandingLoad>>::new(), Arc::default());
    let (renames, state) = (head.renames_of(table), head.table(table));
    let today = state.map_or(&[][..], |(_, state)| &state.columns);
    for (entry, (record, is_cover_known)) in records(store, head, table)? {
        let LoadRecord {
            as_of, covers, keeps_to_where, shape: own_shape, backfilled, removes, ..
        } = record;
        let with_todays_names =
            |it: LoadShape| LoadShape { columns: renames.current(&it.columns, today), ..it };
        shape = own_shape.map(with_todays_names).map_or(shape, Arc::new);
        if !removes.is_empty() {
            by_time.values_mut().for_each(|loads| loads.retain(|it| !removes.contains(&it.entry)));
        }
        let Some(as_of) = as_of else { continue };
        let loads = by_time.entry(as_of).or_default();
        let has_replaced = !removes.is_empty() || (covers.is_none() && !loads.is_empty());
        if covers.is_none() {
            loads.clear();
        }
        let shape = shape.clone();
        loads.push(StandingLoad {
            entry,
            as_of,
            covers,
            is_cover_known,
            keeps_to_where,
            shape,
            backfilled: renames.current(&backfilled, today),
            has_replaced,
        });
    }
    Ok(by_time.into_values().flatten().collect())
}

/// Every record of the table's log by its entry, with whether the log really has it.
fn records(
    store: &dyn Store,
    head: &Entry,
    table: &str,
) -> Result<BTreeMap<u64, (LoadRecord, bool)>> {
    let page_of = |entry: &Entry| {
        let loaded = entry.table(table).filter(|(_, state)| state.as_of.is_some());
        loaded.map(|(_, state)| (entry.number, state.loads.clone()))
    };
    let (mut records, mut page) = (BTreeMap::new(), page_of(head));
    while let Some((number, log)) = page {
        if log.records.is_empty() {
            for entry in standing_entries(number, |number| store.entry(number)) {
                records.extend(unlogged_record(&entry?, table));
            }
        }
        records.extend(log.records.into_iter().map(|(entry, record)| (entry, (record, true))));
        let earlier = log.earlier.filter(|earlier| *earlier < number);
        page = earlier.map(|it| required_entry(store, it)).transpose()?.as_ref().and_then(page_of);
    }
    Ok(records)
}

fn unlogged_record(entry: &Entry, table: &str) -> Option<(u64, (LoadRecord, bool))> {
    let Action::Load { as_of } = entry.action else { return None };
    let (_, state) = entry.load(table).and(entry.table(table))?;
    let shape = LoadShape { columns: state.columns.clone(), versioned: state.layout.versioned };
    let (as_of, shape) = (Some(as_of.trunc_subsecs(6)), Some(shape));
    Some((entry.number, (LoadRecord { as_of, shape, ..LoadRecord::default() }, false)))
}

/// An entry that a later one names.
pub(crate) fn required_entry(store: &dyn Store, number: u64) -> Result<Entry> {
    store.entry(number)?.ok_or_else(|| {
        Error::input(format!("{} lacks ledger entry {number}", store.label()))
            .hint("restore it from a backup")
    })
}
