//! One file of a snapshot, read as the columns and types that a caller wants.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use arrow::array::{ArrayRef, BinaryArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use lockstep_diff::values::{cell_text, type_name};
use lockstep_plan::{Error, Result, fold_name};
use serde::{Deserialize, Serialize};

use super::Labelled;
use super::parquet_file::ParquetFile;
use super::parquet_reader::ParquetReader;
use crate::csv::{CsvFile, CsvReader, Records};
use crate::text::{Misfit, Spelling, convert};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Part {
    Csv(CsvFile),
    Parquet(ParquetFile),
}

#[derive(Clone, Debug)]
pub(super) struct Wanted {
    /// `None` for a column that this snapshot lacks.
    pub name: Option<String>,
    pub data_type: DataType,
    pub spelling: Spelling,
    /// Text may come as views, which Parquet decodes without a copy.
    pub views: bool,
}

/// The marks of some rows, and their wanted columns.
pub(super) type Piece = (Vec<u32>, Vec<ArrayRef>);
pub(super) type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece>> + Send + 'a>;

/// What reading a part needs, beside the part.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub wanted: &'a [Wanted],
    /// Text that stands for NULL.
    pub null: Option<&'a str>,
    /// Adds each CSV record's bytes as a last column.
    pub raw: bool,
    pub bytes_read: &'a AtomicU64,
}

impl Part {
    pub fn input(&self) -> &Labelled {
        match self {
            Self::Csv(csv) => &csv.input,
            Self::Parquet(parquet) => &parquet.input.file,
        }
    }

    pub fn delimiter(&self) -> Option<u8> {
        if let Self::Csv(csv) = self { Some(csv.dialect.delimiter) } else { None }
    }

    pub fn splits(&self) -> u32 {
        match self {
            Self::Csv(csv) => csv.splits(),
            Self::Parquet(parquet) => parquet.splits.len() as u32,
        }
    }

    pub fn place(&self, split: u32, mark: u32) -> Result<String> {
        match self {
            Self::Csv(csv) => csv.place(csv.offset(split, mark)),
            Self::Parquet(parquet) => parquet.place(split, mark),
        }
    }

    /// A split's rows, or only those with the given marks.
    pub fn read<'a>(
        &'a self,
        split: u32,
        marks: Option<&[u32]>,
        request: Request<'a>,
    ) -> Result<Pieces<'a>> {
        let csv = match self {
            Self::Csv(csv) => csv,
            Self::Parquet(parquet) => {
                return Ok(Box::new(ParquetReader::new(parquet, split, marks, request)?));
            }
        };
        let origins = Origin::of_each(request.wanted, &csv.names, &csv.input);
        let fields = origins.iter().filter_map(Origin::field).max().map_or(0, |last| last + 1);
        let typed = move |(marks, records): (Vec<u32>, Records)| {
            let mut columns = csv_columns(&records, &origins, request.wanted, |row| {
                self.place(split, marks[row])
            })?;
            columns.extend(request.raw.then(|| records.raw()).transpose()?);
            Ok((marks, columns))
        };
        let reader = CsvReader::new(csv, request.bytes_read)?;
        Ok(match marks {
            Some(marks) => {
                Box::new([typed((marks.to_vec(), reader.fetch(split, marks, fields)?))].into_iter())
            }
            None => Box::new(reader.read(split, fields)?.map(move |piece| typed(piece?))),
        })
    }
}

/// Where a part has a wanted column.
pub(super) enum Origin<'a> {
    Field(usize),
    Constant(&'a str),
    Nowhere,
}

impl<'a> Origin<'a> {
    pub fn of_each(wanted: &[Wanted], names: &[String], input: &'a Labelled) -> Vec<Self> {
        let fields: HashMap<_, _> = names.iter().map(|name| fold_name(name)).zip(0..).collect();
        let constant =
            |name: &str| input.constants.iter().find(|(known, _)| fold_name(known) == name);
        let origin = |name: String| match (fields.get(&name), constant(&name)) {
            (Some(field), _) => Self::Field(*field),
            (None, Some((_, Some(value)))) => Self::Constant(value),
            _ => Self::Nowhere,
        };
        wanted
            .iter()
            .map(|wanted| wanted.name.as_deref().map(fold_name).map_or(Self::Nowhere, origin))
            .collect()
    }

    pub fn field(&self) -> Option<usize> {
        if let Self::Field(field) = self { Some(*field) } else { None }
    }

    /// `rows` cells of the column. `read_field` reads those that the file holds.
    pub fn column(
        &self,
        wanted: &Wanted,
        rows: usize,
        place: impl Fn(usize) -> Result<String>,
        read_field: impl FnOnce(usize) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        match self {
            Self::Field(field) => read_field(*field),
            Self::Constant(value) if rows > 0 => {
                let one = wanted.read(|| [Some(value)].into_iter(), place)?;
                take(&one, &UInt32Array::from_value(0, rows), None).map_err(Error::bug)
            }
            _ => Ok(new_null_array(&wanted.data_type, rows)),
        }
    }
}

pub(super) fn csv_columns(
    records: &Records,
    origins: &[Origin],
    wanted: &[Wanted],
    place: impl Fn(usize) -> Result<String>,
) -> Result<Vec<ArrayRef>> {
    let column = |(origin, wanted): (&Origin, &Wanted)| {
        origin.column(wanted, records.len(), &place, |field| {
            wanted.read(|| records.column(field), &place)
        })
    };
    origins.iter().zip(wanted).map(column).collect()
}

impl Wanted {
    pub fn text(name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            data_type: DataType::Utf8,
            spelling: Spelling::default(),
            views: false,
        }
    }

    /// Text as this column's type. `place` names a row for the error.
    pub fn read<T: AsRef<[u8]>, I: ExactSizeIterator<Item = Option<T>>>(
        &self,
        cells: impl Fn() -> I,
        place: impl Fn(usize) -> Result<String>,
    ) -> Result<ArrayRef> {
        let converted = match &self.spelling.null {
            None => convert(cells(), &self.data_type, &self.spelling),
            Some(null) => {
                let cells: BinaryArray = cells()
                    .map(|cell| cell.filter(|text| text.as_ref() != null.as_bytes()))
                    .collect();
                convert(cells.iter(), &self.data_type, &self.spelling)
            }
        };
        let checked = converted.and_then(|values| {
            let respelled = |(row, cell): (usize, Option<T>)| {
                cell.as_ref().map(T::as_ref)
                    != cell_text(&values, row).as_ref().map(String::as_bytes)
            };
            let found = self.spelling.canonical.then(|| cells().enumerate().position(respelled));
            found.flatten().map_or(Ok(values), |row| Err(Misfit(row)))
        });
        checked.or_else(|Misfit(row)| {
            let value = cells().nth(row).flatten();
            let value = String::from_utf8_lossy(value.as_ref().map_or(&[], T::as_ref));
            let value: String = value.chars().take(200).collect();
            let error = Error::input(format!(
                "{value:?} does not fit {}",
                type_name(&self.data_type)
            ))
            .hint("correct the value, or declare another type with --type, or `types:` in a plan");
            Err(self.within(error).within(place(row)?))
        })
    }

    pub fn within(&self, error: Error) -> Error {
        error.within(format_args!("column `{}`", self.name.as_deref().unwrap_or_default()))
    }
}
