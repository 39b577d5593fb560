//! One table's load, column by column: what each will be, and where its values come from.
//!
//! A table that Lockstep made gains columns and widens types. One that the user made never changes.

use arrow::datatypes::{DataType, Schema};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_diff::values::common_type;
use lockstep_plan::{Counts, Error, History, Reference, Result, closest_name, same_name};
use serde::{Deserialize, Serialize};

use crate::conversion::Converted;
use crate::staging::Receipt;
use crate::survey::{Memory, Table};
use lockstep_sources::postgres::catalog::Column;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::decode::Wire;
use lockstep_sources::postgres::sql::{only, quoted};
use lockstep_warehouse::{
    DELETED_AT, Diffed, Layout, Target, VALID_FROM, VALID_TO, from_value, has, position,
    previous_column,
};

const MAX_NAME_BYTES: usize = 63;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Load {
    /// As the plan names it.
    pub name: String,
    pub schema: String,
    pub table: String,
    pub exists: bool,
    pub made: bool,
    #[serde(default)]
    pub partitioned: bool,
    pub layout: Layout,
    pub references: Vec<Reference>,
    pub fields: Vec<Field>,
    pub as_of: DateTime<Utc>,
    /// The `_valid_from` of rows that are there already, if this load turns history on.
    pub history_starts: Option<DateTime<Utc>>,
    pub next_surrogate: u64,
    pub staging: Vec<String>,
    pub staged_rows: u64,
    pub counts: Counts,
    /// The snapshot spares rows that it does not cover.
    pub partial: bool,
    /// The rows that stand in for the table's own, if the load converts columns.
    pub converted: Option<Converted>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Field {
    /// As it will be.
    pub column: Column,
    /// As it is, or as a conversion leaves it; `None` if the load adds it.
    pub stored: Option<Column>,
    pub role: Role,
    /// It has held only NULLs, so its type is yet to be chosen.
    pub untyped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Role {
    Supplied(Supplied),
    /// Keeps the value that the named column had before its last change.
    Previous(String),
    Surrogate,
    ValidFrom,
    ValidTo,
    DeletedAt,
    /// Not supplied; a new version copies it from the last.
    Carried,
    /// Not supplied; a new row gets its default.
    Untouched,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Supplied {
    /// Its place in the pair.
    pub at: usize,
    pub wire: Wire,
    pub is_key: bool,
    pub compared: bool,
    /// A change opens a new version.
    pub tracked: bool,
    pub has_nulls: bool,
    pub null_is_empty: bool,
}

impl Field {
    pub fn is_retyped(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.limited != self.column.limited)
    }
}

impl Load {
    pub fn new(connection: &Connection, diffed: &Diffed) -> Result<Self> {
        let target = &diffed.target;
        let found: Option<Table> =
            target.found.as_ref().map(|it| from_value(&it.detail)).transpose()?;
        let receipts: Vec<Receipt> = diffed.receipts.iter().map(from_value).try_collect()?;
        let (schema, table) = match (&found, target.table().split_once('.')) {
            (Some(found), _) => (found.relation.schema.clone(), found.relation.name.clone()),
            (None, Some((schema, table))) => (schema.to_owned(), table.to_owned()),
            (None, None) => {
                let schema = connection.value("select current_schema()")?;
                (schema.unwrap_or("public".to_owned()), target.table().to_owned())
            }
        };
        let shaper = Shaper {
            target,
            pair: &diffed.pair.schema(),
            found: found.as_ref(),
            memory: Memory::of(target)?,
            receipts: &receipts,
        };
        let fields = shaper.fields()?;
        let columns = fields.iter().map(|field| &field.column.name);
        [&schema, &table].into_iter().chain(columns).try_for_each(|name| check_name(name))?;
        Ok(Self {
            name: target.table().to_owned(),
            schema,
            table,
            exists: found.is_some(),
            made: found.as_ref().is_none_or(|found| found.made),
            partitioned: found.as_ref().is_some_and(|found| found.relation.is_partitioned()),
            layout: target.layout.clone(),
            references: target.apply.references.clone(),
            fields,
            as_of: target.as_of,
            history_starts: target.history_starts(),
            next_surrogate: target.next_surrogate,
            staged_rows: receipts.iter().map(|receipt| receipt.rows).sum(),
            staging: receipts.into_iter().filter_map(|receipt| receipt.table).collect(),
            counts: diffed.counts,
            partial: target.apply.covers.is_some(),
            converted: target.converted.as_ref().map(from_value).transpose()?,
        })
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }

    /// The table without those that inherit from it.
    pub fn only(&self) -> String {
        only(&self.sql(), self.partitioned)
    }

    pub fn supplied(&self) -> impl Iterator<Item = (&Field, &Supplied)> + Clone {
        self.fields.iter().filter_map(|field| match &field.role {
            Role::Supplied(supplied) => Some((field, supplied)),
            _ => None,
        })
    }

    pub fn stored_columns(&self) -> Vec<Column> {
        self.fields.iter().filter_map(|field| field.stored.clone()).collect()
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| same_name(&field.column.name, name))
    }

    /// In the plan's order and the table's spelling, with whether a staged row has NULL there.
    pub fn key(&self) -> Vec<(String, bool)> {
        let part = |name: &String| {
            let (field, it) = self.supplied().find(|(it, _)| same_name(&it.column.name, name))?;
            Some((field.column.name.clone(), it.has_nulls && !it.null_is_empty))
        };
        self.layout.key.iter().filter_map(part).collect()
    }

    /// The rows of every staging table.
    pub fn staged(&self) -> String {
        let tables = self.staging.iter().map(|table| format!("select * from {table}"));
        format!("({})", tables.format(" union all "))
    }
}

fn check_name(name: &str) -> Result<()> {
    const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
    let fault = match name.len() {
        0 => "is empty",
        length if length > MAX_NAME_BYTES => "is longer than PostgreSQL's 63 bytes",
        _ if SYSTEM_COLUMNS.contains(&name) || name.starts_with("_lockstep") => "is reserved",
        _ if name.contains('\0') => "holds a NUL",
        _ => return Ok(()),
    };
    Err(Error::input(format!("the name `{name}` {fault}")).hint("rename it"))
}

struct Shaper<'a> {
    target: &'a Target,
    pair: &'a Schema,
    found: Option<&'a Table>,
    memory: Memory,
    receipts: &'a [Receipt],
}

