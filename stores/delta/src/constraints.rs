//! What a table's schema demands of new rows: NOT NULL, lengths of text, and column invariants.
//!
//! Delta leaves these to each writer. Lockstep sets none itself, but other programs may.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use deltalake_core::kernel::{Invariant, StructType, StructTypeExt};
use itertools::Itertools;
use lockstep_diff::values::{cell_text, plain_type};
use lockstep_plan::{Error, Result, same_name};

use crate::columns::{DeltaColumn, store};
use lockstep_warehouse::{CompileCondition, Layout, RowPredicate, VALID_TO, position};

/// Where Spark keeps a type such as `varchar(5)` or `array<char(2)>`, which Delta calls a string.
const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

pub struct Constraints {
    /// The table's columns with every field nullable, but for those that get their values later.
    schema: SchemaRef,
    key: Vec<String>,
    limits: Vec<(usize, ValueLimits)>,
    invariants: Vec<(Invariant, RowPredicate)>,
}

impl Constraints {
    pub fn new(
        columns: &[DeltaColumn],
        layout: &Layout,
        compile: CompileCondition,
    ) -> Result<Self> {
        let is_filled_later = |name: &str| {
            (layout.versioned && same_name(name, VALID_TO))
                || layout.surrogate_key.as_deref().is_some_and(|key| same_name(key, name))
        };
        let (mut fields, mut limits) = (Vec::new(), Vec::new());
        for column in columns.iter().filter(|column| !is_filled_later(column.name())) {
            let field: Field = (&column.field).try_into_arrow().map_err(Error::input)?;
            let own = ValueLimits::new(field.name().clone(), &field, None);
            limits.extend(own.limits_anything().then_some((fields.len(), own)));
            fields.push(Field::new(field.name(), plain_type(field.data_type()), true));
        }
        let schema = Arc::new(Schema::new(fields));
        let invariants = invariants(columns)?.into_iter().map(|invariant| {
            let holds = compile_invariant(&invariant, &schema, compile)?;
            Ok::<_, Error>((invariant, holds))
        });
        let invariants = invariants.try_collect()?;
        Ok(Self { schema, key: layout.key.clone(), limits, invariants })
    }

    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        if self.limits.is_empty() && self.invariants.is_empty() {
            return Ok(());
        }
        let rows = store(rows, &self.schema)?;
        for (index, limits) in &self.limits {
            let broken = |row| Some((row, limits.broken_by(rows.column(*index), row)?));
            if let Some((row, how)) = (0..rows.num_rows()).find_map(broken) {
                return Err(self.refusal(&rows, row, &how));
            }
        }
        for (Invariant { field_name, invariant_sql }, holds) in &self.invariants {
            // Unlike a CHECK of SQL's, an invariant is broken by NULL too.
            if let Some(row) = holds(&rows)?.iter().position(|holds| holds != Some(true)) {
                let outer = field_name.split('.').next().unwrap_or(field_name);
                let column = position(&self.schema, field_name).or(position(&self.schema, outer));
                let value =
                    column.map(|column| shown(rows.column(column), row)).unwrap_or_default();
                let how = format!(
                    "{value} breaks the invariant `{invariant_sql}` of column `{field_name}`"
                );
                return Err(self.refusal(&rows, row, &how));
            }
        }
        Ok(())
    }

    fn refusal(&self, rows: &RecordBatch, row: usize, how: &str) -> Error {
        let part = |name: &String| {
            Some(format!("{name} = {}", shown(rows.column(position(&self.schema, name)?), row)))
        };
        Error::input(format!("the row with {}: {how}", self.key.iter().filter_map(part).join(", ")))
            .hint("fix the export, or change the column with the program that made the table")
    }
}

fn shown(array: &dyn Array, row: usize) -> String {
    cell_text(array, row).unwrap_or_else(|| "NULL".to_owned())
}

fn invariants(columns: &[DeltaColumn]) -> Result<Vec<Invariant>> {
    let schema = StructType::try_new(columns.iter().map(|column| column.field.clone()));
    schema.map_err(Error::input)?.get_invariants().map_err(Error::input)
}

