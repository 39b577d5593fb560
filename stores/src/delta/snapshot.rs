//! One version of a table as a snapshot that a diff can read.

use arrow::array::AsArray;
use arrow::compute::{cast, max};
use arrow::datatypes::{DataType, Int64Type};
use lockstep_plan::{Error, Result};

use super::columns::{Column, Holds, table_schema};
use super::manifest::Manifest;
use crate::parts::PartReader;
use crate::source::{ParquetInput, Source, Untyped};
use crate::storage::{Location, PinnedFile};
use crate::warehouse::{DELETED_AT, Layout, VALID_TO, has, position};

/// The old snapshot of a load.
pub fn current_rows(
    table: &Location,
    manifest: Option<&Manifest>,
    layout: &Layout,
) -> Result<Source> {
    let Some(manifest) = manifest.filter(|manifest| !manifest.is_blank()) else {
        return Ok(Source::empty(table.as_str()));
    };
    let end = layout.versioned.then_some(VALID_TO);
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
    wanted: impl Fn(&Column) -> bool,
) -> Result<Source> {
    let columns: Vec<_> = manifest.columns.iter().filter(|column| wanted(column)).collect();
    let times = columns.iter().filter(|column| column.holds == Holds::Times);
    let untyped: Vec<_> = times.map(|column| (column.name().to_owned(), Untyped::Free)).collect();
    let files = manifest.current_files().map(|file| ParquetInput {
        untyped: untyped.clone(),
        skip_where_set: end
            .filter(|end| *end != VALID_TO || file.closed > 0 || file.foreign)
            .map(str::to_owned),
        fingerprints: (file.fingerprints.as_ref())
            .map(|stored| PinnedFile::immutable(table.join(&stored.path), stored.size)),
        file: file.pin(table).into(),
    });
    let stored = table_schema(columns.iter().copied())?;
    let fields = stored.fields().iter().zip(&columns).map(|(field, column)| match column.holds {
        Holds::Nothing => (**field).clone().with_data_type(DataType::Null),
        _ => (**field).clone().with_nullable(true),
    });
    let schema = arrow::datatypes::Schema::new(fields.collect::<Vec<_>>());
    Source::parquet(table.as_str(), files.collect(), Some(schema.into()))
}

/// The highest surrogate key in the files that other programs wrote, which no counter has seen.
pub fn highest_number(table: &Location, manifest: &Manifest, column: &str) -> Result<u64> {
    let mut highest = 0;
    for file in manifest.files.iter().filter(|file| file.foreign) {
        let reader = PartReader::open(&file.pin(table))?;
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
