//! Writes a Parquet file only if there are rows for it.

use arrow::array::RecordBatch;
use lockstep_plan::Result;

use super::writer::ParquetWriter;
use crate::{Location, PinnedFile};

/// The file takes the schema of its first rows.
pub struct LazyWriter {
    location: Location,
    writer: Option<ParquetWriter>,
}

impl LazyWriter {
    pub fn new(location: Location) -> Self {
        Self { location, writer: None }
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(ParquetWriter::new(&self.location, rows.schema())?),
        }
        .write(rows)
    }

    pub fn finish(self) -> Result<Option<PinnedFile>> {
        self.writer.map(ParquetWriter::finish).transpose()
    }
}
