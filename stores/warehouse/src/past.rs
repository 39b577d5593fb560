//! Reads a table's past: what a run did to its stored rows, and where its rows of some time are.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use chrono::{DateTime, Utc};
use lockstep_diff::values::{common_type, plain_type};
use lockstep_plan::{CompareOptions, Error, ReadOptions, Result, same_name};
use lockstep_sources::source::{Pair, TypedSource};
use lockstep_storage::{Location, TableFile};

use crate::backend::Rows;
use crate::erased_keys::column_names;
use crate::layout::VALID_FROM;
use crate::ledger::Entry;
use crate::load_times::standing_loads;
use crate::reshape::copy_rows;
use crate::target::has;
use crate::warehouse::Warehouse;

/// Two snapshots whose diff is what `entry` did to a table's stored rows, each of which is known by
/// its key and its `_valid_from`. `today` has the table's columns at `head`, whose names they get.
pub fn stored_changes(
    warehouse: &dyn Warehouse,
    [entry, head]: [&Entry; 2],
    table: &str,
    today: &Schema,
    scratch: &Location,
) -> Result<Option<Pair>> {
    let Some(mut sides) = warehouse.stored_change_set(entry, table, scratch)? else {
        return Ok(None);
    };
    let (renames, today) = (head.renames_of(table), column_names(today));
    let mut fields = Vec::<Field>::new();
    for (at, side) in sides.iter_mut().enumerate().rev() {
        let (stored, file) =
            (column_names(&side.schema), scratch.join(format_args!("renamed-{at}")));
        let names = renames.current(&stored, &today);
        if names != stored {
            let rows = TypedSource::parquet(table, side.files.clone(), &side.schema)?;
            let copy = copy_rows(&rows, &names, None, &file)?;
            *side = Rows { schema: copy.schema, files: TableFile::whole([copy.file]) };
        }
        for field in side.schema.fields().iter().filter(|_| !side.files.is_empty()) {
            let own = plain_type(field.data_type());
            match fields.iter_mut().find(|it| same_name(it.name(), field.name())) {
                Some(known) => known.set_data_type(common_type(known.data_type(), &own)),
                None => fields.push(Field::new(field.name(), own, true)),
            }
        }
    }
    if fields.is_empty() {
        return Ok(None);
    }
    let schema = Arc::new(Schema::new(fields));
    let key = entry.tables.get(table).map_or(&[][..], |state| &state.layout.key);
    let mut key = renames.current(key, &today);
    if has(&column_names(&schema), VALID_FROM) && !has(&key, VALID_FROM) {
        key.push(VALID_FROM.to_owned());
    }
    let open = |side: Rows| TypedSource::parquet(table, side.files, &schema);
    let [before, after] =
        sides.map(|side| open(side).map(|it| it.into_source(schema.fields().len())));
    let compare = CompareOptions { key, ..CompareOptions::default() };
    Pair::new(before?, after?, &ReadOptions::default(), &compare).map(Some)
}

/// Where a table's rows of some time are found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowsAsOf {
    /// They are its versions that were valid then.
    Versions,
    /// They are all the rows that this run left.
    Run(u64),
    /// The time lies before its first snapshot.
    Nowhere,
}

/// `newest` is the last entry that counts.
pub fn rows_as_of(
    warehouse: &dyn Warehouse,
    newest: &Entry,
    table: &str,
    time: DateTime<Utc>,
) -> Result<RowsAsOf> {
    let loads = standing_loads(warehouse, newest, table)?;
    // History that was turned on later starts with the last snapshot before that.
    let start = loads.iter().rfind(|load| !load.shape.versioned).map(|load| load.as_of);
    let is_versioned = newest.table(table).is_some_and(|(_, state)| state.layout.versioned);
    if is_versioned && start.is_none_or(|start| start <= time) {
        return Ok(RowsAsOf::Versions);
    }
    let (earlier, later) = loads.split_at(loads.partition_point(|load| load.as_of <= time));
    match earlier.last() {
        None => Ok(RowsAsOf::Nowhere),
        Some(_) if later.is_empty() => Ok(RowsAsOf::Run(newest.number)),
        Some(load) if later.iter().all(|it| it.entry > load.entry) => Ok(RowsAsOf::Run(load.entry)),
        Some(load) => Err(Error::input(format!(
            "table {table} has no history of that time, and its snapshot came late, in run {}",
            load.entry
        ))
        .hint("leave the table out of the query, or give another time")),
    }
}
