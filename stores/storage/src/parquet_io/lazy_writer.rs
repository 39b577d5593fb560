//! Writes a Parquet file only if there are rows for it.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lockstep_plan::Result;

use super::writer::ParquetWriter;
use crate::{Location, PinnedFile};

/// The file takes the schema of its first rows.
pub struct LazyWriter {
    location: Location,
    open: fn(&Location, SchemaRef) -> Result<ParquetWriter>,
    writer: Option<ParquetWriter>,
}

impl LazyWriter {
    pub fn new(location: Location) -> Self {
        Self { location, open: ParquetWriter::new, writer: None }
    }

    /// Writes as [`ParquetWriter::scratch`] does.
    pub fn scratch(location: Location) -> Self {
        Self { open: ParquetWriter::scratch, ..Self::new(location) }
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        match &mut self.writer {
            Some(writer) => writer,
            none => none.insert((self.open)(&self.location, rows.schema())?),
        }
        .write(rows)
    }

    pub fn finish(self) -> Result<Option<PinnedFile>> {
        self.writer.map(ParquetWriter::finish).transpose()
    }
}
