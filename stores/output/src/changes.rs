//! The columns of `diff --out`: the operation, then the new row, or the old one for a delete.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lockstep_diff::Changes;
use lockstep_plan::{Error, NameIndex, Result};

use crate::{Operation, RowFileOptions};

const OLD_PREFIX: &str = "_old_";

#[derive(Clone, Debug)]
pub struct ChangeFile {
    pub file: RowFileOptions,
    /// The name of the operation's column.
    pub op_column: String,
    /// Each column outside the key is followed by its old value.
    pub old_values: bool,
}

#[derive(Clone)]
pub(super) struct ChangeColumns {
    pub schema: SchemaRef,
    /// For each column of the snapshots, whether its old value is written.
    with_old: Vec<bool>,
}

impl ChangeColumns {
    pub fn new(settings: &ChangeFile, row: &Schema, key: &[usize]) -> Result<Self> {
        let names = NameIndex::new(row.fields().iter().map(|field| field.name()));
        let added = |name: String, data_type, hint| {
            if names.contains(&name) {
                let place = settings.file.location();
                let problem = format!("{place}: the snapshots already have a column `{name}`");
                return Err(Error::input(problem).hint(hint));
            }
            Ok(Field::new(name, data_type, true))
        };
        let rename = "give the operation another name with --op-column";
        let mut fields = vec![added(settings.op_column.clone(), DataType::Utf8, rename)?];
        let mut with_old = Vec::new();
        for (index, field) in row.fields().iter().enumerate() {
            fields.push(Field::new(field.name(), field.data_type().clone(), true));
            with_old.push(settings.old_values && !key.contains(&index));
            if with_old[index] {
                let name = format!("{OLD_PREFIX}{}", field.name());
                fields.push(added(name, field.data_type().clone(), "leave out --old-values")?);
            }
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), with_old })
    }

    pub fn arrange(&self, changes: &Changes) -> Result<RecordBatch> {
        let (operation, shown, old) = match changes {
            Changes::Inserted { new } => (Operation::Insert, new, None),
            Changes::Updated { old, new, .. } => (Operation::Update, new, Some(old)),
            Changes::Deleted { old, .. } => (Operation::Delete, old, Some(old)),
        };
        let rows = shown.num_rows();
        let mut columns =
            vec![Arc::new(StringArray::new_repeated(operation.word(), rows)) as ArrayRef];
        for (index, column) in shown.columns().iter().enumerate() {
            columns.push(column.clone());
            if self.with_old[index] {
                columns.push(match old {
                    Some(old) => old.column(index).clone(),
                    None => new_null_array(column.data_type(), rows),
                });
            }
        }
        RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::bug)
    }
}
