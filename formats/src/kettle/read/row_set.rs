//! What is known of the rows on a hop, and how SQL spells names and text.

use lockstep_plan::{ColumnType, same_name};

use super::options::Options;
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, free_name, unsupported};

#[derive(Clone, Default)]
pub struct Field {
    pub name: String,
    pub kind: FieldType,
    /// A Java pattern, for turning it into text and back.
    pub mask: String,
    pub decimal: String,
    pub group: String,
    pub length: Option<u8>,
    pub precision: Option<u8>,
    /// A sort sets these two, and every later step compares by them.
    pub ignores_case: bool,
    pub descending: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    /// Reads a field as input and output steps declare one.
    pub fn declared(options: Options) -> Outcome<Self> {
        let mask = options.text("format");
        let kind = FieldType::named(&options.text("type"), &mask)?;
        Ok(Self {
            mask,
            decimal: options.text("decimal"),
            group: options.text("group"),
            length: options.number("length").filter(|length| *length > 0),
            precision: options.number("precision"),
            ..Self::new(options.text("name"), kind)
        })
    }

    pub fn column_type(&self) -> ColumnType {
        match (self.kind, self.length, self.precision) {
            (FieldType::Decimal, Some(precision @ ..=38), Some(scale)) if scale <= precision => {
                ColumnType::Decimal { precision, scale }
            }
            (kind, ..) => kind.column_type(10),
        }
    }

    pub fn sql(&self) -> String {
        quoted(&self.name)
    }

    /// Returns `sql` in the form in which this field compares it.
    pub fn folded(&self, sql: &str) -> String {
        match (self.ignores_case, self.kind) {
            (true, FieldType::Text) => format!("lower({sql})"),
            (true, FieldType::Unknown) => format!(
                "case when arrow_typeof({sql}) like '%Utf8%' \
                 then lower(cast({sql} as varchar)) else cast({sql} as varchar) end"
            ),
            _ => sql.to_owned(),
        }
    }

    /// Returns the SQL by which the field is compared for equality.
    pub fn key(&self) -> String {
        self.folded(&self.sql())
    }

    pub fn is_folded(&self) -> bool {
        self.ignores_case && matches!(self.kind, FieldType::Text | FieldType::Unknown)
    }

    /// Returns the terms of an `order by` on `sql`. NULL is the least value.
    pub fn order(&self, sql: &str) -> Vec<String> {
        let terms = match (self.ignores_case, self.kind) {
            (true, FieldType::Unknown) => {
                let is_text = format!("arrow_typeof({sql}) like '%Utf8%'");
                vec![
                    format!("case when {is_text} then lower(cast({sql} as varchar)) end"),
                    format!("case when not {is_text} then {sql} end"),
                ]
            }
            _ => vec![self.folded(sql)],
        };
        let way = if self.descending { "desc nulls last" } else { "nulls first" };
        terms.into_iter().map(|term| format!("{term} {way}")).collect()
    }
}

#[derive(Clone, Default)]
pub struct RowSet {
    /// The number of the node that gives the rows.
    pub node: usize,
    pub outlet: Option<String>,
    pub fields: Vec<Field>,
    /// The rows may have more fields than `fields`, which only a database or a placeholder could name.
    pub open: bool,
    /// The fields by which the rows are known to be in order.
    pub sorted: Vec<Field>,
    /// Fields whose values no two rows are known to share.
    pub unique: Vec<String>,
}

impl RowSet {
    pub fn field(&self, name: &str) -> Outcome<Field> {
        match self.fields.iter().find(|field| same_name(&field.name, name)) {
            Some(field) => Ok(field.clone()),
            None if self.open && !name.is_empty() => Ok(Field::new(name, FieldType::Unknown)),
            None => unsupported!("its input has no field `{name}`"),
        }
    }

    pub fn fields(&self, names: &[String]) -> Outcome<Vec<Field>> {
        names.iter().map(|name| self.field(name)).collect()
    }

    /// Returns every field, for a step that must name them all.
    pub fn all(&self) -> Outcome<&[Field]> {
        if self.open {
            unsupported!("the fields of its input are unknown; list them in a Select values step");
        }
        Ok(&self.fields)
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|field| same_name(&field.name, name))
    }

    /// Adds a field under a free name, and gives that name.
    pub fn push(&mut self, field: Field) -> String {
        let name = free_name(&field.name, |name| self.has(name));
        self.fields.push(Field { name: name.clone(), ..field });
        name
    }

    /// Changes what is known of a field.
    pub fn update(&mut self, field: Field) {
        match self.fields.iter_mut().find(|own| same_name(&own.name, &field.name)) {
            Some(own) => *own = field,
            None => self.fields.push(field),
        }
    }

    /// Forgets the order and the uniqueness that rest on a field that is gone or changed.
    pub fn forget(&mut self, is_lost: impl Fn(&str) -> bool) {
        self.sorted.truncate(self.sorted.iter().take_while(|it| !is_lost(&it.name)).count());
        if self.unique.iter().any(|name| is_lost(name)) {
            self.unique.clear();
        }
    }

    pub fn outlet(&self, outlet: &str) -> Self {
        Self { outlet: Some(outlet.to_owned()), ..self.clone() }
    }
}

pub fn names(fields: &[Field]) -> Vec<String> {
    fields.iter().map(|field| field.name.clone()).collect()
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
