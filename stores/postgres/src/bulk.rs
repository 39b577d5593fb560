//! The first load of a large table, whose rows the server writes only once.
//!
//! Workers save the rows in scratch files. The commit creates the table and copies them straight into
//! it, before it has an index. No change set repeats them: they are the table as that entry left it.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use lockstep_diff::Changes;
use lockstep_plan::{Error, Result};
use lockstep_sources::databases::postgres::connection::Connection;
use lockstep_sources::databases::postgres::decode::{SIGNATURE, WireType};
use lockstep_sources::databases::postgres::sql::quoted;
use lockstep_sources::source::Pair;
use lockstep_storage::parquet_io::{LazyWriter, ParquetReader};
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{Editor, RowEdits, Target, position};
use xxhash_rust::xxh3::xxh3_64;

use crate::archive::{KIND, OP, Op};
use crate::encode::{END_OF_COPY, Encoder};
use crate::load::PreparedLoad;
use crate::record::{BulkRecord, ColumnRecord, LoadRecord};
use crate::staging::StagingReceipt;
use crate::table::PostgresTable;
use lockstep_sources::databases::postgres::catalog::{self, CatalogColumn};

/// A smaller table is as quickly loaded through a change set.
const FEWEST_ROWS: u64 = 10_000;
const COPY_BYTES: usize = 16 << 20;

pub struct BulkWriter {
    editor: Editor,
    /// The schema of the diff, by whose places a receipt knows columns.
    diff: SchemaRef,
    dry_run: bool,
    file: LazyWriter,
    receipt: StagingReceipt,
}

impl BulkWriter {
    /// Gives `None` unless the load creates a large table, all of whose types COPY takes as they are.
    pub fn new(
        target: &Target,
        table: Option<&PostgresTable>,
        pair: &Pair,
        name: &str,
    ) -> Result<Option<Self>> {
        let diff = pair.schema();
        let is_parsed =
            diff.fields().iter().any(|it| WireType::holding(it.data_type()) == WireType::Number);
        if table.is_some() || pair.new_rows() < FEWEST_ROWS || is_parsed {
            return Ok(None);
        }
        let file = LazyWriter::scratch(target.scratch.join(format_args!("bulk-{name}.parquet")));
        let (editor, receipt) = (Editor::new(target, &diff)?, StagingReceipt::default());
        Ok(Some(Self { editor, diff, dry_run: target.dry_run, file, receipt }))
    }

