//! Finds a plan's tables in the catalog, and extracts their current rows as the old snapshot.
//!
//! The old snapshot is always the live table, so the next load repairs an edit made by hand.

use itertools::Itertools;
use lockstep_plan::{
    CompareOptions, Error, NameIndex, Result, ServerUrl, closest_name, fold_name, same_name,
};
use lockstep_sources::postgres::catalog::{self, Catalog, CatalogColumn, Relation};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{Extract, RowSource, Selection, SharedSnapshot};
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_sources::source::{Conversion, Source, StoredTypes, TypedSource};
use lockstep_warehouse::{CurrentRows, Description, Entry, Target, VALID_FROM, VALID_TO, has};
use serde::{Deserialize, Serialize};

use crate::conversion::{self, Converted};
use crate::record::TableRecord;

/// The names of the keys and indexes of a table that Lockstep made start with this.
pub const PREFIX: &str = "lockstep_";

/// A table that exists, during one run.
#[derive(Debug, Serialize, Deserialize)]
pub struct PostgresTable {
    pub relation: Relation,
    /// The columns have their new types once the table is `converted`.
    pub columns: Vec<CatalogColumn>,
    /// Lockstep made the table, and so may alter it.
    pub made: bool,
    /// Supplied columns whose changes make no update.
    pub ignored: Vec<String>,
    /// The snapshot cannot always tell NULL from empty text.
    pub from_csv: bool,
    /// The checksum of the rows when they were read for a conversion.
    checksum: String,
    pub converted: Option<Converted>,
}

/// The columns that are text only because they have held nothing yet.
pub fn untyped_columns(target: &Target) -> Result<Vec<String>> {
    let record = target.before.as_ref().map(|before| before.detail.decode::<Option<TableRecord>>());
    let untyped = record.transpose()?.flatten().unwrap_or_default().untyped;
    Ok(untyped.iter().map(|name| target.reshape.new_name(name).to_owned()).collect())
}

pub fn describe(
    connection: &Connection,
    head: Option<&Entry>,
    tables: &[String],
) -> Result<Vec<Option<Description<PostgresTable>>>> {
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
        let table = PostgresTable {
            relation: relation.clone(),
            columns,
            made,
            ignored: Vec::new(),
            from_csv: false,
            checksum: String::new(),
            converted: None,
        };
        Ok(Some(Description { columns: names, key, references, table }))
    };
    tables.iter().map(describe).collect()
}

fn check_loadable(connection: &Connection, relation: &Relation) -> Result<Vec<CatalogColumn>> {
    if !relation.is_table() {
        return Err(
            Error::input("it is a view or a foreign table").hint("load into an ordinary table")
        );
    }
    let columns = catalog::columns(connection, &relation.sql())?;
    match columns.iter().duplicates_by(|column| fold_name(&column.name)).next() {
        Some(CatalogColumn { name, .. }) => {
            Err(Error::input(format!("two columns are called `{name}`, but for case"))
                .hint("rename one"))
        }
        None => Ok(columns),
    }
}

impl PostgresTable {
    /// Learns which columns the run compares, and extracts the current rows.
    pub fn open(
        &mut self,
        url: &ServerUrl,
        target: &Target,
        snapshot: &Source,
        compare: &CompareOptions,
    ) -> Result<CurrentRows> {
        let generated = self.columns.iter().filter(|it| it.generated && target.supplies(&it.name));
        let computed =
            generated.map(|it| it.name.clone()).filter(|it| !has(&target.layout.key, it));
        let computed = computed.collect_vec();
        self.ignored = [&compare.ignore[..], &computed].concat();
        self.from_csv = snapshot.is_csv();
        check_columns(target, self)?;

        let connection = Connection::open(url)?;
        let highest = |column| {
            let table = self.converted.as_ref().map_or(self.relation.only(), |it| it.rows.clone());
            connection.number(&format!("select greatest(max({column})::bigint, 0) from {table} t"))
        };
        let surrogate_key = target.layout.surrogate_key.as_ref().and_then(|it| self.quoted(it));
        Ok(CurrentRows {
            highest_surrogate: surrogate_key.map_or(Ok(0), highest)?,
            rows: self.current_rows(url, &connection, target)?,
            types: if self.made { StoredTypes::Convertible } else { StoredTypes::Parsed },
            computed,
        })
    }

