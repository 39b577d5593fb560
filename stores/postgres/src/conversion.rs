//! Replaces all rows of a table that Lockstep made by their converted ones.
//!
//! No change set can say what a converted value was. So the entry keeps a copy of the whole table,
//! which undo puts back and a query of the past starts from.

use arrow::array::RecordBatch;
use itertools::Itertools;
use lockstep_plan::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::changes::{no_longer_kept, select_list};
use crate::encode::{END_OF_COPY, Encoder};
use crate::ledger;
use crate::record::{ColumnRecord, TableCopy};
use lockstep_sources::postgres::catalog::{self, CatalogColumn};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::decode::{SIGNATURE, WireType};
use lockstep_sources::postgres::sql::{literal, names, quoted};
use lockstep_sources::source::Conversion;
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_warehouse::{Target, position};

/// The type of a surrogate key.
const NUMBER: &str = "bigint";

/// The converted rows of a run that has not committed yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Converted {
    /// A subquery of them, with the table's columns in their new types.
    pub rows: String,
    count: u64,
    /// The table's columns and [`checksum`] when its rows were read.
    pub columns_before: Vec<CatalogColumn>,
    checksum_before: String,
    /// The old and the new name of each renamed column, as the table spells them.
    renamed: Vec<(String, String)>,
    /// The surrogate key that the table gains.
    numbered: Option<String>,
}

/// Changes with any value. Neither the order of rows nor a column of NULLs matters to it.
pub fn checksum(connection: &Connection, table: &str) -> Result<String> {
    let hash = "jsonb_hash_extended(jsonb_strip_nulls(to_jsonb(t.*)), 0)";
    let sql = format!("select count(*) || ' ' || coalesce(sum({hash}), 0) from only {table} t");
    Ok(connection.value(&sql)?.unwrap_or_default())
}

/// Copies the rows to a staging table, and gives `columns` their names and types. The table had
/// `columns_before` and `checksum_before` when its rows were read.
pub fn stage(
    connection: &Connection,
    target: &Target,
    columns: &mut Vec<CatalogColumn>,
    (columns_before, checksum_before): (Vec<CatalogColumn>, String),
    conversion: &Conversion,
) -> Result<Converted> {
    let (staging, schema) = (ledger::staging_table(target.entry, &target.run), &conversion.schema);
    let type_of = |at: usize| WireType::holding(schema.field(at).data_type()).sql();
    let mut defined = (0..schema.fields().len())
        .map(|at| format!("{} {}", quoted(schema.field(at).name()), type_of(at)));
    ledger::create_beside(
        connection,
        &format!("create unlogged table {staging} ({})", defined.join(", ")),
    )?;
    let mut count = 0;
    ParquetReader::open(&conversion.file)?.for_each(|rows| {
        count += connection.copy_in(
            &format!("copy {staging} from stdin (format binary)"),
            encode(&rows)?.into(),
        )?;
        Ok(())
    })?;

    let (reshape, numbered) = (&target.reshape, target.reshape.numbered.clone());
    let names =
        columns_before.iter().map(|it| (it.name.clone(), reshape.new_name(&it.name).to_owned()));
    let renamed = names.filter(|(old, new)| old != new).collect();
    columns.iter_mut().for_each(|it| it.name = reshape.new_name(&it.name).to_owned());
    if let Some(name) = numbered.clone().filter(|_| columns.len() == columns_before.len()) {
        let (limited, base) = (NUMBER.to_owned(), NUMBER.to_owned());
        columns.push(CatalogColumn { name, limited, base, ..CatalogColumn::default() });
    }
    for column in columns.iter_mut().filter(|it| conversion.columns.contains(&it.name)) {
        column.set_type(position(schema, &column.name).map(type_of).unwrap_or_default());
    }
    let values = select_list(&catalog::columns(connection, &staging)?, columns);
    let rows = format!("(select {values} from {staging})");
    Ok(Converted { rows, count, columns_before, checksum_before, renamed, numbered })
}

fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    let (encoders, mut data) = (Encoder::of_each(rows)?, SIGNATURE.to_vec());
    (0..rows.num_rows()).for_each(|row| Encoder::write_row(&encoders, row, &mut data));
    data.extend(END_OF_COPY);
    Ok(data)
}

