//! The server's part in a repair of history, whose rules have already chosen every row.
//!
//! A repair stages whole rows: those that go, by their key and `_valid_from`, and those that come.

use itertools::Itertools;
use lockstep_diff::Changes;
use lockstep_plan::{Counts, Result, ServerUrl};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::extract::{RowSource, Selection, SharedSnapshot};
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_sources::source::Pair;
use lockstep_storage::PinnedFile;
use lockstep_storage::parquet_io::ParquetReader;
use lockstep_warehouse::Target;
use lockstep_warehouse::history::Role;

use crate::archive::{KIND, OP, Op};
use crate::casts::{StagedColumn, check_values};
use crate::changes::same_key;
use crate::ledger;
use crate::load::{LoadColumn, PreparedLoad};
use crate::staging::StagingWriter;
use crate::table::PostgresTable;

/// A SELECT of the change set's rows, given subqueries of the `staged` rows and the `stored` ones.
/// A row that goes and one that comes are one replaced row if they have one key and `_valid_from`.
pub fn change_set(load: &PreparedLoad, staged: &str, stored: &str) -> String {
    let same_row = |a: &str, b: &str| {
        let starts = load.fields.iter().filter(|it| it.role == Role::ValidFrom);
        let starts = starts.map(|it| quoted(&it.column.name));
        let starts = starts.map(|name| format!(" and {a}.{name} is not distinct from {b}.{name}"));
        same_key(&load.key(), a, b) + &starts.collect::<String>()
    };
    let image = |value: &dyn Fn(&LoadColumn, &str) -> String| {
        let column = |it: &LoadColumn| {
            let name = quoted(&it.column.name);
            format!("({})::{} as {name}", value(it, &name), it.column.kept_as())
        };
        load.fields.iter().map(column).join(", ")
    };
    let before = image(&|_, name| format!("t.{name}"));
    let after = image(&|field, name| match (field.role, &field.column.default) {
        _ if !field.is_written => format!("t.{name}"),
        (Role::Carried, Some(default)) => format!(
            "case when t._lockstep_place is null then coalesce(s.{name}, {default}) else s.{name} end"
        ),
        _ => format!("s.{name}"),
    });
    let [removed, old, new, added] = Op::ALL.map(Op::word);
    format!(
        "select case when n._lockstep_gone is null then '{removed}' else '{old}' end as {OP},
            null::text as {KIND}, {before}
         from {staged} s join {stored} t on {} left join {staged} n on not n._lockstep_gone and {}
         where s._lockstep_gone
         union all
         select case when t._lockstep_place is null then '{added}' else '{new}' end, null, {after}
         from {staged} s left join {stored} t on {} where not s._lockstep_gone",
        same_row("s", "t"),
        same_row("n", "s"),
        same_row("s", "t"),
    )
}

/// Has the server parse a snapshot's `rows`, since only it knows which spellings are one value in
/// the types of a table that the user made.
pub fn stored_values(
    url: &ServerUrl,
    target: &Target,
    table: &PostgresTable,
    pair: &Pair,
    rows: Vec<PinnedFile>,
) -> Result<Vec<PinnedFile>> {
    if table.made || rows.is_empty() {
        return Ok(rows);
    }
    let (target, schema) = (&Target { repair: None, ..target.clone() }, pair.schema());
    let mut writer = StagingWriter::new(url, target, schema.clone());
    for file in &rows {
        ParquetReader::open(file)?.for_each(|new| writer.write(Changes::Inserted { new }))?;
    }
    let (connection, receipts) = (Connection::open(url)?, [writer.finish()?]);
    let load =
        PreparedLoad::new(&connection, target, Some(table), &schema, Counts::default(), &receipts)?;
    connection.run("begin read only")?;
    ledger::unless_overtaken(&connection, target.entry, check_values(&connection, &load))?;
    connection.run("rollback")?;
    let values = load.supplied().map(|(field, it)| StagedColumn(field, it).value()).join(", ");
    let columns = names(load.supplied().map(|(field, _)| &field.column.name));
    let sql = format!("select * from (select {values} from {} raw) s({columns})", load.staged());
    let selection = [Selection { name: load.name, rows: RowSource::Query(sql) }];
    let folder = target.scratch.join(uuid::Uuid::new_v4().simple());
    let extracts = SharedSnapshot::begin(url, &connection, [])?.extract(&selection, &folder)?;
    Ok(extracts.into_iter().flat_map(|extract| extract.files).collect())
}
