//! Writes a table's data files, with the statistics that let readers skip them.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::temporal_conversions::date32_to_datetime;
use chrono::Datelike;
use lockstep_plan::Result;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::manifest::DataFile;
use lockstep_storage::parquet_io::ParquetWriter;
use lockstep_storage::{FileWriter, Location};
use lockstep_warehouse::VALID_TO;

/// A file is the unit of rewriting, and of parallel work.
pub const FILE_ROWS: u64 = 1 << 20;
pub const FILE_BYTES: u64 = 128 << 20;
/// Delta's own default.
const COLUMNS_WITH_STATS: usize = 32;

/// The folder inside a table's that holds one run's files. Its name tells whether they are garbage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFolder {
    pub table: Location,
    pub name: String,
    pub versioned: bool,
}

impl RunFolder {
    /// A name that no other attempt uses.
    pub fn new_file(&self) -> String {
        format!("{}/{}.parquet", self.name, uuid::Uuid::new_v4().simple())
    }

    /// Makes a written file durable, and describes it.
    pub fn finish(
        &self,
        path: String,
        file: FileWriter,
        schema: &Schema,
        groups: &[RowGroupMetaData],
    ) -> Result<DataFile> {
        let rows = groups.iter().map(|group| group.num_rows() as u64).sum();
        let open = nulls(groups, VALID_TO).filter(|_| self.versioned).unwrap_or(rows);
        Ok(DataFile {
            path,
            size: file.finish_durably()?.size,
            rows,
            closed: rows - open,
            stats: Some(stats(schema, groups, rows).to_string()),
            fingerprints: None,
            deleted: None,
            foreign: false,
        })
    }
}

/// Fills one file after another, in the order of the rows.
pub struct FileSeries {
    folder: RunFolder,
    schema: SchemaRef,
    open: Option<(String, ParquetWriter)>,
    rows: u64,
    done: Vec<DataFile>,
}

impl FileSeries {
    pub fn new(folder: RunFolder, schema: SchemaRef) -> Self {
        Self { folder, schema, open: None, rows: 0, done: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut rest = batch.clone();
        while rest.num_rows() > 0 {
            let (_, writer) = match &mut self.open {
                Some(open) => open,
                none => {
                    let path = self.folder.new_file();
                    let location = self.folder.table.join(&path);
                    none.insert((path, ParquetWriter::for_rows(&location, &rest)?))
                }
            };
            let taken = rest.num_rows().min((FILE_ROWS - self.rows) as usize);
            writer.write(&rest.slice(0, taken))?;
            rest = rest.slice(taken, rest.num_rows() - taken);
            self.rows += taken as u64;
            if self.rows == FILE_ROWS || writer.size() >= FILE_BYTES {
                self.close()?;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if let Some((path, writer)) = self.open.take() {
            let (file, groups) = writer.close()?;
            self.done.push(self.folder.finish(path, file, &self.schema, &groups)?);
            self.rows = 0;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<DataFile>> {
        self.close()?;
        Ok(self.done)
    }
}

fn statistics<'a>(group: &'a RowGroupMetaData, column: &str) -> Option<&'a Statistics> {
    group.columns().iter().find(|chunk| chunk.column_path().parts() == [column])?.statistics()
}

fn nulls(groups: &[RowGroupMetaData], column: &str) -> Option<u64> {
    groups.iter().map(|group| statistics(group, column)?.null_count_opt()).sum()
}

/// Bounds are given for integers and dates, whose JSON form is exact in every reader.
fn stats(schema: &Schema, groups: &[RowGroupMetaData], rows: u64) -> Value {
    let (mut lows, mut highs, mut null_counts) = (Map::new(), Map::new(), Map::new());
    let listed = schema.fields().iter().enumerate();
    for (_, field) in listed.filter(|(i, f)| *i < COLUMNS_WITH_STATS || f.name() == VALID_TO) {
        let name = field.name();
        null_counts.extend(nulls(groups, name).map(|count| (name.clone(), count.into())));
        let as_json = |bound: i64| match field.data_type() {
            DataType::Date32 => date32_to_datetime(bound as i32)
                .filter(|day| (1..=9999).contains(&day.year()))
                .map(|day| json!(day.date())),
            data_type => data_type.is_integer().then(|| json!(bound)),
        };
        let bounds = groups.iter().filter_map(|group| match statistics(group, name)? {
            Statistics::Int32(s) => Some((i64::from(*s.min_opt()?), i64::from(*s.max_opt()?))),
            Statistics::Int64(s) => Some((*s.min_opt()?, *s.max_opt()?)),
            _ => None,
        });
        let bounds = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let Some((low, high)) = bounds.and_then(|(low, high)| as_json(low).zip(as_json(high))) {
            lows.insert(name.clone(), low);
            highs.insert(name.clone(), high);
        }
    }
    json!({"numRecords": rows, "minValues": lows, "maxValues": highs, "nullCount": null_counts})
}
