//! One table's load, column by column: what each will be, and where its values come from.
//!
//! A table that Lockstep made gains columns and widens types. One that the user made never changes.

use arrow::datatypes::{DataType, Schema};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_diff::values::common_type;
use lockstep_plan::{Counts, Error, NameIndex, Reference, Result, same_name};
use lockstep_storage::PinnedFile;
use serde::{Deserialize, Serialize};

use crate::content::Content;
use crate::conversion::Converted;
use crate::staging::StagingReceipt;
use crate::table::{PostgresTable, untyped_columns};
use lockstep_sources::postgres::catalog::CatalogColumn;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::decode::WireType;
use lockstep_sources::postgres::sql::{only, quoted};
use lockstep_warehouse::history::Role;
use lockstep_warehouse::{History, Layout, RepairKind, Target, column_index, has};

const MAX_NAME_BYTES: usize = 63;

#[derive(Debug, Serialize, Deserialize)]
pub struct PreparedLoad {
    /// The table's name in the plan.
    pub name: String,
    pub schema: String,
    pub table: String,
    pub exists: bool,
    pub made: bool,
    pub partitioned: bool,
    pub layout: Layout,
    pub references: Vec<Reference>,
    pub fields: Vec<LoadColumn>,
    /// The rules of history, whose columns are `fields`.
    pub history: History,
    pub as_of: DateTime<Utc>,
    /// The `_valid_from` of rows that are there already, if this load turns history on.
    pub history_starts: Option<DateTime<Utc>>,
    pub next_surrogate: u64,
    pub staging: Vec<String>,
    pub staged_rows: u64,
    /// The rows of a [bulk load](crate::bulk), which stages none.
    pub bulk: Vec<PinnedFile>,
    /// `None` if the table is new.
    pub content: Option<Content>,
    pub counts: Counts,
    /// The snapshot spares rows that it does not cover.
    pub partial: bool,
    /// The rows that stand in for the table's own, if the load converts columns.
    pub converted: Option<Converted>,
    /// In a repair, every column is staged.
    pub repair: Option<RepairKind>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoadColumn {
    /// The column once the load has committed.
    pub column: CatalogColumn,
    /// The column before that, but after any conversion; `None` if the load adds it.
    pub stored: Option<CatalogColumn>,
    pub role: Role,
    /// The load gives the column values. A new row gets the default of any other column.
    pub is_written: bool,
    pub supplied: Option<SuppliedColumn>,
    /// The column has held only NULLs, so its type is yet to be chosen.
    pub untyped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SuppliedColumn {
    /// The column's position in the pair.
    pub at: usize,
    pub wire: WireType,
    pub is_key: bool,
    pub compared: bool,
    pub has_nulls: bool,
    pub null_is_empty: bool,
}

impl LoadColumn {
    pub fn is_retyped(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.limited != self.column.limited)
    }
}

impl PreparedLoad {
    pub fn new(
        connection: &Connection,
        target: &Target,
        found: Option<&PostgresTable>,
        pair: &Schema,
        counts: Counts,
        receipts: &[StagingReceipt],
    ) -> Result<Self> {
        let (schema, table) = match (&found, target.table().split_once('.')) {
            (Some(found), _) => (found.relation.schema.clone(), found.relation.name.clone()),
            (None, Some((schema, table))) => (schema.to_owned(), table.to_owned()),
            (None, None) => {
                let schema = connection.value("select current_schema()")?;
                (schema.unwrap_or("public".to_owned()), target.table().to_owned())
            }
        };
        let (fields, history) = columns(target, found, pair, receipts)?;
        let columns = fields.iter().map(|field| &field.column.name);
        [&schema, &table].into_iter().chain(columns).try_for_each(|name| check_name(name))?;
        Ok(Self {
            name: target.table().to_owned(),
            schema,
            table,
            exists: found.is_some(),
            made: found.is_none_or(|found| found.made),
            partitioned: found.is_some_and(|found| found.relation.is_partitioned()),
            layout: target.layout.clone(),
            references: target.apply.references.clone(),
            fields,
            history,
            as_of: target.as_of,
            history_starts: target.history_starts(),
            next_surrogate: target.next_surrogate,
            staged_rows: receipts.iter().map(|receipt| receipt.rows).sum(),
            staging: receipts.iter().filter_map(|receipt| receipt.table.clone()).collect(),
            bulk: receipts.iter().filter_map(|receipt| receipt.bulk.clone()).collect(),
            content: found.map(|found| found.content.clone()),
            counts,
            partial: target.apply.covers.is_some(),
            converted: found.and_then(|found| found.converted.clone()),
            repair: target.repair.as_ref().map(|repair| repair.kind),
        })
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }

