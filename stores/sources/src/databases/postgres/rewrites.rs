//! Finds tables that were replaced after a transaction took its snapshot.
//!
//! A snapshot does not protect against TRUNCATE, an ALTER TABLE that rewrites, or one table or
//! partition taking another's place: the new one looks empty. Whatever a transaction reads, through
//! any view or function, it holds a lock on. So the catalog's rows for those relations, which are
//! read under the snapshot, are compared with the catalog's functions, which always see the present.

use lockstep_plan::{Error, Result};

use super::connection::Connection;

const HELD: &str = "select relation from pg_locks
    where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384";

/// A table that was replaced, so that what was read cannot be trusted.
pub struct Replaced {
    table: String,
    /// Every table and view that was read, quoted. Locking them first keeps it from happening again.
    pub read: Vec<String>,
}

impl From<Replaced> for Error {
    fn from(Replaced { table, .. }: Replaced) -> Self {
        Self::retry(format!("table {table} was truncated or replaced while it was being read"))
            .hint("run again once its reload has finished")
    }
}

/// A partition that is only new replaces nothing, and has no rows in the snapshot anyway.
pub fn find(connection: &Connection) -> Result<Option<Replaced>> {
    let held = format!(
        "(select relation, object_names, type, pg_identify_object('pg_class'::regclass, relation, 0) as object
          from ({HELD}) held, pg_identify_object_as_address('pg_class'::regclass, relation, 0)
          where type in ('table', 'view', 'materialized view')) held"
    );
    let is_partition =
        |oid: &str| format!("coalesce(pg_partition_root({oid})::oid <> {oid}, false)");
    let replaced = connection.value(&format!(
        "select relation::regclass from {held}
            left join pg_class c on c.oid = relation left join pg_namespace n on n.oid = relnamespace
         where case when c.oid is null then not {}
            else object_names <> array[nspname, relname]::text[] collate \"default\"
                or relfilenode <> pg_relation_filenode(relation)
                or relkind = 'p' and exists (select from pg_inherits where inhparent = relation and not {})
            end limit 1",
        is_partition("relation"),
        is_partition("inhrelid"),
    ))?;
    let Some(table) = replaced else { return Ok(None) };
    let read =
        connection.rows(&format!("select (object).identity from {held} order by relation"))?;
    Ok(Some(Replaced { table, read: read.into_iter().flatten().flatten().collect() }))
}