impl Shaper<'_> {
    fn fields(&self) -> Result<Vec<Field>> {
        let stored = self.found.map_or(&[][..], |found| &found.columns);
        let (rows, made) =
            (self.target.row_schema(self.pair)?, self.found.is_none_or(|it| it.made));
        let added = rows
            .fields()
            .iter()
            .map(|field| field.name())
            .filter(|name| made && !stored.iter().any(|column| same_name(&column.name, name)));
        let all =
            stored.iter().map(|it| (&it.name, Some(it))).chain(added.map(|name| (name, None)));
        let field = |(name, stored): (&String, Option<&Column>)| {
            let role = self.role(name, stored);
            let written = !matches!(role, Role::Carried | Role::Untouched);
            let arriving = position(&rows, name).filter(|_| made && written);
            let arriving = arriving.map(|at| rows.field(at).data_type());
            let was_untyped =
                stored.is_none_or(|it| it.base == "text" && self.memory.untyped.contains(name));
            let mut column =
                stored.cloned().unwrap_or(Column { name: name.clone(), ..Column::default() });
            let is_key = has(&self.target.layout.key, name);
            if let Some(limited) =
                arriving.and_then(|it| widened(it, stored.filter(|_| !was_untyped), is_key))
            {
                column.set_type(limited);
            }
            let untyped = was_untyped && arriving.is_none_or(DataType::is_null);
            Field { column, stored: stored.cloned(), role, untyped }
        };
        Ok(all.map(field).collect())
    }

    fn role(&self, name: &str, stored: Option<&Column>) -> Role {
        let (layout, is) = (&self.target.layout, |own: &str| same_name(own, name));
        if let Some(at) = position(self.pair, name).filter(|_| self.target.supplies(name)) {
            return Role::Supplied(self.supplied(name, at, stored));
        }
        // A sequence or a function gives each version a value of its own.
        let is_constant = |default: &String| {
            default.starts_with(|first: char| first == '\'' || first.is_ascii_digit())
                || ["true", "false"].contains(&default.as_str())
        };
        let carries = |it: &Column| {
            !it.generated && it.sequence.is_none() && it.default.as_ref().is_none_or(is_constant)
        };
        match layout.previous.iter().find(|column| is(&previous_column(column))) {
            Some(column) => Role::Previous(column.clone()),
            None if layout.surrogate_key.as_deref().is_some_and(is) => Role::Surrogate,
            None if layout.versioned && is(VALID_FROM) => Role::ValidFrom,
            None if layout.versioned && is(VALID_TO) => Role::ValidTo,
            None if layout.soft_deletes && is(DELETED_AT) => Role::DeletedAt,
            None if layout.versioned && stored.is_some_and(carries) => Role::Carried,
            None => Role::Untouched,
        }
    }

    fn supplied(&self, name: &str, at: usize, stored: Option<&Column>) -> Supplied {
        let is_key = has(&self.target.layout.key, name);
        let compared = self.found.is_none_or(|found| !has(&found.ignored, name));
        let tracked = match &self.target.apply.history {
            History::None => false,
            History::All => true,
            History::Columns(names) => has(names, name),
        };
        let is_required_text = |it: &Column| {
            it.not_null && ["text", "character varying", "bpchar"].contains(&it.base.as_str())
        };
        Supplied {
            at,
            wire: Wire::holding(self.pair.field(at).data_type()),
            is_key,
            compared,
            tracked: tracked && compared && !is_key,
            has_nulls: self.receipts.iter().any(|receipt| receipt.with_nulls.contains(&at)),
            null_is_empty: self.found.is_some_and(|found| found.from_csv && !found.made)
                && stored.is_some_and(is_required_text),
        }
    }
}

