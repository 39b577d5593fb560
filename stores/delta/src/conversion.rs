//! Writes a table's converted rows as data files, on which the run then makes its changes.

use arrow::compute::is_null;
use arrow::datatypes::DataType;
use lockstep_plan::{Error, Result};

use crate::columns::{Content, DeltaColumn, file_schema, store};
use crate::files::{FileSeries, RunFolder};
use crate::manifest::Manifest;
use lockstep_sources::source::Conversion;
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_warehouse::{Reshape, VALID_TO, position, select};

/// The table that `found` describes, with the converted rows in place of its own.
pub fn write(
    folder: &RunFolder,
    found: Manifest,
    conversion: &Conversion,
    reshape: &Reshape,
) -> Result<Manifest> {
    let mut columns = found.columns.clone();
    for column in &mut columns {
        column.field.name = reshape.new_name(column.name()).to_owned();
    }
    if let Some(name) =
        reshape.numbered.as_ref().filter(|name| columns.iter().all(|it| it.name() != *name))
    {
        columns.push(DeltaColumn::new(name, &DataType::Int64)?);
    }
    for column in columns.iter_mut().filter(|it| it.holds != Content::Nothing) {
        let converted = conversion.columns.iter().find(|name| *name == column.name());
        if let Some(at) = converted.and_then(|name| position(&conversion.schema, name)) {
            *column = column.with_type(conversion.schema.field(at).data_type())?;
        }
    }
    let schema = file_schema(&columns)?;
    let [mut current, mut closed] =
        [(); 2].map(|()| FileSeries::new(folder.clone(), schema.clone()));
    ParquetReader::open(&conversion.file)?.for_each(|rows| {
        let rows = store(&rows, &schema)?;
        let Some(end) = position(&schema, VALID_TO).filter(|_| folder.versioned) else {
            return current.write(&rows);
        };
        let is_open = is_null(rows.column(end)).map_err(Error::bug)?.values().clone();
        current.write(&select(&rows, &is_open)?)?;
        closed.write(&select(&rows, &!&is_open)?)
    })?;
    Ok(Manifest { columns, files: [closed.finish()?, current.finish()?].concat(), ..found })
}
