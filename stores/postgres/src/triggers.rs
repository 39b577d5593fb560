//! Refuses a run whose triggers leave one of its tables other than the run meant to.
//!
//! A trigger can reach any row of any table, so whole tables are compared, in the columns that the
//! load decides. Equal digests settle it. Otherwise the changes are made again beside a copy of the
//! expected rows, which shows where the two differ, if they do in more than a number's spelling.

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crate::archive::Op;
use crate::changes::{TableChanges, describe};
use crate::ledger;
use crate::load::PreparedLoad;
use crate::record::LoadRecord;
use lockstep_sources::postgres::catalog::{Catalog, CatalogColumn};
use lockstep_sources::postgres::connection::{Connection, TextRow};
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_warehouse::history::Role;

/// Whether a table that changes, or one of its partitions, has a trigger.
pub fn may_fire(catalog: &Catalog, records: &[LoadRecord]) -> bool {
    let changing = records.iter().filter(|record| record.changes.is_some());
    let roots = changing.filter_map(|it| Some(it.relation(catalog).ok()?.root)).collect_vec();
    catalog.relations.iter().any(|it| it.has_triggers && roots.contains(&it.root))
}

/// Columns that a load writes, but that the snapshot lacks and so a trigger may fill.
pub fn free_columns(load: &PreparedLoad) -> impl Iterator<Item = String> {
    let is_free = |role| matches!(role, Role::Carried | Role::Previous(_) | Role::SurrogateKey);
    load.fields
        .iter()
        .filter(move |it| it.is_written && is_free(it.role))
        .map(|it| it.column.name.clone())
}

/// Runs `change`, which applies `records`, and checks what it left.
pub fn watch(
    connection: &Connection,
    catalog: &Catalog,
    records: &[LoadRecord],
    change: impl Fn() -> Result<()>,
) -> Result<()> {
    if !may_fire(catalog, records) {
        return change();
    }
    let present = records.iter().filter(|record| record.relation(catalog).is_ok());
    let tables: Vec<_> = present
        .map(|it| TableChanges::new(connection, catalog, it).map(WatchedTable))
        .try_collect()?;
    ledger::lock(connection, tables.iter().map(|table| table.0.relation.only()))?;
    let digests: Vec<_> =
        tables.iter().map(|it| digest(connection, &it.expected())).try_collect()?;
    connection.run("savepoint watched")?;
    change()?;
    let mut suspects = Vec::new();
    for (table, expected) in tables.iter().zip(digests) {
        if digest(connection, &table.stored())? != expected {
            suspects.push((table, format!("_lockstep.expected_{}", suspects.len())));
        }
    }
    if !suspects.is_empty() {
        connection.run("rollback to watched")?;
        for (table, copy) in &suspects {
            connection.run(&format!("create unlogged table {copy} as {}", table.expected()))?;
        }
        change()?;
        for (table, copy) in &suspects {
            let place = format!("table {}", table.0.relation.shown);
            table.compare(connection, copy).map_err(|error| error.within(place))?;
            connection.run(&format!("drop table {copy}"))?;
        }
    }
    connection.run("release watched")
}

/// A count and a hash of the rows that do not depend on their order.
fn digest(connection: &Connection, rows: &str) -> Result<Vec<TextRow>> {
    let hash = "hashtextextended(row(r.*)::text, 0)";
    connection.rows(&format!("select count(*), sum({hash}) from ({rows}) r"))
}

struct WatchedTable<'a>(TableChanges<'a>);

impl WatchedTable<'_> {
    fn columns(&self) -> impl Iterator<Item = &CatalogColumn> {
        self.0.columns.iter().filter(|column| self.0.is_compared(&column.name))
    }

    /// A SELECT of the compared columns of `rows`, which go by the name `t`.
    fn select(&self, rows: &str) -> String {
        let values = self.columns().map(|column| {
            let name = quoted(&column.name);
            format!("{} as {name}", column.comparable(&format!("t.{name}")))
        });
        format!("select {} from {rows} t", values.format(", "))
    }

    fn stored(&self) -> String {
        self.select(&self.0.relation.only())
    }

    /// The rows that applying the change set should leave.
    fn expected(&self) -> String {
        format!(
            "{} where not exists (select from {} s where {}) union all {}",
            self.stored(),
            self.0.images(&Op::BEFORE),
            self.0.record.same_row("t", "s"),
            self.select(&self.0.images(&Op::AFTER)),
        )
    }

    /// Refuses at the first difference between the table and the `copy` of its expected rows.
    fn compare(&self, connection: &Connection, copy: &str) -> Result<()> {
        const DISABLE: &str = "change or disable the trigger";
        let (stored, expected) = (self.stored(), format!("select * from {copy}"));
        let key = names(self.0.record.key.iter().map(|(name, _)| name));
        let lacking = |a: &str, b: &str| format!("({a} except all {b} order by {key} limit 1) s");
        let lost = lacking(&expected, &stored);
        let Some(key) = self.0.first_key(connection, "s", &lost)? else {
            let added = self.0.first_key(connection, "s", &lacking(&stored, &expected))?;
            let refusal =
                |key| Error::input(format!("a trigger adds a row with {key}")).hint(DISABLE);
            return added.map(refusal).map_or(Ok(()), Err);
        };
        let Some((column, [meant, found])) = self.overwritten(connection, &lost)? else {
            let message = format!("a trigger deletes the row with {key}, or changes its key");
            return Err(Error::input(message).hint(DISABLE));
        };
        let error = Error::input(format!(
            "a trigger sets {found} in the row with {key}, where the run wants {meant}"
        ));
        Err(match self.0.record.backwards {
            true => error.hint(DISABLE),
            false => error.hint(format!("list `{column}` under `ignore:`, or {DISABLE}")),
        })
    }

    /// The first column in which the `lost` row differs from the stored one, and its two values.
    fn overwritten(
        &self,
        connection: &Connection,
        lost: &str,
    ) -> Result<Option<(&String, [String; 2])>> {
        let record = self.0.record;
        let identity = record.key.iter().map(|(name, _)| name).chain(&record.valid_from);
        let same = identity.map(|it| format!("t.{0} is not distinct from s.{0}", quoted(it)));
        let cells = self.columns().map(|it| {
            format!("s.{0} is distinct from t.{0}, s.{0}::text, t.{0}::text", quoted(&it.name))
        });
        let (cells, same) = (cells.format(", "), same.format(" and "));
        let sql =
            format!("select {cells} from {lost} join ({}) t on {same} limit 1", self.stored());
        let row = connection.rows(&sql)?.pop().unwrap_or_default();
        let mut cells = self.columns().zip(row.into_iter().tuples());
        Ok(cells.find_map(|(CatalogColumn { name, .. }, (differs, meant, found))| {
            (differs? == "t").then(|| (name, [meant, found].map(|it| describe([name], vec![it]))))
        }))
    }
}