/// The type that holds both. `None` leaves a stored type that has no match in Arrow as it is.
fn widened(arriving: &DataType, stored: Option<&Column>, is_key: bool) -> Option<String> {
    let wire = match stored {
        None => Wire::holding(arriving),
        Some(it) => Wire::holding(&common_type(&Wire::named(&it.limited)?.data_type(), arriving)),
    };
    Some(match wire {
        Wire::Number => "numeric".to_owned(),
        // Unlike jsonb, json gives back the text that it was given, so unchanged rows look it.
        Wire::Spelled if !is_key => "json".to_owned(),
        other => other.sql(),
    })
}

/// Refuses a load that needs a column which the user's table lacks.
pub(super) fn check_columns(target: &Target, table: &Table) -> Result<()> {
    let names = table.columns.iter().map(|column| column.name.clone()).collect_vec();
    let lacks = |name: &&String| !table.made && !has(&names, name);
    if let Some(name) = target.layout.own_columns().iter().find(lacks) {
        return Err(Error::input(format!(
            "the plan needs the column `{name}`, which the table lacks"
        ))
        .hint(
            "Lockstep alters only tables that it made: add the column, or let it make the table",
        ));
    }
    let needed = |name: &&String| !has(&table.ignored, name) || has(&target.layout.key, name);
    let Some(name) = target.supplied.iter().filter(needed).find(lacks) else { return Ok(()) };
    let unsupplied = names.iter().filter(|name| !target.supplies(name)).map(String::as_str);
    let error =
        Error::input(format!("the snapshot has the column `{name}`, which the table lacks"));
    Err(match closest_name(name, unsupplied) {
        Some(near) => error.hint(format!("the table has `{near}`; rename one of the two")),
        None => error.hint("add it to the table, or list it under `ignore:` in the plan"),
    })
}
