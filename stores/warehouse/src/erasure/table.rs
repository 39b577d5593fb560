//! A table that holds erased keys, or may refer to them, as an erasure searches it.

use std::slice;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result, same_name};
use lockstep_sources::source::TypedSource;
use lockstep_storage::Location;

use crate::backend::Rows;
use crate::editor::select;
use crate::erased_keys::{ErasedKeys, KeyKind, RowFilter, column_names};
use crate::layout::{Layout, VALID_TO};
use crate::ledger::Entry;
use crate::target::position;
use crate::warehouse::Warehouse;

pub struct Table {
    pub name: String,
    pub layout: Layout,
    pub rows: TypedSource,
    /// The rows that are kept of earlier runs, if other tables refer to this one.
    pub retained: Vec<TypedSource>,
    /// The kinds that the warehouse gives some columns, in place of those of their types.
    kinds: Vec<(String, KeyKind)>,
    pub counts: Counts,
    /// How many stored rows go.
    pub versions: u64,
}

/// Some rows, under today's names.
pub struct Scanned {
    rows: RecordBatch,
    /// The rows that the filter matches.
    pub matched: BooleanBuffer,
    /// The rows that are no closed version.
    pub current: BooleanBuffer,
}

impl Scanned {
    /// The hashes of the `chosen` rows' values. There are none if the rows lack one of the columns.
    pub fn hashes(&self, keys: &ErasedKeys, chosen: &BooleanBuffer) -> Result<Vec<u128>> {
        let rows = select(&self.rows, chosen)?;
        let column = |name: &String| Some(rows.column(position(rows.schema_ref(), name)?).clone());
        let values: Option<Vec<_>> = keys.columns.iter().map(column).collect();
        values.map_or(Ok(Vec::new()), |values| keys.hash_rows(&values))
    }

    /// The `chosen` rows that have no NULL in those columns.
    pub fn filled(&self, columns: &[String], chosen: BooleanBuffer) -> BooleanBuffer {
        let places = columns.iter().filter_map(|name| position(self.rows.schema_ref(), name));
        let nulls = places.filter_map(|at| self.rows.column(at).logical_nulls());
        nulls.fold(chosen, |chosen, nulls| &chosen & nulls.inner())
    }
}

impl Table {
    pub fn open(
        warehouse: &dyn Warehouse,
        head: &Entry,
        name: &String,
        is_parent: bool,
        scratch: &Location,
    ) -> Result<Self> {
        let typed =
            |rows: Rows| TypedSource::parquet(&format!("table {name}"), rows.files, &rows.schema);
        let rows = warehouse.read(None, slice::from_ref(name), scratch)?.pop();
        let retained = is_parent.then(|| warehouse.retained_rows(head, name, scratch));
        Ok(Self {
            name: name.clone(),
            layout: head.tables.get(name).map(|it| it.layout.clone()).unwrap_or_default(),
            rows: typed(rows.ok_or_else(|| Error::bug("a table was not read"))?)?,
            retained: retained.transpose()?.into_iter().flatten().map(typed).try_collect()?,
            kinds: warehouse.key_kinds(name)?,
            counts: Counts::default(),
            versions: 0,
        })
    }

    pub fn kinds(&self, columns: &[String]) -> Result<Vec<KeyKind>> {
        let kind = |column: &String| match self.kinds.iter().find(|it| same_name(&it.0, column)) {
            Some((_, kind)) => Ok(*kind),
            None => self.data_type(column).map(KeyKind::of),
        };
        columns.iter().map(kind).collect()
    }

    pub fn data_type(&self, column: &str) -> Result<&DataType> {
        let at = position(self.rows.schema(), column).ok_or_else(|| {
            Error::input(format!("table {} has lost its column `{column}`", self.name))
                .hint("put the column back, or run the plan")
        })?;
        Ok(self.rows.schema().field(at).data_type())
    }

    /// Gives `each` the rows of `source`, with their key, `more` columns and those that `filter` needs.
    pub fn scan(
        &self,
        source: &TypedSource,
        filter: &RowFilter,
        more: &[String],
        mut each: impl FnMut(Scanned) -> Result<()>,
    ) -> Result<()> {
        let names = filter.renames.current(&column_names(source.schema()), &filter.columns);
        let fields = source.schema().fields().iter().zip(names);
        let schema = Schema::new(
            fields.map(|(it, name)| Field::new(name, it.data_type().clone(), true)).collect_vec(),
        );
        let names = self.layout.key.iter().chain(more).map(String::as_str).chain([VALID_TO]);
        let read = names.filter_map(|name| position(&schema, name)).chain(filter.needs(&schema));
        let read = read.unique().collect_vec();
        let schema = Arc::new(schema.project(&read).map_err(Error::bug)?);
        let end = position(&schema, VALID_TO).filter(|_| self.layout.versioned);
        (0..source.splits()).filter(|_| !read.is_empty()).try_for_each(|split| {
            source.read(split, &read, false, |_, columns| {
                let rows = RecordBatch::try_new(schema.clone(), columns).map_err(Error::bug)?;
                let is_current = |row| end.is_none_or(|end| rows.column(end).is_null(row));
                let current = BooleanBuffer::collect_bool(rows.num_rows(), is_current);
                each(Scanned { matched: filter.matches(&rows)?, current, rows })
            })
        })
    }
}
