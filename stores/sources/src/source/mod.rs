//! Pinned snapshots, and pairs of them with their columns matched and typed.
//!
//! A snapshot is a list of CSV or Parquet files, whose columns are united by name. [`Source`] and
//! [`Pair`] are plain data, so any worker can read any split of them.

mod conversion;
mod delivery;
mod fingerprint_file;
mod learned;
mod mismatch;
mod pair;
mod profiling;
mod reader;
mod retyping;
mod typed;
mod typing;

use std::collections::HashMap;

use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use lockstep_diff::Position;
pub use lockstep_diff::Side;
use lockstep_diff::values::{common_type, plain_type};
use lockstep_plan::{NameIndex, ReadOptions, Result, fold_name};
use lockstep_storage::PinnedFile;
use lockstep_storage::parallel::in_parallel;
use serde::{Deserialize, Serialize};

pub use self::conversion::Conversion;
pub(crate) use self::delivery::DeliveredFiles;
pub use self::delivery::PartEnd;
pub use self::fingerprint_file::FingerprintFile;
pub use self::learned::{LearnedFormat, PriorLoad, StoredTypes};
pub use self::pair::Pair;
pub use self::reader::PairReader;
pub use self::retyping::arrow_type;
pub use self::typed::TypedSource;
pub use self::typing::SchemaChange;
use crate::limits::check_names;
pub use crate::limits::require_columns;
use crate::scan::csv::CsvFile;
use crate::scan::{FileScan, ParquetFile, ScanRequest, SourceColumn, SourceFile};
pub use crate::scan::{Inference, InputFile, ParquetInput, ValidAt};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    name: String,
    columns: Vec<SourceColumn>,
    files: Vec<SourceFile>,
    /// For each file, how many splits it and the files before it have.
    split_ends: Vec<u32>,
    /// `None` unless the snapshot was delivered as files.
    pub delivery: Option<DeliveredFiles>,
}

impl Source {
    /// `files` are UTF-8. `key` helps to find their headers, and may be empty.
    pub fn csv(
        name: &str,
        files: Vec<InputFile>,
        key: &[String],
        options: &ReadOptions,
    ) -> Result<Self> {
        let open =
            |_, file: &InputFile| CsvFile::open(file.clone(), key, options).map(SourceFile::Csv);
        Self::unite(name, in_parallel(&files, open)?)
    }

    /// With `columns`, the snapshot has only those, as those types, and NULL where a file lacks one.
    pub fn parquet(
        name: &str,
        files: Vec<ParquetInput>,
        columns: Option<SchemaRef>,
    ) -> Result<Self> {
        let open =
            |_, file: &ParquetInput| ParquetFile::open(file.clone()).map(SourceFile::Parquet);
        let mut source = Self::unite(name, in_parallel(&files, open)?)?;
        if let Some(schema) = columns {
            let found = source.name_index();
            let listed = NameIndex::new(files.iter().flat_map(|it| &it.untyped).map(|it| &it.0));
            let column = |field: &FieldRef| {
                let untyped =
                    found.position(field.name()).and_then(|at| source.columns[at].untyped);
                let is_typed = !listed.contains(field.name());
                let typed = if is_typed { plain_type(field.data_type()) } else { DataType::Null };
                SourceColumn { untyped, ..SourceColumn::typed(field.name(), typed) }
            };
            source.columns = schema.fields().iter().map(column).collect();
        }
        Ok(source)
    }

    /// A snapshot with no rows and no columns.
    pub fn empty(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn unite(name: &str, files: Vec<SourceFile>) -> Result<Self> {
        let (mut source, mut places) = (Self::empty(name), HashMap::new());
        for file in &files {
            for column in file.columns()? {
                let place = *places.entry(fold_name(&column.name)).or_insert(source.columns.len());
                match source.columns.get_mut(place) {
                    Some(known) => {
                        known.typed = common_type(&known.typed, &column.typed);
                        known.untyped = known.untyped.or(column.untyped);
                    }
                    None => source.columns.push(column),
                }
            }
            source.split_ends.push(source.splits() + file.splits());
        }
        check_names(&source.column_names()).map_err(|error| error.within(name))?;
        Ok(Self { files, ..source })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_csv(&self) -> bool {
        self.first_csv().is_some()
    }

    fn first_csv(&self) -> Option<&CsvFile> {
        self.files.first()?.as_csv()
    }

    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    fn name_index(&self) -> NameIndex {
        NameIndex::new(self.columns.iter().map(|column| &column.name))
    }

    /// The file that holds a row, as an index into those given, and the row's number in it.
    pub fn parquet_row(&self, at: Position) -> (usize, u64) {
        let (file, split) = self.locate(at.split);
        (file, self.files[file].as_parquet().map_or(0, |file| file.row(split, at.mark)))
    }

    /// The Parquet file at that index among those given.
    pub fn parquet_file(&self, index: usize) -> Option<&PinnedFile> {
        Some(&self.files.get(index)?.as_parquet()?.input.file.file)
    }

    fn splits(&self) -> u32 {
        self.first_split(self.split_ends.len())
    }

    fn first_split(&self, file: usize) -> u32 {
        self.split_ends[..file].last().copied().unwrap_or_default()
    }

    /// The index of a split's file, and the split's number in that file.
    fn locate(&self, split: u32) -> (usize, u32) {
        let file = self.split_ends.partition_point(|end| *end <= split);
        (file, split - self.first_split(file))
    }

    fn scan(
        &self,
        split: u32,
        marks: Option<&[u32]>,
        request: ScanRequest,
    ) -> Result<FileScan<'_>> {
        let (file, split) = self.locate(split);
        self.files[file].scan(split, marks, request)
    }

    /// The file and the line or row, as an error names them.
    fn place(&self, at: Position) -> Result<String> {
        let (file, split) = self.locate(at.split);
        self.files[file].place(split, at.mark)
    }

    /// The size of the rows once they are decompressed.
    fn bytes(&self) -> u64 {
        self.files.iter().map(SourceFile::bytes).fold(0, u64::saturating_add)
    }
}
