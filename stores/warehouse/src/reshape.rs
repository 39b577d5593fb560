//! Changes of a table's shape that are no change of its rows, and so open no version.
//!
//! A column is renamed, or a surrogate key added, in every stored row before the snapshot is
//! compared. A new column that is backfilled is merely not tracked on the night that it arrives.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use lockstep_plan::{Error, History, Result};
use lockstep_sources::source::{Conversion, TypedSource};
use lockstep_storage::Location;
use lockstep_storage::parquet_io::ParquetWriter;

use crate::erased_keys::column_names;
use crate::guards::no_column;
use crate::layout::previous_column;
use crate::renames::rename;
use crate::target::{Reshape, Target, has};

/// Gives `target` its [`Reshape`], and the columns that the table has after it.
pub fn plan_reshape(target: &mut Target) -> Result<()> {
    let Target { apply, layout, supplied, existing, before, reshape, as_of, .. } = target;
    let Some(stored) = existing.as_mut().map(|it| &mut it.columns).filter(|it| !it.is_empty())
    else {
        return Ok(());
    };
    for (new, old) in &apply.renamed_from {
        match (has(stored, old), has(stored, new)) {
            (false, false) => return Err(no_column("renamed_from", old, stored)),
            (true, false) if !has(supplied, new) => {
                return Err(no_column("renamed_from", new, supplied));
            }
            (true, false) => {}
            (true, true) if !has(supplied, old) => {
                return Err(Error::input(format!(
                    "`{old}` cannot become `{new}`, since the table has both"
                ))
                .hint(format!(
                    "undo the load that added `{new}`, or remove it from `renamed_from`"
                )));
            }
            (_, true) => continue,
        }
        let previous =
            has(&layout.previous, new).then(|| (previous_column(old), previous_column(new)));
        for (old, new) in [(old.clone(), new.clone())].into_iter().chain(previous) {
            if has(stored, &old) {
                rename(stored, &old, &new);
                reshape.renamed.push((old, new));
            }
        }
    }
    let Some(before) = before else { return Ok(()) };
    reshape.numbered = layout.surrogate_key.clone().filter(|name| !has(stored, name));
    stored.extend(reshape.numbered.clone());

    if let Some(name) = apply.backfill.iter().find(|it| !has(supplied, it) && !has(stored, it)) {
        return Err(no_column("backfill", name, supplied));
    }
    if Some(*as_of) < before.as_of {
        // A late snapshot has no values for the current versions.
        return Ok(());
    }
    // A column that was only missing for some nights is not new.
    let is_new = |name: &str| {
        !(has(&before.columns, name) || (apply.allow_missing_columns && has(stored, name)))
    };
    reshape.backfilled = apply.backfill.iter().filter(|it| is_new(it)).cloned().collect();
    apply.history = untracked(&apply.history, supplied, &reshape.backfilled);
    Ok(())
}

/// The `history` of a night whose `supplied` columns include some that are `backfilled`.
pub(crate) fn untracked(history: &History, supplied: &[String], backfilled: &[String]) -> History {
    let tracked = match history {
        History::All if !backfilled.is_empty() => supplied,
        History::Columns(names) => names,
        _ => return history.clone(),
    };
    History::Columns(tracked.iter().filter(|it| !has(backfilled, it)).cloned().collect())
}

/// Writes `stored`, which is every row of the table, in the shape that `target` gives it.
pub(crate) fn reshaped(target: &mut Target, stored: &TypedSource) -> Result<Conversion> {
    let Reshape { renamed, numbered, .. } = &target.reshape;
    let mut names = column_names(stored.schema());
    renamed.iter().for_each(|(old, new)| rename(&mut names, old, new));
    let file = target.scratch.join("reshaped.parquet");
    let numbers = numbered.as_deref().map(|name| (name, &mut target.next_surrogate));
    copy_rows(stored, &names, numbers, &file)
}

/// Copies `rows` to `file` under other `names`. `numbers` adds a column that a counter fills.
pub(crate) fn copy_rows(
    rows: &TypedSource,
    names: &[String],
    mut numbers: Option<(&str, &mut u64)>,
    file: &Location,
) -> Result<Conversion> {
    let fields = rows.schema().fields().iter().zip(names);
    let fields = fields.map(|(field, name)| Field::new(name, field.data_type().clone(), true));
    let number = numbers.as_ref().map(|(name, _)| Field::new(*name, DataType::Int64, true));
    let schema = Arc::new(Schema::new(fields.chain(number).collect_vec()));
    let (mut writer, all) =
        (ParquetWriter::new(file, schema.clone())?, (0..names.len()).collect_vec());
    for split in 0..rows.splits() {
        rows.read(split, &all, false, |marks, mut columns| {
            if let Some((_, next)) = &mut numbers {
                let first = **next as i64;
                **next += marks.len() as u64;
                columns.push(Arc::new(Int64Array::from_iter_values(first..**next as i64)));
            }
            writer.write(&RecordBatch::try_new(schema.clone(), columns).map_err(Error::bug)?)
        })?;
    }
    Ok(Conversion { schema, file: writer.finish()?, columns: Vec::new(), notes: Vec::new() })
}