impl Converted {
    /// Puts the rows in place of the table's, which keeps them as the copy `name`.
    pub fn apply(
        &self,
        connection: &Connection,
        table: &str,
        columns: &[CatalogColumn],
        name: String,
    ) -> Result<TableCopy> {
        let (renamed, numbered) = (self.renamed.clone(), self.numbered.clone());
        let copy = TableCopy { renamed, numbered, ..TableCopy::make(connection, table, name)? };
        self.renamed.iter().try_for_each(|(old, new)| rename(connection, table, old, new))?;
        if let Some(name) = &self.numbered {
            connection.run(&format!("alter table {table} add {} {NUMBER}", quoted(name)))?;
        }
        replace_rows(connection, table, columns, &self.rows).map(|()| copy)
    }

    /// Whether the rows are still all there, and the table is still as they were read from it.
    pub fn is_current(&self, connection: &Connection, table: &str) -> Result<bool> {
        Ok(connection.number(&format!("select count(*) from {} s", self.rows))? == self.count
            && checksum(connection, table)? == self.checksum_before)
    }
}

impl TableCopy {
    pub fn make(connection: &Connection, table: &str, name: String) -> Result<Self> {
        let columns = catalog::columns(connection, table)?;
        let mut values =
            columns.iter().map(|it| format!("{0}::{1} as {0}", quoted(&it.name), it.kept_as()));
        connection.run(&format!(
            "create table {name} as select {} from only {table}",
            values.join(", ")
        ))?;
        let columns = columns.iter().map(ColumnRecord::from).collect();
        Ok(Self {
            name,
            columns,
            checksum_after: String::new(),
            renamed: Vec::new(),
            numbered: None,
        })
    }

    /// Gives `table` back the columns and rows that it had. Errors call it `shown`.
    pub fn restore(&self, connection: &Connection, table: &str, shown: &str) -> Result<()> {
        self.renamed.iter().try_for_each(|(old, new)| rename(connection, table, new, old))?;
        if let Some(name) = &self.numbered {
            connection.run(&format!("alter table {table} drop {}", quoted(name)))?;
        }
        replace_rows(connection, table, &self.columns(), &self.rows(connection, shown)?)
    }

    pub fn columns(&self) -> Vec<CatalogColumn> {
        self.columns.iter().map(CatalogColumn::from).collect()
    }

    /// A subquery of its rows, in the types that they had. Refuses if clean-up has dropped it.
    pub fn rows(&self, connection: &Connection, table: &str) -> Result<String> {
        let kept = catalog::columns(connection, &self.name)?;
        if kept.is_empty() {
            return Err(no_longer_kept(table));
        }
        Ok(format!("(select {} from {})", select_list(&kept, &self.columns()), self.name))
    }
}

fn rename(connection: &Connection, table: &str, old: &str, new: &str) -> Result<()> {
    connection.run(&format!("alter table {table} rename {} to {}", quoted(old), quoted(new)))
}

/// Gives `table` those `columns`' types, and `rows` in place of its own.
fn replace_rows(
    connection: &Connection,
    table: &str,
    columns: &[CatalogColumn],
    rows: &str,
) -> Result<()> {
    // The foreign keys that lead here would forbid emptying the table, so they go meanwhile.
    let inbound = connection.rows(&format!(
        "select format('alter table %s drop constraint %I', conrelid::regclass, conname),
            format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
         from pg_constraint where confrelid = to_regclass({}) and contype = 'f' and conparentid = 0",
        literal(table)
    ))?;
    let statements = |at: usize| inbound.iter().filter_map(move |row| row[at].clone());
    let live = catalog::columns(connection, table)?;
    let present = columns.iter().filter(|column| live.iter().any(|it| it.name == column.name));
    let retyped = present.clone().filter(|column| {
        !live.iter().any(|it| it.name == column.name && it.limited == column.limited)
    });
    let retype = retyped.map(|it| {
        format!("alter table {table} alter {} type {} using null", quoted(&it.name), it.limited)
    });
    let written = names(present.filter(|it| !it.generated).map(|it| &it.name));
    let refill = format!(
        "insert into {table} ({written}) overriding system value select {written} from {rows} s"
    );
    let mut all = statements(0)
        .chain([format!("truncate only {table}")])
        .chain(retype)
        .chain([refill])
        .chain(statements(1));
    all.try_for_each(|statement| connection.run(&statement))
        .map_err(|error: Error| error.within("converting its columns"))
}
