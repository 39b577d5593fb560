//! Pinned snapshots, and pairs of them with their columns matched and typed.
//!
//! A snapshot is a list of CSV or Parquet files, whose columns are united by name. Both types are
//! plain data, so any worker can read any split of them.

mod chunks;
mod conversion;
mod delivery;
mod fingerprint_file;
mod page_buffer;
mod pages;
mod pair;
mod parquet_file;
mod parquet_reader;
mod part;
mod profiling;
mod reader;
mod reading;
mod retyping;
mod snappy;
mod strays;
mod typed;
mod typing;

use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use lockstep_diff::Position;
pub use lockstep_diff::Side;
use lockstep_diff::values::{common_type, plain_type};
use lockstep_plan::{Error, ReadOptions, Result, closest_name, fold_name, same_name};
use serde::{Deserialize, Serialize};

pub use self::conversion::Conversion;
pub use self::delivery::{Delivery, PartEnd};
pub use self::fingerprint_file::FingerprintFile;
pub use self::pair::Pair;
use self::parquet_file::ParquetFile;
use self::part::Part;
pub use self::reader::PairReader;
pub use self::reading::{Precedent, Reading, StoredTypes};
pub use self::typed::TypedSource;
pub use self::typing::{SchemaChange, arrow_type};
use crate::csv::CsvFile;
use lockstep_storage::PinnedFile;
use lockstep_storage::parallel::in_parallel;

pub const MAX_RECORD_BYTES: usize = 64 << 20;
pub const MAX_COLUMNS: usize = 10_000;
/// A `UInt64` column of a staged Parquet file: the line that errors name. It is never data.
pub const LINE_COLUMN: &str = "_lockstep_line";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Labelled {
    pub file: PinnedFile,
    /// What errors call it.
    pub label: String,
    /// Columns that have one value, as text, in the whole file, such as a partition's.
    pub constants: Vec<(String, Option<String>)>,
}

