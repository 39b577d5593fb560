//! Encodes Parquet row groups on any thread, and appends them to one file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use lockstep_storage::FileWriter;
use lockstep_storage::parquet_io::RowGroupSize;

/// Each thread holds a row group of up to this many encoded bytes.
const GROUP_BYTES: usize = 16 << 20;

pub(super) struct ParquetOutput(SerializedFileWriter<FileWriter>);

impl ParquetOutput {
    pub fn new(file: FileWriter, schema: &Schema) -> Result<(Self, GroupFactory)> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // A column with many distinct values gives up on its dictionary after one batch.
            .set_dictionary_page_size_limit(4 << 10)
            // Changes come in no useful order, so minima and maxima would let readers skip nothing.
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            // Pages that fit the processor's cache are still there when they are compressed.
            .set_data_page_size_limit(128 << 10)
            .build();
        let fields: Vec<_> = schema.fields().iter().map(|field| portable(field)).collect();
        let schema = Arc::new(Schema::new(fields));
        let (writer, factory) = ArrowWriter::try_new(file, schema.clone(), Some(properties))?
            .into_serialized_writer()?;
        Ok((Self(writer), GroupFactory { factory, schema }))
    }

    pub fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }

    pub fn close(mut self) -> Result<FileWriter> {
        self.0.flush()?;
        self.0.into_inner()
    }
}

/// Parquet has no unit of seconds: other readers would see bare integers.
fn portable(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        other => other.clone(),
    };
    Field::new(field.name(), data_type, true)
}

pub(super) struct GroupFactory {
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
}

impl GroupFactory {
    /// Adds rows to `group`, which is begun if need be. Returns whether it is now full.
    pub fn write(&self, group: &mut Option<GroupEncoder>, batch: &RecordBatch) -> Result<bool> {
        let group = match group {
            Some(group) => group,
            // The group's index matters only to encryption.
            None => group.insert(GroupEncoder {
                leaves: self.factory.create_column_writers(0)?,
                size: RowGroupSize::default(),
            }),
        };
        let mut writers = group.leaves.iter_mut();
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            let leaves = compute_leaves(field, &cast(column, field.data_type())?)?;
            leaves.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
        }
        group.size.add(batch);
        let bytes: usize = group.leaves.iter().map(|leaf| leaf.get_estimated_total_bytes()).sum();
        Ok(group.size.is_full() || bytes >= GROUP_BYTES)
    }
}

pub(super) struct GroupEncoder {
    leaves: Vec<ArrowColumnWriter>,
    size: RowGroupSize,
}

impl GroupEncoder {
    pub fn close(self) -> Result<Vec<ArrowColumnChunk>> {
        self.leaves.into_iter().map(ArrowColumnWriter::close).collect()
    }
}
