//! One output file that many threads fill.
//!
//! Each thread encodes on its own and locks the file only to append finished bytes, so its rows
//! keep their order. The file appears when it is finished, and never otherwise.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;

use crate::parquet::{GroupEncoder, GroupFactory, ParquetOutput};
use crate::{csv, json_lines};
use lockstep_storage::parquet_io::parquet_error;
use lockstep_storage::{FileWriter, Location};

#[derive(Clone, Debug)]
pub struct RowFileOptions {
    location: Location,
    format: OutputFormat,
    /// Whether text that a spreadsheet would run as a formula is written as it is.
    pub raw_text: bool,
    is_durable: bool,
}

#[derive(Clone, Copy, Debug)]
enum OutputFormat {
    Parquet,
    Separated(u8),
    JsonLines,
}

impl RowFileOptions {
    /// The extension picks the format.
    pub fn new(location: Location) -> Result<Self> {
        let extension = location.name().rsplit_once('.').map(|(_, last)| last.to_lowercase());
        let format = match extension.as_deref() {
            Some("parquet") => OutputFormat::Parquet,
            Some("csv") => OutputFormat::Separated(b','),
            Some("tsv") => OutputFormat::Separated(b'\t'),
            Some("jsonl" | "ndjson") => OutputFormat::JsonLines,
            _ => {
                return Err(Error::input(format!(
                    "{location}: the extension names no output format"
                ))
                .hint("end the name in .parquet, .csv, .tsv or .jsonl"));
            }
        };
        Ok(Self { location, format, raw_text: false, is_durable: false })
    }

    /// Options for CSV, whatever the extension.
    pub fn separated(location: Location, separator: u8) -> Self {
        Self {
            location,
            format: OutputFormat::Separated(separator),
            raw_text: false,
            is_durable: false,
        }
    }

    /// The same format, in another file.
    #[must_use]
    pub fn at(&self, location: Location) -> Self {
        Self { location, ..self.clone() }
    }

    /// The finished file would survive a power cut.
    #[must_use]
    pub fn durable(self) -> Self {
        Self { is_durable: true, ..self }
    }

    /// The text before the first row, with its line end. Only CSV has any.
    pub fn header(&self, schema: &Schema) -> String {
        let OutputFormat::Separated(separator) = self.format else { return String::new() };
        let mut text = csv::CsvEncoder::new(separator, self.raw_text);
        text.header(schema);
        String::from_utf8_lossy(&text.bytes).into_owned()
    }

    pub fn is_text(&self) -> bool {
        !matches!(self.format, OutputFormat::Parquet)
    }

    pub fn location(&self) -> &Location {
        &self.location
    }
}

/// Dropping an unfinished file removes what was written, even while encoders are at work.
pub struct RowFile(Arc<SharedFile>);

struct SharedFile {
    options: RowFileOptions,
    groups: Option<GroupFactory>,
    open: Mutex<Option<OpenOutput>>,
}

enum OpenOutput {
    Text { file: FileWriter, guarded: u64 },
    Parquet(Box<ParquetOutput>),
}

impl RowFile {
    pub fn create(options: &RowFileOptions, schema: &SchemaRef) -> Result<Self> {
        let (place, mut file) = (&options.location, options.location.create()?);
        let (open, groups) = match options.format {
            OutputFormat::Parquet => {
                let (file, groups) = ParquetOutput::new(file, schema)
                    .map_err(|error| parquet_error(place, error))?;
                (OpenOutput::Parquet(Box::new(file)), Some(groups))
            }
            OutputFormat::Separated(separator) => {
                let mut text = csv::CsvEncoder::new(separator, options.raw_text);
                text.header(schema);
                file.write_all(&text.bytes).map_err(|error| Error::io(place, &error))?;
                (OpenOutput::Text { file, guarded: text.guarded }, None)
            }
            OutputFormat::JsonLines => (OpenOutput::Text { file, guarded: 0 }, None),
        };
        let open = Mutex::new(Some(open));
        Ok(Self(Arc::new(SharedFile { options: options.clone(), groups, open })))
    }

    pub fn encoder(&self) -> RowEncoder {
        RowEncoder { shared: self.0.clone(), group: None }
    }

    /// Makes the file appear, with the rows of every finished encoder. Returns how many cells were
    /// kept from running as formulas.
    pub fn finish(self) -> Result<u64> {
        let place = &self.0.options.location;
        let (file, guarded) = match self.0.open.lock().take().ok_or_else(Error::cancelled)? {
            OpenOutput::Text { file, guarded } => (file, guarded),
            OpenOutput::Parquet(file) => {
                (file.close().map_err(|error| parquet_error(place, error))?, 0)
            }
        };
        if self.0.options.is_durable { file.finish_durably() } else { file.finish() }
            .map(|_| guarded)
    }
}

impl Drop for RowFile {
    fn drop(&mut self) {
        self.0.open.lock().take();
    }
}

pub struct RowEncoder {
    shared: Arc<SharedFile>,
    group: Option<GroupEncoder>,
}

impl RowEncoder {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let RowFileOptions { location, format, raw_text, .. } = &self.shared.options;
        if let Some(groups) = &self.shared.groups {
            let full = groups.write(&mut self.group, batch);
            let full = full.map_err(|error| parquet_error(location, error))?;
            return if full { self.append_group() } else { Ok(()) };
        }
        let encoded = if let OutputFormat::Separated(separator) = *format {
            let mut text = csv::CsvEncoder::new(separator, *raw_text);
            text.rows(batch).map(|()| (text.bytes, text.guarded))
        } else {
            json_lines::encode(batch).map(|bytes| (bytes, 0))
        };
        let (bytes, more) = encoded.map_err(|error| {
            Error::input(format!("{location}: a value cannot be written as text: {error}"))
                .hint("write a .parquet file instead")
        })?;
        let Some(OpenOutput::Text { file, guarded }) = &mut *self.shared.open.lock() else {
            return Err(Error::cancelled());
        };
        *guarded += more;
        file.write_all(&bytes).map_err(|error| Error::io(location, &error))
    }

    pub fn finish(mut self) -> Result<()> {
        self.append_group()
    }

    fn append_group(&mut self) -> Result<()> {
        let Some(group) = self.group.take() else { return Ok(()) };
        let failed = |error| parquet_error(&self.shared.options.location, error);
        let chunks = group.close().map_err(failed)?;
        let Some(OpenOutput::Parquet(file)) = &mut *self.shared.open.lock() else {
            return Err(Error::cancelled());
        };
        file.append(chunks).map_err(failed)
    }
}
