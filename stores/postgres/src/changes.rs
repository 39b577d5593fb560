//! A change set: images of the stored rows that one load removed, replaced and added.
//!
//! A commit writes it first and then applies it. Undo applies the same table backwards, and a query
//! of the past reads through it. A stored row is identified by its key and its `_valid_from`.

use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_sources::postgres::catalog::{self, Catalog, CatalogColumn, Relation};
use lockstep_sources::postgres::connection::{Connection, TextRow};
use lockstep_sources::postgres::sql::{names_of, quoted};

use crate::archive::{ChangeSet, Op};
use crate::record::LoadRecord;
use crate::retype::converted;

impl LoadRecord {
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }

    pub fn relation<'a>(&self, catalog: &'a Catalog) -> Result<&'a Relation> {
        let found =
            catalog.relations.iter().find(|it| it.schema == self.schema && it.name == self.table);
        found.ok_or_else(|| {
            Error::input(format!("table {}.{} no longer exists", self.schema, self.table))
                .hint("run the plan to make it again")
        })
    }

    /// The column as it was, if the load widened it.
    pub fn narrow(&self, column: &str) -> Option<CatalogColumn> {
        self.widened.iter().find(|it| it.name == column).map(CatalogColumn::from)
    }

    pub fn count(&self, op: Op) -> u64 {
        self.images[self.directed(op) as usize]
    }

    fn directed(&self, op: Op) -> Op {
        if self.backwards { op.reversed() } else { op }
    }

    pub fn same_row(&self, a: &str, b: &str) -> String {
        let version = self
            .valid_from
            .iter()
            .map(|name| format!(" and {a}.{0} is not distinct from {b}.{0}", quoted(name)));
        same_key(&self.key, a, b) + &version.collect::<String>()
    }

    /// Refuses if clean-up has dropped the change set.
    pub fn change_set(&self, connection: &Connection) -> Result<ChangeSet> {
        let Some(name) = &self.changes else { return Ok(ChangeSet::default()) };
        ChangeSet::find(connection, name)?.ok_or_else(|| no_longer_kept(&self.table))
    }

    /// A subquery of those images, with the `wanted` columns. One that it lacks is NULL.
    pub fn images(&self, ops: &[Op], changes: &ChangeSet, wanted: &[CatalogColumn]) -> String {
        let clauses = changes.clauses(ops.iter().map(|op| self.directed(*op)));
        format!("(select {} {clauses})", select_list(&changes.columns, wanted))
    }
}

pub fn no_longer_kept(table: &str) -> Error {
    Error::input(format!("that run's changes to {table} are no longer kept"))
        .hint("LOCKSTEP_RETENTION sets how long they are")
}

pub fn select_list(present: &[CatalogColumn], wanted: &[CatalogColumn]) -> String {
    let value = |column: &CatalogColumn| {
        let name = quoted(&column.name);
        match present.iter().find(|it| it.name == column.name) {
            Some(from) => format!("{} as {name}", column.collated(&converted(&name, from, column))),
            None => format!("null::{} as {name}", column.limited),
        }
    };
    wanted.iter().map(value).join(", ")
}

/// NULL equals NULL in a key. Unlike IS NOT DISTINCT FROM, arrays still allow a hash join.
pub fn same_key(key: &[(String, bool)], a: &str, b: &str) -> String {
    let equal = |(name, has_nulls): &(String, bool)| match (quoted(name), has_nulls) {
        (name, true) => format!("array[{a}.{name}] = array[{b}.{name}]"),
        (name, false) => format!("{a}.{name} = {b}.{name}"),
    };
    key.iter().map(equal).join(" and ")
}

/// `a = 1, b = NULL`
pub fn describe<'a>(columns: impl IntoIterator<Item = &'a String>, row: TextRow) -> String {
    let cells = columns.into_iter().zip(row);
    cells.map(|(name, value)| format!("{name} = {}", value.as_deref().unwrap_or("NULL"))).join(", ")
}

/// A change set, and the live table that it is about to be applied to.
pub struct TableChanges<'a> {
    pub record: &'a LoadRecord,
    pub relation: &'a Relation,
    pub columns: Vec<CatalogColumn>,
    pub changes: ChangeSet,
}

impl<'a> TableChanges<'a> {
    /// Opens the change sets of the `records` that change rows.
    pub fn of(
        connection: &Connection,
        catalog: &'a Catalog,
        records: &'a [LoadRecord],
    ) -> Result<Vec<Self>> {
        let changing = records.iter().filter(|record| record.changes.is_some());
        changing.map(|record| Self::new(connection, catalog, record)).collect()
    }

    pub fn new(
        connection: &Connection,
        catalog: &'a Catalog,
        record: &'a LoadRecord,
    ) -> Result<Self> {
        let (relation, changes) = (record.relation(catalog)?, record.change_set(connection)?);
        Ok(Self {
            record,
            relation,
            columns: catalog::columns(connection, &record.sql())?,
            changes,
        })
    }

    pub fn images(&self, ops: &[Op]) -> String {
        self.record.images(ops, &self.changes, &self.columns)
    }

    /// Each replaced row's two images, as `o` and `n`.
    pub fn replacements(&self) -> String {
        let [old, new] = [Op::Old, Op::New].map(|op| self.images(&[op]));
        format!("{old} o join {new} n on {}", self.record.same_row("o", "n"))
    }

    /// Whether `a` and `b` differ in any of those columns.
    pub fn differ(&self, names: &[String], a: &str, b: &str) -> String {
        let chosen = self.columns.iter().filter(|column| names.contains(&column.name));
        let differs = chosen.map(|column| {
            let name = quoted(&column.name);
            column.differs(&format!("{a}.{name}"), &format!("{b}.{name}"))
        });
        format!("({})", differs.chain(["false".to_owned()]).format(" or "))
    }

    /// Whether the load decides the column's values, so that any other value there is a change.
    pub fn is_compared(&self, column: &String) -> bool {
        let LoadRecord { written, ignored, .. } = self.record;
        self.is_key(column) || (written.contains(column) && !ignored.contains(column))
    }

    pub fn is_key(&self, column: &str) -> bool {
        self.record.key.iter().any(|(name, _)| name == column)
    }

    /// The key of the first of `rows`, which go by the name `alias`.
    pub fn first_key(
        &self,
        connection: &Connection,
        alias: &str,
        rows: &str,
    ) -> Result<Option<String>> {
        let key = || self.record.key.iter().map(|(name, _)| name);
        let columns = names_of(alias, key());
        let row = connection.rows(&format!("select {columns} from {rows} limit 1"))?.pop();
        Ok(row.map(|row| describe(key(), row)))
    }
}
