//! Tells whether anything has changed a table since a load, without reading its values.
//!
//! Each row version names the transaction that wrote it, in `xmin`. A load has seen the work of all
//! transactions below its *horizon*. So a table is as the load left it if it has as many rows, and
//! each was written below that horizon or by Lockstep. The names of [`Content`] are stored.

use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_sources::databases::postgres::connection::Connection;
use lockstep_sources::databases::postgres::sql::literal;
use lockstep_warehouse::record_index::RecordIndex;
use serde::{Deserialize, Serialize};

/// The ids of this session's transaction and of its open savepoints.
pub const OWN_TRANSACTIONS: &str = "select transactionid from pg_locks
    where pid = pg_backend_pid() and locktype = 'transactionid' and mode = 'ExclusiveLock'";
/// Transaction ids wrap around, so they are compared only over this many.
const COMPARABLE_IDS: u64 = 1 << 30;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Content {
    horizon: u64,
    /// Lockstep's own transactions from the horizon on.
    own: Vec<u32>,
    /// A hash of what can change a table's rows without writing them.
    shape: String,
    /// The load's entry and its transaction. A database that was restored from a dump has other ids.
    entry: u64,
    committer: u32,
}

impl Content {
    fn of(index: &RecordIndex) -> Option<Self> {
        serde_json::from_str(index.content.as_ref()?).ok()
    }

    /// Call it before the table is read. `last` is the index of the load before.
    pub fn before_reading(connection: &Connection, last: Option<&RecordIndex>) -> Result<Self> {
        let horizon = connection.number("select txid_snapshot_xmin(txid_current_snapshot())")?;
        let mut own = last.and_then(Self::of).unwrap_or_default().own;
        own.retain(|id| u64::from(id.wrapping_sub(horizon as u32)) < COMPARABLE_IDS);
        Ok(Self { horizon, own, ..Self::default() })
    }

    /// The name of the rows that `entry` leaves in `table`. Call it in the transaction that commits,
    /// whose savepoints `writers` have changed rows.
    pub fn name(
        mut self,
        connection: &Connection,
        table: &str,
        entry: u64,
        writers: &[u32],
    ) -> Result<String> {
        self.committer = connection.number("select txid_current()")? as u32;
        self.own =
            self.own.into_iter().chain([self.committer]).chain(writers.to_vec()).unique().collect();
        self.shape = connection.value(&shape(table))?.unwrap_or_default();
        serde_json::to_string(&Self { entry, ..self }).map_err(Error::bug)
    }

    /// A SELECT that gives a row unless `table` is as `index` describes it. `live` are the FROM and
    /// WHERE clauses of its rows that are neither closed nor soft-deleted.
    pub fn doubts(index: &RecordIndex, table: &str, live: &str) -> Option<String> {
        let Self { horizon, own, shape: known, entry, committer } = Self::of(index)?;
        Some(format!(
            "select true as doubt from (select count(*) as total, count(*) filter (
                where age(xmin) between 0 and (select age('{}'::xid)) and not xmin = any('{{{}}}'::xid[])
             ) as written {live}) counted
             where total <> {} or written > 0 or ({}) is distinct from {}
                or not exists (select from _lockstep.ledger where number = {entry} and xmin = '{committer}')
                or txid_snapshot_xmax(txid_current_snapshot()) - {horizon} not between 0 and {COMPARABLE_IDS}",
            horizon as u32,
            own.iter().format(","),
            index.rows,
            shape(table),
            literal(&known),
        ))
    }
}

/// A SELECT of a hash of the table's identity, its partitions, its columns and the labels of enums.
fn shape(table: &str) -> String {
    let table = format!("to_regclass({})", literal(table));
    format!(
        "select md5(concat({table}::oid,
            array(select relid::oid from pg_partition_tree({table}) order by 1),
            array(select (attnum, attname, atttypid, atttypmod) from pg_attribute
                  where attrelid = {table} and attnum > 0 and not attisdropped order by attnum),
            array(select (oid, enumlabel) from pg_enum order by oid)))"
    )
}