    pub fn write(&mut self, changes: Changes) -> Result<()> {
        for edits in self.editor.edit(changes)? {
            let RowEdits::Insert { rows } = edits else {
                return Err(Error::bug("a first load only inserts"));
            };
            // A value that the server cannot hold is refused before the commit.
            Encoder::of_each(&rows)?;
            let names = self.diff.fields().iter().map(|field| field.name());
            let columns = names.map(|name| rows.column_by_name(name));
            self.receipt
                .with_nulls
                .extend(columns.positions(|it| it.is_some_and(|it| it.logical_null_count() > 0)));
            if !self.dry_run {
                self.file.write(&rows)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<StagingReceipt> {
        Ok(StagingReceipt { bulk: self.file.finish()?, ..self.receipt })
    }
}

/// Gives `each` the rows of a bulk load, with their surrogate keys.
fn for_each(load: &PreparedLoad, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let mut numbers = load.next_surrogate as i64..;
    let mut numbered = |rows: RecordBatch| {
        let (schema, mut columns, count) = rows.into_parts();
        if let Some(at) =
            load.layout.surrogate_key.as_ref().and_then(|name| position(&schema, name))
        {
            columns[at] = Arc::new(Int64Array::from_iter_values(numbers.by_ref().take(count)));
        }
        each(RecordBatch::try_new(schema, columns).map_err(Error::bug)?)
    };
    load.bulk.iter().try_for_each(|file| ParquetReader::open(file)?.for_each(&mut numbered))
}

/// The table's rows after the commit. `scratch` names a file that may be written.
pub fn preview(load: &PreparedLoad, scratch: Location) -> Result<Vec<PinnedFile>> {
    if load.layout.surrogate_key.is_none() {
        return Ok(load.bulk.clone());
    }
    let mut file = LazyWriter::scratch(scratch);
    for_each(load, |rows| file.write(&rows))?;
    Ok(file.finish()?.into_iter().collect())
}

/// Fills the table that this transaction has created. Frozen rows spare it a vacuum.
pub fn copy(connection: &Connection, load: &PreparedLoad) -> Result<BulkRecord> {
    let statement = format!("copy {} from stdin (format binary, freeze)", load.sql());
    let (sender, pieces) = std::sync::mpsc::sync_channel(1);
    // One thread encodes the next piece while the server takes in the last.
    let encode = move || {
        let (mut data, mut digest) = (SIGNATURE.to_vec(), 0_u64);
        let send = |data: &mut Vec<u8>| {
            data.extend(END_OF_COPY);
            sender.send(std::mem::replace(data, SIGNATURE.to_vec())).map_err(|_| Error::cancelled())
        };
        for_each(load, |rows| {
            let encoders = Encoder::of_each(&rows)?;
            for row in 0..rows.num_rows() {
                let start = data.len();
                Encoder::write_row(&encoders, row, &mut data);
                digest = digest.wrapping_add(xxh3_64(&data[start..]));
            }
            if data.len() >= COPY_BYTES { send(&mut data) } else { Ok(()) }
        })?;
        send(&mut data).map(|()| digest)
    };
    let (rows, digest) = std::thread::scope(|scope| {
        let encoding = scope.spawn(encode);
        let rows: Result<u64> =
            pieces.into_iter().map(|data| connection.copy_in(&statement, data.into())).sum();
        let digest = encoding.join().map_err(|_| Error::bug("encoding rows panicked"));
        Ok::<_, Error>((rows?, digest??))
    })?;
    if rows != load.counts.inserted {
        return Err(Error::bug(format!("copied {rows} of {} rows", load.counts.inserted)));
    }
    let columns = load.fields.iter().map(|field| ColumnRecord::from(&field.column)).collect();
    Ok(BulkRecord { columns, digest: format!("{digest:016x}") })
}

impl BulkRecord {
    /// The digest of `rows`, which can follow FROM.
    pub fn digest_of(&self, connection: &Connection, rows: &str) -> Result<u64> {
        let columns = self.columns.iter().map(CatalogColumn::from);
        let values = columns.map(|it| format!("{}::{}", quoted(&it.name), it.limited)).join(", ");
        let copy = format!("copy (select {values} from {rows}) to stdout (format binary)");
        let mut digest = 0_u64;
        connection.copy_out(&copy, |message| {
            let row = message.strip_prefix(SIGNATURE).unwrap_or(message);
            digest = digest.wrapping_add(if row == END_OF_COPY { 0 } else { xxh3_64(row) });
            Ok(())
        })?;
        Ok(digest)
    }

    /// Refuses unless `rows` are exactly those that were copied into `table`.
    pub fn check_untouched(&self, connection: &Connection, table: &str, rows: &str) -> Result<()> {
        if format!("{:016x}", self.digest_of(connection, rows)?) == self.digest {
            return Ok(());
        }
        Err(Error::input(format!(
            "table {table}: something else has changed its rows since that run, which kept no copy of them"
        )))
    }

    /// The digest without some rows, whose own digest is `erased`.
    pub fn digest_without(&self, erased: u64) -> Option<String> {
        let whole = u64::from_str_radix(&self.digest, 16).ok()?;
        Some(format!("{:016x}", whole.wrapping_sub(erased)))
    }
}

/// Writes the change set `name` that a bulk load went without, so that an undo can apply it backwards.
pub fn write_change_set(
    connection: &Connection,
    record: &mut LoadRecord,
    name: String,
) -> Result<()> {
    let columns = catalog::columns(connection, &record.sql())?;
    let values =
        columns.iter().map(|it| format!("{0}::{1} as {0}", quoted(&it.name), it.kept_as()));
    connection.run(&format!(
        "create table {name} with (autovacuum_enabled = false) as
         select '{}' as {OP}, 'insert' as {KIND}, {} from only {}; analyze {name}",
        Op::Added.word(),
        values.format(", "),
        record.sql(),
    ))?;
    record.images[Op::Added as usize] =
        connection.number(&format!("select count(*) from {name}"))?;
    (record.changes, record.bulk) = (Some(name), None);
    Ok(())
}
