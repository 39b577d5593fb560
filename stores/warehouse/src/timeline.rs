//! Finds the stored versions of one key.

use std::slice;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, concat_batches, sort_to_indices, take_record_batch};
use itertools::Itertools;
use lockstep_plan::{Error, Result, same_name};
use lockstep_sources::source::TypedSource;
use lockstep_storage::Location;

use crate::editor::select;
use crate::erased_keys::KeyKind;
use crate::layout::{Layout, VALID_FROM};
use crate::target::position;
use crate::warehouse::Warehouse;

/// The newest `most` rows whose key's columns have `values`, newest first.
pub fn versions_of(
    warehouse: &dyn Warehouse,
    (table, layout): (&String, &Layout),
    values: &[ArrayRef],
    most: usize,
    scratch: &Location,
) -> Result<RecordBatch> {
    let rows = warehouse.read(None, slice::from_ref(table), scratch)?.pop();
    let rows = rows.ok_or_else(|| Error::bug("a table was not read"))?;
    let rows = TypedSource::parquet(&format!("table {table}"), rows.files, &rows.schema)?;
    let (schema, kinds) = (rows.schema(), warehouse.key_kinds(table)?);
    let key = layout.key.iter().filter_map(|name| position(schema, name)).collect_vec();
    if key.len() != values.len() {
        return Err(Error::input(format!("the key of {table} is ({})", layout.key.join(", ")))
            .hint("give a value for each of its columns"));
    }
    let kind = |&at: &usize| {
        let given = kinds.iter().find(|(name, _)| same_name(name, schema.field(at).name()));
        given.map_or(KeyKind::of(schema.field(at).data_type()), |(_, kind)| *kind)
    };
    let kinds = key.iter().map(kind).collect_vec();
    let spell = |values: &[ArrayRef]| {
        kinds
            .iter()
            .zip(values)
            .map(|(kind, values)| kind.spell(values))
            .collect::<Result<Vec<_>>>()
    };
    let wanted = spell(values)?;
    let matching = |key: &[ArrayRef]| {
        let mut all = BooleanBuffer::new_set(key.first().map_or(0, |it| it.len()));
        for (cells, wanted) in spell(key)?.iter().zip(&wanted) {
            let wanted = wanted.iter().next().flatten();
            all = &all & &cells.iter().map(|cell| cell == wanted).collect();
        }
        Ok::<_, Error>(all)
    };

    let (all, mut found) =
        ((0..schema.fields().len()).collect_vec(), RecordBatch::new_empty(schema.clone()));
    for split in 0..rows.splits() {
        let mut has_key = false;
        rows.read(split, &key, false, |_, key| {
            matching(&key).map(|it| has_key |= it.count_set_bits() > 0)
        })?;
        if has_key {
            rows.read(split, &all, false, |_, columns| {
                let chosen = matching(&key.iter().map(|&at| columns[at].clone()).collect_vec())?;
                let batch = RecordBatch::try_new(schema.clone(), columns).map_err(Error::bug)?;
                found = newest(&found, &select(&batch, &chosen)?, most).map_err(Error::bug)?;
                Ok(())
            })?;
        }
    }
    Ok(found)
}

fn newest(
    some: &RecordBatch,
    more: &RecordBatch,
    most: usize,
) -> arrow::error::Result<RecordBatch> {
    let rows = concat_batches(some.schema_ref(), [some, more])?;
    let Some(start) = position(rows.schema_ref(), VALID_FROM) else {
        return Ok(rows.slice(0, most.min(rows.num_rows())));
    };
    let order = SortOptions { descending: true, nulls_first: false };
    take_record_batch(&rows, &sort_to_indices(rows.column(start), Some(order), Some(most))?)
}
