//! Finds a plan's tables in the catalog, and extracts their current rows as the old snapshot.
//!
//! The old snapshot is always the live table, so the next load repairs an edit made by hand.

use itertools::Itertools;
use lockstep_plan::{CompareOptions, Error, ReadOptions, Result, ServerUrl, fold_name, same_name};
use serde::{Deserialize, Serialize};

use crate::conversion;
use crate::keys::PREFIX;
use crate::load::check_columns;
use lockstep_sources::postgres::catalog::{self, Catalog, Column, Relation};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{Extract, Rows, Selection, Snapshot};
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_sources::source::{Conversion, Pair, Source, StoredTypes, TypedSource};
use lockstep_warehouse::{Entry, Found, Target, VALID_FROM, VALID_TO, from_value, has, to_value};

/// The `detail` of a table that exists.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Table {
    pub relation: Relation,
    pub columns: Vec<Column>,
    /// Lockstep made it, and so may alter it.
    pub made: bool,
    /// Supplied columns whose changes make no update.
    pub ignored: Vec<String>,
    /// The snapshot cannot always tell NULL from empty text.
    pub from_csv: bool,
    /// Of its rows when they were read for a conversion.
    pub checksum: String,
}

impl Table {
    fn of(target: &Target) -> Result<Self> {
        from_value(
            &target.found.as_ref().ok_or_else(|| Error::bug("a table does not exist"))?.detail,
        )
    }

    fn save(&self, target: &mut Target) -> Result<()> {
        let detail = to_value(self)?;
        target.found.iter_mut().for_each(|found| found.detail = detail.clone());
        Ok(())
    }
}

/// What passes from one ledger entry to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// Columns that are text only because they have held nothing yet.
    pub untyped: Vec<String>,
}

impl Memory {
    pub fn of(target: &Target) -> Result<Self> {
        let detail = target.before.as_ref().map(|before| &before.detail);
        detail.filter(|detail| !detail.is_null()).map_or(Ok(Self::default()), from_value)
    }
}

pub(super) fn survey(
    connection: &Connection,
    head: Option<&Entry>,
    tables: &[String],
) -> Result<Vec<Option<Found>>> {
    let mut catalog = Catalog::read(connection)?;
    // The plan, not an earlier plan's foreign keys, says what the tables that Lockstep made refer to.
    catalog.foreign_keys.retain(|key| !key.name.starts_with(PREFIX));
    let relations = tables.iter().filter_map(|name| catalog.find(name));
    if let Some(twice) = relations.duplicates_by(|relation| relation.oid).next() {
        return Err(Error::input(format!("two of the plan's tables are both {}", twice.shown))
            .hint("load each table once"));
    }
    let describe = |name: &String| {
        let Some(relation) = catalog.find(name) else { return Ok(None) };
        let columns = check_loadable(connection, relation)
            .map_err(|it| it.within(format!("table {name}")))?;
        let made = catalog.uniques(relation.oid).any(|unique| unique.name.starts_with(PREFIX));
        let is_undone =
            head.and_then(|head| head.table(name)).is_some_and(|(_, it)| it.as_of.is_none());
        let first_row = || connection.value(&format!("select 1 from {} limit 1", relation.sql()));
        if made && is_undone && first_row()?.is_none() {
            return Ok(None);
        }
        let mut references = catalog.references(relation.oid);
        for reference in &mut references {
            let is_parent =
                |name: &&String| catalog.find(name).is_some_and(|it| it.shown == reference.parent);
            reference.parent = tables.iter().find(is_parent).unwrap_or(&reference.parent).clone();
        }
        let mut key = catalog.key(relation.oid);
        key.retain(|column| !same_name(column, VALID_FROM));
        let names = columns.iter().map(|column| column.name.clone()).collect();
        let table = Table {
            relation: relation.clone(),
            columns,
            made,
            ignored: Vec::new(),
            from_csv: false,
            checksum: String::new(),
        };
        Ok(Some(Found { columns: names, key, references, detail: to_value(&table)? }))
    };
    tables.iter().map(describe).collect()
}

fn check_loadable(connection: &Connection, relation: &Relation) -> Result<Vec<Column>> {
    if !relation.is_table() {
        return Err(
            Error::input("it is a view or a foreign table").hint("load into an ordinary table")
        );
    }
    let columns = catalog::columns(connection, &relation.sql())?;
    match columns.iter().duplicates_by(|column| fold_name(&column.name)).next() {
        Some(Column { name, .. }) => {
            Err(Error::input(format!("two columns are called `{name}`, but for case"))
                .hint("rename one"))
        }
        None => Ok(columns),
    }
}