/// Whether the schema has anything that other writers check only under the `invariants` feature.
pub fn needs_invariants_feature(columns: &[DeltaColumn]) -> bool {
    let forbids_null = |column: &DeltaColumn| {
        let field: Result<Field, _> = (&column.field).try_into_arrow();
        field
            .is_ok_and(|field| ValueLimits::new(String::new(), &field, None).any(&|it| it.not_null))
    };
    columns.iter().any(forbids_null) || invariants(columns).is_ok_and(|all| !all.is_empty())
}

fn compile_invariant(
    Invariant { field_name, invariant_sql }: &Invariant,
    schema: &Schema,
    compile: CompileCondition,
) -> Result<RowPredicate> {
    let compiled = match invariant_sql.chars().find(|sign| ['/', '\\', '"'].contains(sign)) {
        Some(sign) => Err(Error::input(format!("{sign} means something else in Spark's SQL"))),
        None => compile(invariant_sql, schema),
    };
    compiled.map_err(|error| {
        error
            .within(format_args!(
                "the invariant `{invariant_sql}` of column `{field_name}` cannot be checked"
            ))
            .hint("remove the invariant, or load into a table of another name")
    })
}

/// What a column, or a part of one, may hold.
struct ValueLimits {
    path: String,
    not_null: bool,
    max_characters: Option<usize>,
    /// A struct's fields, a list's elements, or a map's keys and values.
    parts: Vec<ValueLimits>,
}

impl ValueLimits {
    fn new(path: String, field: &Field, declared: Option<&str>) -> Self {
        let declared = field.metadata().get(DECLARED_TYPE).map(String::as_str).or(declared);
        let declared = declared.unwrap_or_default().trim();
        let fields = match field.data_type() {
            DataType::Struct(fields) => fields.iter().map(|field| (**field).clone()).collect(),
            DataType::List(element) => vec![(**element).clone()],
            DataType::Map(entries, _) => match entries.data_type() {
                // No map has a NULL key, so that needs no check.
                DataType::Struct(pair) if pair.len() == 2 => {
                    vec![(*pair[0]).clone().with_nullable(true), (*pair[1]).clone()]
                }
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        let mut declared_parts = declared_parts(declared).into_iter();
        let parts = fields
            .iter()
            .map(|part| Self::new(format!("{path}.{}", part.name()), part, declared_parts.next()));
        let parts = parts.collect();
        let length = declared.to_ascii_lowercase();
        let length = length.trim_start_matches("var").strip_prefix("char(");
        let max_characters =
            length.and_then(|length| length.strip_suffix(')')?.trim().parse().ok());
        Self { path, not_null: !field.is_nullable(), max_characters, parts }
    }

    fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.parts.iter().any(|part| part.any(test))
    }

    fn limits_anything(&self) -> bool {
        self.any(&|limits| limits.not_null || limits.max_characters.is_some())
    }

    /// Says how one value is out of bounds, if it is.
    fn broken_by(&self, array: &dyn Array, row: usize) -> Option<String> {
        if array.is_null(row) {
            return self.not_null.then(|| format!("column `{}` may not be NULL", self.path));
        }
        let between = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let (columns, rows) = match array.data_type() {
            DataType::Utf8 => {
                let (most, text) = (self.max_characters?, array.as_string::<i32>().value(row));
                return (text.chars().count() > most).then(|| {
                    format!(
                        "`{text}` is longer than the {most} characters of column `{}`",
                        self.path
                    )
                });
            }
            DataType::Struct(_) => (array.as_struct().columns(), row..row + 1),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                (std::slice::from_ref(list.values()), between(list.value_offsets()))
            }
            DataType::Map(..) => {
                (array.as_map().entries().columns(), between(array.as_map().value_offsets()))
            }
            _ => return None,
        };
        (self.parts.iter().zip(columns))
            .find_map(|(part, column)| rows.clone().find_map(|row| part.broken_by(column, row)))
    }
}

/// The types inside `array<T>`, `map<K,V>` or `struct<a:T,b:U>`.
fn declared_parts(declared: &str) -> Vec<&str> {
    let inside = declared.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>'));
    let mut depth = 0;
    let parts = inside.unwrap_or_default().split(|sign| {
        depth += i32::from("<(".contains(sign)) - i32::from(">)".contains(sign));
        sign == ',' && depth == 0
    });
    let is_struct = declared.starts_with("struct");
    parts.map(|part| part.split_once(':').filter(|_| is_struct).map_or(part, |it| it.1)).collect()
}
