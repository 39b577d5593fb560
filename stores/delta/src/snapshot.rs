//! One version of a table as a snapshot that a diff can read.

use std::collections::HashMap;

use arrow::array::AsArray;
use arrow::compute::{cast, max};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use lockstep_plan::{Error, Result, same_name};

use crate::columns::DeltaColumn;
use crate::manifest::Manifest;
use lockstep_sources::source::{ParquetInput, Source, TypedSource};
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{DELETED_AT, Layout, Rows, Target, VALID_TO, has, position};

/// The old snapshot of a load, or every version for a repair.
pub fn old_side(table: &Location, manifest: &Manifest, target: &Target) -> Result<Source> {
    if manifest.is_blank() {
        return Ok(Source::empty(table.as_str()));
    }
    let end = (target.layout.versioned && target.repair.is_none()).then_some(VALID_TO);
    source(table, manifest, end, |column| Some(column.name()) != end)
}

/// The rows that people would call the table's contents, without Lockstep's own columns.
pub fn supplied_rows(table: &Location, manifest: &Manifest, layout: &Layout) -> Result<Source> {
    manifest.check_kept(table)?;
    let mut own = layout.own_columns();
    let end = if layout.versioned {
        // Rows can be left out by one column only, so here a soft delete shows as an update.
        own.retain(|name| name != DELETED_AT);
        Some(VALID_TO)
    } else {
        layout.soft_deletes.then_some(DELETED_AT)
    };
    source(table, manifest, end, |column| !has(&own, column.name()))
}

fn source(
    table: &Location,
    manifest: &Manifest,
    end: Option<&str>,
    wanted: impl Fn(&DeltaColumn) -> bool,
) -> Result<Source> {
    let files = manifest.files.iter().filter(|file| end.is_none() || file.has_current_rows());
    let files = files.map(|file| ParquetInput {
        untyped: Vec::new(),
        skip_where_set: end
            .filter(|end| *end != VALID_TO || file.closed > 0 || file.foreign)
            .map(str::to_owned),
        fingerprints: (file.fingerprints.as_ref())
            .map(|stored| PinnedFile::immutable(table.join(&stored.path), stored.size)),
        deleted: file.live(table).deleted,
        file: file.pin(table).into(),
    });
    let schema = read_schema(manifest.columns.iter().filter(|column| wanted(column)))?;
    Source::parquet(table.as_str(), files.collect(), Some(schema.into()))
}

/// Every row, closed versions too.
pub fn all_rows(table: &Location, manifest: &Manifest) -> Result<TypedSource> {
    TypedSource::parquet(
        table.as_str(),
        manifest.live_files(table),
        &read_schema(manifest.columns.iter())?,
    )
}

/// Every row of the files that `own` has and `other` lacks.
pub fn rows_only_in(table: &Location, own: &Manifest, other: &Manifest) -> Result<Rows> {
    let shared: HashMap<_, _> = other.files.iter().map(|it| (&it.path, &it.deleted)).collect();
    let mut own = own.clone();
    own.files.retain(|file| shared.get(&file.path) != Some(&&file.deleted));
    own.check_kept(table)?;
    let files = own.live_files(table);
    Ok(Rows { schema: read_schema(own.columns.iter())?.into(), files })
}

fn read_schema<'a>(columns: impl Iterator<Item = &'a DeltaColumn>) -> Result<Schema> {
    let fields = columns.map(|column| Ok(Field::new(column.name(), column.read_type()?, true)));
    Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
}

/// The highest surrogate key in the files that other programs wrote, which no counter has seen.
pub fn highest_foreign_surrogate(
    table: &Location,
    manifest: &Manifest,
    column: &str,
) -> Result<u64> {
    let mut highest = 0;
    for file in manifest.files.iter().filter(|file| file.foreign) {
        if !manifest.columns.iter().any(|stored| same_name(stored.name(), column)) {
            return Err(Error::input(format!("its rows have no surrogate key `{column}`"))
                .hint("load the table once without `surrogate_key`, and then add the setting"));
        }
        let reader = ParquetReader::open(&file.pin(table))?;
        let Some(column) = position(reader.schema(), column) else { continue };
        for group in 0..reader.metadata().num_row_groups() {
            reader.decode(group, &reader.fetch(group)?, Some(column), &mut |batch| {
                let numbers = cast(batch.column(0), &DataType::Int64).map_err(Error::input)?;
                highest = highest.max(max(numbers.as_primitive::<Int64Type>()).unwrap_or(0));
                Ok(())
            })?;
        }
    }
    Ok(highest as u64)
}
