//! Keeps each small change set as one row of `_lockstep.change_sets`.
//!
//! A table for each would fill the catalog of a warehouse that takes thousands of runs a day. The
//! row has a JSON array of images for each [`Op`], and an image is an array of its values as text.
//! This is part of ledger format 2.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_sources::postgres::catalog::{self, CatalogColumn};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{literal, quoted};

use crate::ledger;
use crate::record::ColumnRecord;

/// The column that holds an [`Op`].
pub const OP: &str = "_lockstep_op";
/// The column that says what happened to a key, in one of that key's images.
pub const KIND: &str = "_lockstep_kind";

pub const TABLE: &str = "_lockstep.change_sets";
/// A larger change set stays a table, which is quicker to read and to drop.
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum Op {
    Removed,
    /// A replaced row as it was.
    Old,
    /// A replaced row as it became.
    New,
    Added,
}

impl Op {
    pub const ALL: [Self; 4] = [Self::Removed, Self::Old, Self::New, Self::Added];
    pub const BEFORE: [Self; 2] = [Self::Removed, Self::Old];
    pub const AFTER: [Self; 2] = [Self::New, Self::Added];

    pub fn word(self) -> &'static str {
        ["removed", "old", "new", "added"][self as usize]
    }

    pub fn reversed(self) -> Self {
        [Self::Added, Self::New, Self::Old, Self::Removed][self as usize]
    }
}

/// A change set that is still kept, as a table or in the archive.
#[derive(Default)]
pub struct ChangeSet {
    /// `None` if no row changed.
    name: Option<String>,
    pub is_archived: bool,
    pub columns: Vec<CatalogColumn>,
}

impl ChangeSet {
    /// Gives `None` if clean-up has dropped it.
    pub fn find(connection: &Connection, name: &str) -> Result<Option<Self>> {
        let found =
            |is_archived, columns| Some(Self { name: Some(name.to_owned()), is_archived, columns });
        let mut columns = catalog::columns(connection, name)?;
        if !columns.is_empty() {
            columns.retain(|column| ![OP, KIND].contains(&column.name.as_str()));
            return Ok(found(false, columns));
        }
        if !ledger::has_table(connection, TABLE)? {
            return Ok(None);
        }
        let sql = format!("select columns from {TABLE} where name = {}", literal(name));
        let Some(json) = connection.value(&sql)? else { return Ok(None) };
        let columns: Vec<ColumnRecord> = serde_json::from_str(&json).map_err(Error::bug)?;
        Ok(found(true, columns.iter().map(CatalogColumn::from).collect()))
    }

    /// The FROM and WHERE clauses that give the images of `ops`.
    pub fn clauses(&self, ops: impl Iterator<Item = Op>) -> String {
        let Some(name) = &self.name else { return "where false".to_owned() };
        if !self.is_archived {
            let words = ops.map(|op| literal(op.word())).join(", ");
            return format!("from {name} where {OP} in ({words})");
        }
        let values = self.columns.iter().enumerate();
        let values = values
            .map(|(at, it)| format!("(image ->> {at})::{} as {}", it.limited, quoted(&it.name)));
        let values = values.format(", ").to_string();
        let mut selects = ops.map(|op| {
            format!(
                "select {values} from {TABLE} a, json_array_elements(a.{}) image where a.name = {}",
                quoted(op.word()),
                literal(name),
            )
        });
        format!("from ({}) archived", selects.join(" union all "))
    }
}

/// The names of the change sets and table copies that are kept, by the number of their entry. Each
/// comes with the place of its load in that entry.
pub fn kept(connection: &Connection) -> Result<HashMap<u64, Vec<(usize, String)>>> {
    let mut sql = "select '_lockstep.' || relname from pg_class
        where relnamespace = to_regnamespace('_lockstep') and relkind = 'r'"
        .to_owned();
    if ledger::has_table(connection, TABLE)? {
        sql += &format!(" union all select name from {TABLE}");
    }
    let parse = |name: String| {
        let (number, place) = name.strip_prefix("_lockstep.changes_")?.split('_').next_tuple()?;
        Some((number.parse().ok()?, (place.parse().ok()?, name.clone())))
    };
    Ok(connection.rows(&sql)?.into_iter().flatten().flatten().filter_map(parse).into_group_map())
}

/// Within a commit, whose lock on the ledger keeps any other from creating the table too.
fn create(connection: &Connection) -> Result<()> {
    if ledger::has_table(connection, TABLE)? {
        return Ok(());
    }
    connection.run(&format!(
        r#"create table {TABLE} (name text primary key, 
            time timestamptz not null, columns json not null, removed json, "old" json, "new" json, added json);
         create index on {TABLE} (time)"#
    ))
}

/// Moves the change set `name` of an entry made at `time` from its table to the archive, if it is small.
pub fn add(connection: &Connection, time: DateTime<Utc>, name: &str) -> Result<()> {
    if connection.number(&format!("select pg_table_size({})", literal(name)))? > MOST_BYTES {
        return Ok(());
    }
    create(connection)?;
    let columns = ChangeSet::find(connection, name)?.unwrap_or_default().columns;
    let image = columns.iter().map(|column| format!("{}::text", quoted(&column.name))).join(", ");
    let images =
        Op::ALL.map(|op| format!("json_agg(array[{image}]) filter (where {OP} = '{}')", op.word()));
    let columns = serde_json::to_string(&columns.iter().map(ColumnRecord::from).collect_vec());
    connection.run(&format!(
        "insert into {TABLE} select {}, {}::timestamptz, {}::json, {} from {name}; drop table {name}",
        literal(name),
        literal(&time.to_rfc3339()),
        literal(&columns.map_err(Error::bug)?),
        images.join(", "),
    ))
}

/// Deletes the change sets past retention.
pub fn expire(connection: &Connection) -> Result<()> {
    if !ledger::has_table(connection, TABLE)? {
        return Ok(());
    }
    connection.run(&format!("delete from {TABLE} where {}", ledger::past_retention()?))
}