    /// The table without those that inherit from it.
    pub fn only(&self) -> String {
        only(&self.sql(), self.partitioned)
    }

    pub fn supplied(&self) -> impl Iterator<Item = (&LoadColumn, &SuppliedColumn)> + Clone {
        self.fields.iter().filter_map(|field| Some((field, field.supplied.as_ref()?)))
    }

    pub fn stored_columns(&self) -> Vec<CatalogColumn> {
        self.fields.iter().filter_map(|field| field.stored.clone()).collect()
    }

    pub fn field(&self, name: &str) -> Option<&LoadColumn> {
        self.fields.iter().find(|field| same_name(&field.column.name, name))
    }

    /// The key's columns as the table spells them, each with whether a staged row has NULL there.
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

/// The table's columns once the load has committed, and the rules of history over them.
fn columns(
    target: &Target,
    found: Option<&PostgresTable>,
    pair: &Schema,
    receipts: &[StagingReceipt],
) -> Result<(Vec<LoadColumn>, History)> {
    let (stored, made) = found.map_or((&[][..], true), |found| (&found.columns, found.made));
    let (rows, untyped) = (target.row_schema(pair)?, untyped_columns(target)?);
    let (in_rows, in_pair) = (column_index(&rows), column_index(pair));
    let in_table = NameIndex::new(stored.iter().map(|column| &column.name));
    let added =
        rows.fields().iter().map(|it| it.name()).filter(|it| made && !in_table.contains(it));
    let all = stored.iter().map(|it| (&it.name, Some(it))).chain(added.map(|name| (name, None)));
    let generated = all.clone().map(|(name, it)| (name.as_str(), it.is_none_or(is_generated)));
    let history = target.history(&generated.collect_vec());

    let field = |(at, (name, stored)): (usize, (&String, Option<&CatalogColumn>))| {
        let (role, is_key) = (history.role(at), has(&target.layout.key, name));
        let is_required_text =
            |it: &CatalogColumn| it.not_null && (it.is_text() || it.base == "bpchar");
        let is_supplied = matches!(role, Role::Supplied { .. });
        let supplied = in_pair.position(name).filter(|_| is_supplied || target.repair.is_some());
        let supplied = supplied.map(|at| SuppliedColumn {
            at,
            wire: WireType::holding(pair.field(at).data_type()),
            is_key,
            compared: found.is_none_or(|found| !has(&found.ignored, name)),
            has_nulls: receipts.iter().any(|receipt| receipt.with_nulls.contains(&at)),
            null_is_empty: found.is_some_and(|found| is_supplied && found.from_csv && !found.made)
                && stored.is_some_and(is_required_text),
        });
        let may_widen = made && !matches!(role, Role::Carried | Role::Generated);
        let arriving =
            in_rows.position(name).filter(|_| may_widen).map(|at| rows.field(at).data_type());
        let was_untyped = stored.is_none_or(|it| it.base == "text" && untyped.contains(name));
        let mut column = stored
            .cloned()
            .unwrap_or(CatalogColumn { name: name.clone(), ..CatalogColumn::default() });
        if let Some(limited) =
            arriving.and_then(|it| widened(it, stored.filter(|_| !was_untyped), is_key))
        {
            column.set_type(limited);
        }
        let untyped = was_untyped && arriving.is_none_or(DataType::is_null);
        LoadColumn {
            column,
            stored: stored.cloned(),
            role,
            is_written: history.writes(at),
            supplied,
            untyped,
        }
    };
    Ok((all.enumerate().map(field).collect(), history))
}

/// Whether a sequence, a function or an expression gives each new row a value of its own.
fn is_generated(column: &CatalogColumn) -> bool {
    let is_constant = |default: &String| {
        default.starts_with(|first: char| first == '\'' || first.is_ascii_digit())
            || ["true", "false"].contains(&default.as_str())
    };
    column.generated
        || column.sequence.is_some()
        || !column.default.as_ref().is_none_or(is_constant)
}

/// The type that holds both. `None` leaves a stored type that has no match in Arrow as it is.
fn widened(arriving: &DataType, stored: Option<&CatalogColumn>, is_key: bool) -> Option<String> {
    let wire = match stored {
        None => WireType::holding(arriving),
        Some(it) => {
            WireType::holding(&common_type(&WireType::named(&it.limited)?.data_type(), arriving))
        }
    };
    Some(match wire {
        WireType::Number => "numeric".to_owned(),
        // Unlike jsonb, json gives back the text that it was given, so unchanged rows look it.
        WireType::Spelled if !is_key => "json".to_owned(),
        other => other.sql(),
    })
}
