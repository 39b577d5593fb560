//! Keeps the tables that Lockstep made writable while a publication covers them.
//!
//! PostgreSQL updates or deletes a published row only if something identifies it to subscribers. That
//! is the primary key, which a table lacks if its key holds NULL, and while a run replaces its key.

use itertools::Itertools;
use lockstep_plan::Result;

use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::literal;

const HAS_PRIMARY_KEY: &str =
    "exists (select from pg_index where indrelid = c.oid and indisprimary)";

/// Runs `change`. Meanwhile, and until it has a primary key, a table's whole row identifies it.
pub fn identify_rows(
    connection: &Connection,
    tables: impl Iterator<Item = String>,
    change: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let unidentified = format!(
        "relreplident = 'd' and not {HAS_PRIMARY_KEY} and exists (select from pg_publication_tables
            where (schemaname, tablename) = (nspname, relname))"
    );
    let whole = set_identity(connection, &tables.collect_vec(), &unidentified, "full")?;
    change()?;
    set_identity(connection, &whole, HAS_PRIMARY_KEY, "default").map(drop)
}

/// Alters those of `tables` that meet the condition, and gives them.
fn set_identity(
    connection: &Connection,
    tables: &[String],
    condition: &str,
    identity: &str,
) -> Result<Vec<String>> {
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let found = connection.rows(&format!(
        "select c.oid::regclass from pg_class c join pg_namespace n on n.oid = relnamespace
         where c.oid in ({}) and {condition}",
        tables.iter().map(|table| format!("to_regclass({})", literal(table))).format(", ")
    ))?;
    let found = found.into_iter().flatten().flatten().collect_vec();
    for table in &found {
        connection.run(&format!("alter table only {table} replica identity {identity}"))?;
    }
    Ok(found)
}
