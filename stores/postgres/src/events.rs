//! Every stream's batches, as rows of `_lockstep.events`.

use lockstep_plan::{Result, ServerUrl};

use crate::ledger::create_beside;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::literal;
use lockstep_warehouse::events::Log;

const CREATE: &str = "create table if not exists _lockstep.events (stream text, number bigint,
    batch text not null, primary key (stream, number))";
const BATCHES_AT_ONCE: u64 = 256;

pub(crate) struct EventTable {
    connection: Connection,
    /// As a literal.
    stream: String,
}

impl EventTable {
    pub fn open(url: &ServerUrl, stream: &str) -> Result<Self> {
        Ok(Self { connection: Connection::open(url)?, stream: literal(stream) })
    }

    fn exists(&self) -> Result<bool> {
        Ok(self.connection.value("select to_regclass('_lockstep.events')")?.is_some())
    }

    fn newest(&self) -> String {
        format!(
            "select coalesce(max(number), 0) from _lockstep.events where stream = {}",
            self.stream
        )
    }
}

impl Log for EventTable {
    fn append(&self, batch: String) -> Result<()> {
        if !self.exists()? {
            create_beside(&self.connection, CREATE)?;
        }
        // The lock makes batches appear in the order of their numbers.
        self.connection.run(&format!(
            "begin isolation level read committed; set local synchronous_commit = on;
             lock table _lockstep.events in exclusive mode;
             insert into _lockstep.events values ({}, ({}) + 1, {}); commit",
            self.stream,
            self.newest(),
            literal(&batch)
        ))
    }

    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let newest = if self.exists()? { self.connection.number(&self.newest())? } else { 0 };
        for before in (0..newest).step_by(BATCHES_AT_ONCE as usize) {
            let rows = self.connection.rows(&format!(
                "select batch from _lockstep.events where stream = {}
                    and number > {before} and number <= {before} + {BATCHES_AT_ONCE} order by number",
                self.stream
            ))?;
            rows.into_iter().flatten().flatten().try_for_each(|batch| each(batch.as_bytes()))?;
        }
        Ok(())
    }
}
