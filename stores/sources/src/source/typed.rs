//! One snapshot on its own, with the type of every column settled.
//!
//! A pair may guess types and try again. A flow cannot, since its plan rests on them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_diff::values::plain_type;
use lockstep_plan::{ReadOptions, Result};
use serde::{Deserialize, Serialize};

use super::part::{Request, Wanted};
use super::profiling::Profiles;
use super::typing::{Evidence, recall};
use super::{ParquetInput, Precedent, Reading, Source, StoredTypes, arrow_type, require_columns};
use crate::text::Spelling;
use lockstep_storage::PinnedFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TypedSource {
    source: Source,
    schema: SchemaRef,
    spellings: Vec<Spelling>,
    null: Option<String>,
    pub rows: u64,
}

impl TypedSource {
    /// Reads text files in full, unless all their types are declared. A source without columns
    /// takes the declared ones.
    pub fn survey(source: Source, options: &ReadOptions) -> Result<Self> {
        Self::recalling(source, options, Reading::default()).map(|(typed, _)| typed)
    }

    /// Like `survey`, for a source that was last read by `reading`. Gives the next reading too.
    pub fn recalling(
        source: Source,
        options: &ReadOptions,
        reading: Reading,
    ) -> Result<(Self, Reading)> {
        if source.columns.is_empty() {
            let fields = options.types.iter().map(|(n, t)| Field::new(n, arrow_type(*t), true));
            return Ok((
                Self::parquet(&source.name, Vec::new(), &Schema::new(fields.collect_vec()))?,
                reading,
            ));
        }
        let declared = options.types.keys().cloned().collect_vec();
        require_columns(&source.name, &declared, &source.column_names())?;
        let precedent = Precedent { reading, stored_types: StoredTypes::Fixed };
        let (mut sources, mut options) = ([Source::empty(""), source], options.clone());
        recall(&mut sources, &mut options, &precedent);
        let mut profiles = [Profiles::default(), sources[1].sample(&options)?];
        if !profiles[1].complete {
            let evidence = Evidence::new(&sources, &profiles, &options, Some(&precedent));
            let columns = evidence.columns(&[]);
            let settled = columns.iter().map(|column| evidence.is_settled_by_sample(column));
            match settled.process_results(|mut all| all.all(|is_settled| is_settled))? {
                true => sources[1].recut()?,
                false => profiles[1] = sources[1].survey(&options)?,
            }
        }
        let evidence = Evidence::new(&sources, &profiles, &options, Some(&precedent));
        let columns = evidence.columns(&[]);
        for column in &columns {
            evidence.needs_every_value(column)?;
        }
        let fields = columns.iter().map(|it| Field::new(&it.name, it.data_type.clone(), true));
        let reading = evidence.reading(&columns, true);
        let [_, source] = sources;
        let typed = Self {
            source,
            schema: Arc::new(Schema::new(fields.collect_vec())),
            spellings: columns.iter().map(|column| column.spellings[1].clone()).collect(),
            null: options.null.clone(),
            rows: profiles[1].rows,
        };
        Ok((typed, reading))
    }

    /// A column that a file lacks is NULL.
    pub fn parquet(name: &str, files: Vec<PinnedFile>, schema: &Schema) -> Result<Self> {
        let fields = schema.fields().iter();
        let fields = fields.map(|it| Field::new(it.name(), plain_type(it.data_type()), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let input = |file: PinnedFile| {
            let mut input = ParquetInput::from(file);
            name.clone_into(&mut input.file.label);
            input
        };
        let files = files.into_iter().map(input).collect();
        let source = Source::parquet(name, files, Some(schema.clone()))?;
        let spellings = vec![Spelling::default(); schema.fields().len()];
        Ok(Self { rows: source.parquet_rows(), source, schema, spellings, null: None })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Once decompressed.
    pub fn bytes(&self) -> u64 {
        self.source.bytes()
    }

    pub fn splits(&self) -> u32 {
        self.source.splits()
    }

    /// Its first `columns` columns, as a snapshot for a diff.
    pub fn into_source(mut self, columns: usize) -> Source {
        self.source.columns.truncate(columns);
        self.source
    }

    /// Gives `each` some columns of a split's rows, and a mark for each row that grows through the
    /// split. With `views`, text may come as views.
    pub fn read(
        &self,
        split: u32,
        columns: &[usize],
        views: bool,
        mut each: impl FnMut(Vec<u32>, Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let wanted = columns.iter().map(|&at| Wanted {
            name: Some(self.schema.field(at).name().clone()),
            data_type: self.schema.field(at).data_type().clone(),
            spelling: self.spellings[at].clone(),
            views,
        });
        let (wanted, (part, split)) = (wanted.collect_vec(), self.source.locate(split));
        let (null, bytes_read) = (self.null.as_deref(), &AtomicU64::new(0));
        let request = Request { wanted: &wanted, null, raw: false, bytes_read };
        let mut pieces = self.source.parts[part].read(split, None, request)?;
        pieces.try_for_each(|piece| piece.and_then(|(marks, columns)| each(marks, columns)))
    }
}