impl From<PinnedFile> for Labelled {
    fn from(file: PinnedFile) -> Self {
        Self { label: file.location.to_string(), file, constants: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParquetInput {
    pub file: Labelled,
    /// Text columns that get their type from their values.
    pub untyped: Vec<(String, Untyped)>,
    /// Rows in which this column is not NULL are left out.
    pub skip_where_set: Option<String>,
    /// A [`FingerprintFile`] of all the file's rows.
    pub fingerprints: Option<PinnedFile>,
}

impl From<Labelled> for ParquetInput {
    fn from(file: Labelled) -> Self {
        Self { file, untyped: Vec::new(), skip_where_set: None, fingerprints: None }
    }
}

impl From<PinnedFile> for ParquetInput {
    fn from(file: PinnedFile) -> Self {
        Labelled::from(file).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Untyped {
    /// As a CSV field.
    Free,
    /// A JSON string: text, a date or an instant, or else the type of a typed other side.
    Quoted,
    /// Lists and objects, as JSON.
    Json,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Column {
    name: String,
    /// The type in the files that give it one; `Null` if none does.
    typed: DataType,
    /// How the other files hold it.
    untyped: Option<Untyped>,
    /// Text that stands for NULL in this column alone.
    null: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    name: String,
    columns: Vec<Column>,
    parts: Vec<Part>,
    /// Each part's first split, and then the number of splits.
    first_splits: Vec<u32>,
    /// `None` unless the snapshot was delivered as files.
    pub delivery: Option<Delivery>,
}

impl Source {
    /// `files` are UTF-8. `key` helps to find their headers, and may be empty.
    pub fn csv(
        name: &str,
        files: Vec<Labelled>,
        key: &[String],
        options: &ReadOptions,
    ) -> Result<Self> {
        let open = |_, file: &Labelled| {
            let csv = CsvFile::open(file.clone(), key, options)?;
            let columns =
                csv.names.iter().map(|name| Column::untyped(name, Untyped::Free)).collect();
            Ok((Part::Csv(csv), columns))
        };
        Self::unite(name, in_parallel(&files, open)?)
    }

    /// With `columns`, the snapshot has only those, as those types, and NULL where a file lacks one.
    pub fn parquet(
        name: &str,
        files: Vec<ParquetInput>,
        columns: Option<SchemaRef>,
    ) -> Result<Self> {
        let open = |_, file: &ParquetInput| {
            ParquetFile::open(file.clone()).map(|(file, columns)| (Part::Parquet(file), columns))
        };
        let mut source = Self::unite(name, in_parallel(&files, open)?)?;
        if let Some(schema) = columns {
            let column = |field: &arrow::datatypes::FieldRef| {
                let untyped =
                    source.column(field.name()).and_then(|index| source.columns[index].untyped);
                let listed = |file: &ParquetInput| {
                    file.untyped.iter().any(|(name, _)| same_name(name, field.name()))
                };
                let typed = if files.iter().any(listed) {
                    DataType::Null
                } else {
                    plain_type(field.data_type())
                };
                Column { untyped, ..Column::typed(field.name(), typed) }
            };
            source.columns = schema.fields().iter().map(column).collect();
        }
        Ok(source)
    }

    /// No rows, and no columns.
    pub fn empty(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            columns: Vec::new(),
            parts: Vec::new(),
            first_splits: vec![0],
            delivery: None,
        }
    }

    fn unite(name: &str, parts: Vec<(Part, Vec<Column>)>) -> Result<Self> {
        let mut source = Self::empty(name);
        let mut places = std::collections::HashMap::new();
        for (part, columns) in parts {
            let constants =
                part.input().constants.iter().map(|(name, _)| Column::untyped(name, Untyped::Free));
            for column in columns.into_iter().chain(constants) {
                let place = *places.entry(fold_name(&column.name)).or_insert(source.columns.len());
                match source.columns.get_mut(place) {
                    Some(known) => {
                        known.typed = common_type(&known.typed, &column.typed);
                        known.untyped = known.untyped.or(column.untyped);
                    }
                    None => source.columns.push(column),
                }
            }
            source.first_splits.push(source.splits() + part.splits());
            source.parts.push(part);
        }
        check_names(&source.column_names()).map_err(|error| error.within(name))?;
        Ok(source)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_csv(&self) -> bool {
        self.delimiter().is_some()
    }

    fn delimiter(&self) -> Option<u8> {
        self.parts.first()?.delimiter()
    }

    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The file that holds a row, as an index into those given, and the row's number in it.
    pub fn parquet_row(&self, at: Position) -> (usize, u64) {
        let (part, split) = self.locate(at.split);
        match &self.parts[part] {
            Part::Parquet(file) => (part, file.row(split, at.mark)),
            Part::Csv(_) => (part, 0),
        }
    }

    /// The Parquet file at that index among those given.
    pub fn parquet_file(&self, index: usize) -> Option<&PinnedFile> {
        let Some(Part::Parquet(file)) = self.parts.get(index) else { return None };
        Some(&file.input.file.file)
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    fn splits(&self) -> u32 {
        self.first_splits.last().copied().unwrap_or_default()
    }

    /// A split's part, and its number there.
    fn locate(&self, split: u32) -> (usize, u32) {
        let part = self.first_splits.partition_point(|first| *first <= split) - 1;
        (part, split - self.first_splits[part])
    }
}

impl Column {
    fn untyped(name: &str, kind: Untyped) -> Self {
        Self { untyped: Some(kind), ..Self::typed(name, DataType::Null) }
    }

    fn typed(name: &str, typed: DataType) -> Self {
        Self { name: name.to_owned(), typed, untyped: None, null: None }
    }

    fn is_quoted(&self) -> bool {
        self.untyped != Some(Untyped::Free)
    }
}

pub(crate) fn check_names(names: &[String]) -> Result<()> {
    if names.len() > MAX_COLUMNS {
        return Err(Error::input(format!(
            "{} columns, and the limit is {MAX_COLUMNS}",
            names.len()
        ))
        .hint("check the separator and the line ends"));
    }
    match names.iter().duplicates_by(|name| fold_name(name)).next() {
        Some(name) => Err(Error::input(format!("the column name `{name}` is repeated"))
            .hint("rename one of them; case and outer spaces do not tell names apart")),
        None => Ok(()),
    }
}

pub fn require_columns(label: &str, wanted: &[String], names: &[String]) -> Result<()> {
    let Some(missing) =
        wanted.iter().find(|wanted| !names.iter().any(|name| same_name(name, wanted)))
    else {
        return Ok(());
    };
    let shown =
        names.iter().take(200).map(|name| name.chars().take(80).collect::<String>()).join(", ");
    let error =
        Error::input(format!("{label} has no column `{missing}`; its columns are: {shown}"));
    Err(match closest_name(missing, names.iter().map(String::as_str)) {
        Some(name) => error.hint(format!("did you mean `{name}`?")),
        None => error.hint("name one of those"),
    })
}
