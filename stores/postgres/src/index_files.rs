//! Keeps each file of a record index as an unlogged table of `_lockstep`, so that any machine can
//! run the next load. A crash of the server empties such a table, which costs that load only time.

use std::io::Write;

use lockstep_plan::{Error, Result};
use lockstep_sources::databases::postgres::connection::Connection;
use lockstep_sources::databases::postgres::decode::SIGNATURE;
use lockstep_storage::Location;
use lockstep_warehouse::record_index::{IndexStore, unused_index_files};

use crate::encode::{END_OF_COPY, field};
use crate::{PostgresWarehouse, ledger};

/// Each row holds this many of a file's bytes.
const PART_BYTES: usize = 1 << 20;
const COPY_BYTES: u64 = 16 << 20;

impl IndexStore for PostgresWarehouse {
    fn open_index(&self, names: &[&str], scratch: &Location) -> Result<Location> {
        let folder = scratch.join("index");
        if !names.is_empty() {
            let connection = self.connect()?;
            for name in stored(&connection)?.iter().filter(|it| names.contains(&it.as_str())) {
                download(&connection, name, &folder.join(name))?;
            }
        }
        Ok(folder)
    }

    fn keep_index_files(&self, folder: &Location, names: &[&str]) -> Result<()> {
        let connection = self.connect()?;
        names.iter().try_for_each(|name| upload(&connection, name, &folder.join(name)))
    }
}

fn stored(connection: &Connection) -> Result<Vec<String>> {
    let names = connection.rows(
        "select relname from pg_class where relnamespace = to_regnamespace('_lockstep')
         and relkind = 'r' and relname ~ '^index_[0-9a-f_]+$'",
    )?;
    Ok(names.into_iter().flatten().flatten().collect())
}

fn download(connection: &Connection, name: &str, to: &Location) -> Result<()> {
    let mut file = to.create()?;
    let copy = format!(
        "copy (select bytes from _lockstep.{name} order by part) to stdout (format binary)"
    );
    connection.copy_out(&copy, |message| {
        // A row starts with the number of its fields and the length of the first.
        let bytes = message.strip_prefix(SIGNATURE).unwrap_or(message).get(6..);
        file.write_all(bytes.unwrap_or_default()).map_err(|error| Error::io(to, &error))
    })?;
    file.finish().map(drop)
}

fn upload(connection: &Connection, name: &str, from: &Location) -> Result<()> {
    let gone = || Error::conflict(format!("the scratch file {from} is missing"));
    let file = from.pin()?.ok_or_else(gone)?.open()?;
    // Hashes do not compress.
    let create = format!(
        "create unlogged table _lockstep.{name} (part integer, bytes bytea)
         with (autovacuum_enabled = false, toast.autovacuum_enabled = false);
         alter table _lockstep.{name} alter bytes set storage external"
    );
    ledger::create_beside(connection, &create)?;
    let mut parts = 0_i32..;
    for start in (0..file.pinned().size).step_by(COPY_BYTES as usize) {
        let mut data = SIGNATURE.to_vec();
        for (bytes, part) in
            file.read(start..start + COPY_BYTES)?.chunks(PART_BYTES).zip(&mut parts)
        {
            data.extend(2_u16.to_be_bytes());
            field(&part.to_be_bytes(), &mut data);
            field(bytes, &mut data);
        }
        data.extend(END_OF_COPY);
        connection
            .copy_in(&format!("copy _lockstep.{name} from stdin (format binary)"), data.into())?;
    }
    Ok(())
}

/// The index tables to drop once `run` has ended.
pub fn unused(connection: &Connection, run: &str) -> Result<Vec<String>> {
    let names = stored(connection)?;
    if names.is_empty() {
        return Ok(names);
    }
    Ok(unused_index_files(names, ledger::head(connection)?.as_ref(), run))
}