pub(super) fn pair(
    url: &ServerUrl,
    target: &mut Target,
    new: Source,
    read: &ReadOptions,
    compare: &CompareOptions,
) -> Result<Pair> {
    let Some(found) = &target.found else {
        return target.pair(
            Source::empty(target.table()),
            new,
            read,
            compare,
            StoredTypes::Convertible,
        );
    };
    let mut table: Table = from_value(&found.detail)?;
    let generated = table.columns.iter().filter(|it| it.generated && target.supplies(&it.name));
    let generated =
        generated.map(|it| it.name.clone()).filter(|name| !has(&target.layout.key, name));
    table.ignored = compare.ignore.iter().cloned().chain(generated).collect();
    table.from_csv = new.is_csv();
    check_columns(target, &table)?;

    let connection = Connection::open(url)?;
    let column =
        |name: &str| found.columns.iter().find(|it| same_name(it, name)).map(|it| quoted(it));
    if let Some(surrogate) = target.layout.surrogate_key.as_deref().and_then(column) {
        let sql =
            format!("select greatest(max({surrogate})::bigint, 0) from {}", table.relation.only());
        target.next_surrogate = target.next_surrogate.max(connection.number(&sql)? + 1);
    }
    let old = current_rows(url, &connection, target, &table, None)?;
    let compare = CompareOptions { ignore: table.ignored.clone(), ..compare.clone() };
    table.save(target)?;
    target.pair(
        old,
        new,
        read,
        &compare,
        if table.made { StoredTypes::Convertible } else { StoredTypes::Parsed },
    )
}

/// The table's current rows, or those of the `converted` subquery in their place.
fn current_rows(
    url: &ServerUrl,
    connection: &Connection,
    target: &Target,
    table: &Table,
    converted: Option<&str>,
) -> Result<Source> {
    // Any column may be one that `where:` names, or that a reference does.
    let (own, apply) = (target.layout.own_columns(), &target.apply);
    let needs_all =
        apply.covers.is_some() || target.layout.soft_deletes || apply.allow_missing_columns;
    let all = || table.columns.iter().map(|column| &column.name);
    let columns = names(all().filter(|name| {
        let recorded =
            target.before.iter().flat_map(|before| &before.references).map(|it| &it.columns);
        needs_all
            || apply.references.iter().map(|it| &it.columns).chain(recorded).any(|it| has(it, name))
            || target.supplies(name)
            || has(&own, name)
            || has(&target.layout.previous, name)
    }));
    let valid_to = all().find(|name| target.layout.versioned && same_name(name, VALID_TO));
    let condition = valid_to.map_or("true".to_owned(), |name| format!("{} is null", quoted(name)));
    let rows = match converted {
        Some(rows) => Rows::Query(format!("select {columns} from {rows} t where {condition}")),
        None => Rows::Table { relation: table.relation.clone(), columns, condition },
    };
    extract(url, connection, target, table, rows)?.into_source(&Memory::of(target)?.untyped)
}

fn extract(
    url: &ServerUrl,
    connection: &Connection,
    target: &Target,
    table: &Table,
    rows: Rows,
) -> Result<Extract> {
    let selection = [Selection { name: format!("the stored table {}", target.table()), rows }];
    let extract = Snapshot::begin(url, connection, [&table.relation])?
        .extract(&selection, &target.scratch)?
        .pop();
    extract.ok_or_else(|| Error::bug("nothing was extracted"))
}

pub(super) fn stored_rows(url: &ServerUrl, target: &mut Target) -> Result<TypedSource> {
    let (connection, mut table) = (Connection::open(url)?, Table::of(target)?);
    table.checksum = conversion::checksum(&connection, &table.relation.sql())?;
    table.save(target)?;
    let rows = extract(url, &connection, target, &table, Rows::whole(&table.relation))?;
    let schema = rows.schema();
    TypedSource::parquet(&format!("the stored table {}", target.table()), rows.files, &schema)
}

pub(super) fn stage_conversion(
    url: &ServerUrl,
    target: &mut Target,
    conversion: &Conversion,
) -> Result<Source> {
    let (connection, mut table) = (Connection::open(url)?, Table::of(target)?);
    let converted = conversion::stage(&connection, target, &mut table, conversion)?;
    table.save(target)?;
    target.converted = Some(to_value(&converted)?);
    current_rows(url, &connection, target, &table, Some(&converted.rows))
}
