//! A pinned Parquet file with its footer read.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Schema, UInt64Type};
use lockstep_diff::values::plain_type;
use lockstep_plan::{Result, same_name};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::LogicalType;
use parquet::file::metadata::RowGroupMetaData;
use serde::{Deserialize, Serialize};

use super::chunks::Chunks;
use super::parquet_reader::ParquetReader;
use super::part::{Request, Wanted};
use super::{Column, LINE_COLUMN, ParquetInput, check_names};

/// Larger row groups are cut, so that a file of one group still feeds every core.
const SPLIT_ROWS: u64 = 512 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Split {
    pub group: usize,
    /// How many of the group's rows come before it.
    pub skip: usize,
    pub rows: usize,
    /// Its first row's number in the file.
    pub first_row: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ParquetFile {
    pub input: ParquetInput,
    pub splits: Vec<Split>,
    /// Once decompressed.
    pub bytes: u64,
    has_lines: bool,
    #[serde(skip)]
    footer: OnceLock<Arc<Footer>>,
}

#[derive(Debug)]
pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
    pub names: Vec<String>,
}

impl ParquetFile {
    pub fn open(input: ParquetInput) -> Result<(Self, Vec<Column>)> {
        let mut file =
            Self { input, splits: Vec::new(), bytes: 0, has_lines: false, footer: OnceLock::new() };
        let footer = file.footer()?;
        check_names(&footer.names).map_err(|error| error.within(&file.input.file.label))?;
        let mut first_row = 0;
        for (group, metadata) in footer.metadata.metadata().row_groups().iter().enumerate() {
            // No row takes less than this, however well it compresses.
            let rows = u64::try_from(metadata.num_rows())
                .ok()
                .filter(|rows| rows >> 20 <= file.input.file.file.size);
            let rows = rows.ok_or_else(|| {
                lockstep_storage::damage::damaged(&file.input.file.label, "its row count is wrong")
            })?;
            if !file.skips_all_of(metadata) {
                let length = rows.div_ceil(rows.div_ceil(SPLIT_ROWS).max(1)).max(1);
                file.splits.extend((0..rows).step_by(length as usize).map(|skip| Split {
                    group,
                    skip: skip as usize,
                    rows: length.min(rows - skip) as usize,
                    first_row: first_row + skip,
                }));
                file.bytes = file.bytes.saturating_add(metadata.total_byte_size().unsigned_abs());
            }
            first_row += rows;
        }
        file.has_lines = footer.names.iter().any(|name| name == LINE_COLUMN);
        let fields = footer.metadata.schema().fields().iter().enumerate();
        let columns =
            fields.filter(|(_, field)| field.name() != LINE_COLUMN).map(|(index, field)| {
                let name = field.name();
                match file.input.untyped.iter().find(|(listed, _)| same_name(listed, name)) {
                    Some((_, kind)) => Column::untyped(name, *kind),
                    None if footer.is_uuid(index) => Column::typed(name, DataType::Utf8),
                    None => Column::typed(name, plain_type(field.data_type())),
                }
            });
        let columns = columns.collect();
        Ok((file, columns))
    }

    fn skips_all_of(&self, group: &RowGroupMetaData) -> bool {
        let Some(name) = &self.input.skip_where_set else { return false };
        let column =
            group.columns().iter().find(|column| column.column_path().parts() == [name.clone()]);
        column.and_then(|column| column.statistics()?.null_count_opt()) == Some(0)
    }

    pub fn footer(&self) -> Result<Arc<Footer>> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer.clone());
        }
        let chunks = Chunks::new(self.input.file.file.open()?, &[])?;
        let footer = chunks.decode(&self.input.file.label, || -> parquet::errors::Result<_> {
            let metadata = ArrowReaderMetadata::load(&chunks, ArrowReaderOptions::new())?;
            let names =
                metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
            Ok(Footer { metadata: lockstep_storage::int96::as_microseconds(metadata)?, names })
        })?;
        Ok(self.footer.get_or_init(|| footer.into()).clone())
    }

    pub fn row(&self, split: u32, mark: u32) -> u64 {
        self.splits[split as usize].first_row + u64::from(mark)
    }

    pub fn place(&self, split: u32, mark: u32) -> Result<String> {
        let label = &self.input.file.label;
        if self.has_lines {
            let wanted = [Wanted { data_type: DataType::UInt64, ..Wanted::text(LINE_COLUMN) }];
            let request =
                Request { wanted: &wanted, null: None, raw: false, bytes_read: &AtomicU64::new(0) };
            if let Some(piece) = ParquetReader::new(self, split, Some(&[mark]), request)?.next() {
                return Ok(format!(
                    "{label} line {}",
                    piece?.1[0].as_primitive::<UInt64Type>().value(0)
                ));
            }
        }
        Ok(format!("{label} row {}", self.row(split, mark) + 1))
    }
}

impl Footer {
    /// The Parquet type of a column that is not nested.
    fn leaf(&self, column: usize) -> Option<&parquet::schema::types::Type> {
        let field = self.metadata.parquet_schema().root_schema().get_fields().get(column)?;
        (field.is_primitive() && !self.metadata.schema().field(column).data_type().is_nested())
            .then_some(field)
    }

    pub fn is_uuid(&self, column: usize) -> bool {
        self.leaf(column).is_some_and(|leaf| {
            leaf.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)
        })
    }

    /// The metadata under which each column decodes as `choose` says.
    pub fn retyped(
        &self,
        choose: impl Fn(usize, &DataType) -> DataType,
    ) -> parquet::errors::Result<ArrowReaderMetadata> {
        let found = self.metadata.schema();
        let fields = found.fields().iter().enumerate();
        let fields = fields.map(|(index, field)| {
            field.as_ref().clone().with_data_type(choose(index, field.data_type()))
        });
        let schema =
            Schema::new_with_metadata(fields.collect::<Vec<_>>(), found.metadata().clone());
        if schema == **found {
            return Ok(self.metadata.clone());
        }
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
    }
}