    pub fn all_rows(&mut self, url: &ServerUrl, target: &Target) -> Result<TypedSource> {
        check_reshape(target, self)?;
        let connection = Connection::open(url)?;
        let rows = match &self.converted {
            Some(it) => RowSource::Query(format!("select * from {} t", it.rows)),
            None => {
                self.checksum = conversion::checksum(&connection, &self.relation.sql())?;
                RowSource::whole(&self.relation)
            }
        };
        let rows = self.extract(url, &connection, target, rows)?;
        let schema = rows.schema();
        TypedSource::parquet(&format!("the stored table {}", target.table()), rows.files, &schema)
    }

    pub fn convert(
        &mut self,
        url: &ServerUrl,
        target: &Target,
        conversion: &Conversion,
    ) -> Result<Source> {
        let (connection, checksum) = (Connection::open(url)?, self.checksum.clone());
        let found = self.converted.take().map_or(self.columns.clone(), |it| it.columns_before);
        self.converted = Some(conversion::stage(
            &connection,
            target,
            &mut self.columns,
            (found, checksum),
            conversion,
        )?);
        self.current_rows(url, &connection, target)
    }

    fn quoted(&self, column: &str) -> Option<String> {
        self.columns.iter().find(|it| same_name(&it.name, column)).map(|it| quoted(&it.name))
    }

    fn current_rows(
        &self,
        url: &ServerUrl,
        connection: &Connection,
        target: &Target,
    ) -> Result<Source> {
        // Any column may be one that `where:` names, or that a reference does.
        let (layout, apply) = (&target.layout, &target.apply);
        let is_repair = target.repair.is_some();
        let needs_all = apply.covers.is_some()
            || layout.soft_deletes
            || apply.allow_missing_columns
            || is_repair;
        let (own, recorded) =
            (layout.own_columns(), target.before.iter().flat_map(|it| &it.references));
        let linked =
            apply.references.iter().map(|it| &it.columns).chain(recorded.map(|it| &it.columns));
        let needed =
            NameIndex::new(linked.chain([&target.supplied, &own, &layout.previous]).flatten());
        let all = self.columns.iter().map(|column| &column.name);
        let columns = names(all.filter(|name| needs_all || needed.contains(name)));
        let valid_to = self.quoted(VALID_TO).filter(|_| layout.versioned && !is_repair);
        let condition = valid_to.map_or("true".to_owned(), |name| format!("{name} is null"));
        let rows = match &self.converted {
            Some(it) => {
                RowSource::Query(format!("select {columns} from {} t where {condition}", it.rows))
            }
            None => RowSource::Table { relation: self.relation.clone(), columns, condition },
        };
        self.extract(url, connection, target, rows)?.into_source(&untyped_columns(target)?)
    }

    fn extract(
        &self,
        url: &ServerUrl,
        connection: &Connection,
        target: &Target,
        rows: RowSource,
    ) -> Result<Extract> {
        let selection = [Selection { name: format!("the stored table {}", target.table()), rows }];
        let snapshot = SharedSnapshot::begin(url, connection, [&self.relation])?;
        let extract = snapshot.extract(&selection, &target.scratch)?.pop();
        extract.ok_or_else(|| Error::bug("nothing was extracted"))
    }
}

fn check_reshape(target: &Target, table: &PostgresTable) -> Result<()> {
    let (problem, way_out) = match (target.reshape.renamed.first(), &target.reshape.numbered) {
        _ if table.made => return Ok(()),
        (Some((old, new)), _) => (
            format!("the column `{old}` is to become `{new}`"),
            "rename it yourself, and keep `renamed_from`",
        ),
        (None, Some(name)) => (
            format!("the plan needs the column `{name}`, which the table lacks"),
            "add it, and number the stored rows",
        ),
        (None, None) => return Ok(()),
    };
    Err(Error::input(problem).hint(format!("Lockstep alters only tables that it made: {way_out}")))
}

/// Refuses a load that needs a column which the user's table lacks.
fn check_columns(target: &Target, table: &PostgresTable) -> Result<()> {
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
        None => error.hint("add it to the table, or list it under `ignore:`"),
    })
}
