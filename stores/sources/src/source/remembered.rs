//! Holds a snapshot to what the last load remembers of its settings.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use lockstep_plan::{Error, ReadOptions, Result, fold_name};

use super::mask::VARIABLE;
use super::retyping::type_named;
use super::{LearnedFormat, PriorLoad, Source};
use crate::scan::SourceColumn;

/// Applies the last load's `date_format` and `null`, unless this load has its own.
pub(super) fn apply_remembered(
    [old, new]: &mut [Source; 2],
    options: &mut ReadOptions,
    PriorLoad { reading, .. }: &PriorLoad,
) -> Result<()> {
    check_masks(old, new, reading)?;
    options.date_format = options.date_format.take().or(reading.date_format.clone());
    if reading.null_markers.is_empty() || !options.null.is_empty() {
        return Ok(());
    }
    let stored = old.columns.iter().map(|column| (fold_name(&column.name), column.typed.clone()));
    let read_as = (reading.columns.iter())
        .filter_map(|(name, it)| Some((name.clone(), type_named(it.read_as.as_ref()?)?)));
    let types: HashMap<_, _> = read_as.chain(stored).collect();
    for column in &mut new.columns {
        if types.get(&fold_name(&column.name)).is_some_and(|it| *it != DataType::Utf8) {
            column.null = reading.null_markers.clone();
        }
    }
    Ok(())
}

/// A column never holds both hashes and values, nor hashes of two keys.
fn check_masks(old: &Source, new: &Source, reading: &LearnedFormat) -> Result<()> {
    if reading.mask_check.as_ref().zip(new.mask_check.as_ref()).is_some_and(|(a, b)| a != b) {
        return Err(Error::input(format!("{VARIABLE} is not the key that the last load had"))
            .hint("set that key again; a new key needs a new table"));
    }
    let stored = old.name_index();
    let has_values = |it: &&SourceColumn| !it.typed.is_null() || it.untyped.is_some();
    for column in new.columns.iter().filter(has_values).filter(|it| stored.contains(&it.name)) {
        let (name, was_masked) =
            (&column.name, reading.column(&column.name).is_some_and(|it| it.masked));
        if was_masked && !column.is_masked {
            return Err(Error::input(format!("column `{name}` has been masked, and now is not"))
                .hint(format!("mask it again, with --mask '{name}'; or load into a new table")));
        }
        if !was_masked && column.is_masked && old.splits() > 0 {
            return Err(Error::input(format!(
                "column `{name}` is stored unmasked, and `mask` cannot take that back"
            ))
            .hint("load into a new table, and remove this one"));
        }
    }
    Ok(())
}
