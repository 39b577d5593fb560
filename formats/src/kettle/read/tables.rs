//! The steps that read and write a database's tables. What they write to is the plan's warehouse.

use itertools::Itertools;
use lockstep_plan::{Apply, CompareOptions, Operator, Origin, Read, same_name};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::builder::TargetTable;
use super::connections;
use super::row_set::{Field, RowSet, names};
use super::step::{ROW, StepReader, one};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, Unsupported, unsupported};

/// As a table's `where`, this covers no stored row, so none is ever deleted.
pub const NEVER_DELETES: &str = "false";

pub fn input(step: &mut StepReader) -> Outcome<RowSet> {
    let mut sql = step.options.text("sql").trim().trim_end_matches(';').to_owned();
    if step.options.flag("variables_active") {
        sql = step.scope().expand(&sql)?;
    }
    let limit = step.scope().number(step.options, "limit", 0)?;
    if limit > 0 {
        sql = format!("select * from ({sql}\n) as limited limit {limit}");
    }
    let words = || sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_named = |table: &&TargetTable| {
        let name = table.apply.table.rsplit('.').next().unwrap_or_default();
        table.writer < step.builder.transformations && words().any(|word| same_name(word, name))
    };
    let written = step.builder.tables.iter().find(is_named).filter(|_| is_on_warehouse(step));
    let plain = plain_select(&sql);
    let rows = match (written, &plain) {
        (None, _) => query(step, sql)?,
        // A query would see the table as it was before the run.
        (Some(TargetTable { apply, .. }), Some((_, table))) if same_name(table, &apply.table) => {
            let (table, open) = (apply.table.clone(), RowSet { open: true, ..RowSet::default() });
            step.make("warehouse", one("table", table), &[], open)
        }
        (Some(TargetTable { apply, .. }), _) => {
            unsupported!("it queries `{}`, which the same job writes", apply.table)
        }
    };
    let columns = plain.map(|(columns, _)| columns).unwrap_or_default();
    let fields: Vec<_> =
        columns.into_iter().map(|name| Field::new(name, FieldType::Unknown)).collect();
    if fields.is_empty() {
        return Ok(rows);
    }
    Ok(step.project(&rows, fields.into_iter().map(|it| (it.clone(), it.sql())).collect()))
}

pub fn query(step: &mut StepReader, sql: String) -> Outcome<RowSet> {
    let origin = Origin::Query { source: connections::url(step)?, sql };
    let read = Operator::Read(Read { origin, options: Default::default() });
    Ok(step.node(read, &[], RowSet { open: true, ..RowSet::default() }))
}

/// Returns the columns and the table of `select a, b from t`. For `*` there are no columns.
fn plain_select(sql: &str) -> Option<(Vec<String>, String)> {
    let mut parser = Parser::new(&GenericDialect).try_with_sql(sql).ok()?;
    parser.expect_keyword(Keyword::SELECT).ok()?;
    let columns = match parser.consume_token(&Token::Mul) {
        true => Vec::new(),
        false => parser.parse_comma_separated(Parser::parse_identifier).ok()?,
    };
    parser.expect_keyword(Keyword::FROM).ok()?;
    let table = parser.parse_object_name(false).ok()?.0;
    parser.expect_token(&Token::EOF).ok()?;
    let table = table.iter().filter_map(|part| Some(&part.as_ident()?.value)).join(".");
    // The parser also takes 'text' for a name.
    let names = columns.into_iter().map(|it| (it.quote_style != Some('\'')).then_some(it.value));
    Some((
        names.collect::<Option<_>>()?,
        table.strip_prefix("public.").unwrap_or(&table).to_owned(),
    ))
}

pub fn is_on_warehouse(step: &StepReader) -> bool {
    let url = connections::url(step).ok();
    step.builder.connection == Some(step.options.text("connection"))
        || url.is_some() && url == step.builder.plan.warehouse
}

/// Returns the table that the options at `prefix` name.
pub fn table_name(step: &StepReader, prefix: &str) -> Outcome<String> {
    let part = |name| step.scope().expand(&step.options.text(&format!("{prefix}{name}")));
    match (part("schema")?.as_str(), part("table")?) {
        (_, table) if table.trim().is_empty() => unsupported!("it names no table"),
        ("" | "public", table) => Ok(table),
        (schema, table) => Ok(format!("{schema}.{table}")),
    }
}

/// Makes `rows` the snapshot of a table.
pub fn load(step: &mut StepReader, rows: &RowSet, key: Vec<String>, apply: Apply) -> Outcome<()> {
    if step.builder.table(&apply.table).is_some() {
        unsupported!("another step writes the table `{}`", apply.table);
    }
    if step.builder.connection.is_none() {
        step.builder.connection = Some(step.options.text("connection"));
        let reason = match connections::url(step) {
            Ok(url) if url.starts_with("postgres:") => {
                step.builder.plan.warehouse.replace(url).and(None)
            }
            Ok(_) => Some("it is not PostgreSQL".to_owned()),
            Err(Unsupported(reason)) => Some(reason),
        };
        let note =
            reason.map(|it| format!("Give the plan a warehouse. Its own is not used: {it}."));
        step.builder.plan.about.notes.extend(note);
    }
    if !is_on_warehouse(step) {
        unsupported!("it writes to a second database, and a plan has one warehouse");
    }
    let (compare, writer) =
        (CompareOptions { key, ..Default::default() }, step.builder.transformations);
    step.builder.tables.push(TargetTable { rows: rows.clone(), compare, apply, writer });
    Ok(())
}

/// Returns the stream's fields under their columns' names, from the two options of each element at
/// `path`.
pub fn mapped(
    step: &StepReader,
    rows: &RowSet,
    path: &str,
    [column, field]: [&str; 2],
) -> Outcome<Vec<(Field, String)>> {
    let pairs = step.options.all(path).map(|it| {
        let own = rows.field(&it.text(field))?;
        Ok((Field { name: it.text(column), ..own.clone() }, own.sql()))
    });
    pairs.collect()
}

pub fn output(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    options.ignore("partitioning_daily partitioning_monthly tablename_in_table");
    let mut apply = Apply { table: table_name(step, "")?, ..Apply::default() };
    let (mut rows, mut key) = (input.clone(), input.unique.clone());
    if options.flag("specify_fields") {
        let columns = mapped(step, &input, "fields/field", ["column_name", "stream_name"])?;
        let column = |name: &String| {
            let sql = input.field(name).ok()?.sql();
            columns.iter().find(|it| it.1 == sql).map(|it| it.0.name.clone())
        };
        key = key.iter().map(column).collect::<Option<_>>().unwrap_or_default();
        rows = step.project(&input, columns);
    }
    options.ignore("fields");
    if !options.flag("truncate") {
        // What is unique in one run's rows need not be so in the table.
        (key, apply.covers) = (Vec::new(), Some(NEVER_DELETES.to_owned()));
        step.notes.push("Kettle appends. Here a row replaces one with the same key.".to_owned());
    }
    load(step, &rows, key, apply)?;
    Ok(if step.next.is_empty() { rows } else { input })
}

pub fn insert_or_update(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    options.all("lookup/key").try_for_each(|key| key.require("condition", &["="]))?;
    let keys = mapped(step, &input, "lookup/key", ["field", "name"])?;
    let columns = mapped(step, &input, "lookup/value", ["name", "rename"])?;
    let is_among = |all: &[(Field, String)], (own, sql): &(Field, String)| {
        all.iter().any(|it| same_name(&it.0.name, &own.name) && it.1 == *sql)
    };
    if keys.is_empty() || !keys.iter().all(|key| is_among(&columns, key)) {
        unsupported!("it does not insert the key that it looks up");
    }
    for (it, column) in options.all("lookup/value").zip(&columns) {
        if !it.flag_or("update", true) && !is_among(&keys, column) {
            unsupported!("it inserts `{}` and never updates it", column.0.name);
        }
    }
    let key = names(&keys.into_iter().map(|(field, _)| field).collect::<Vec<_>>());
    let table = table_name(step, "lookup/")?;
    let rows = step.project(&input, columns);
    // Each row overwrites the one before it, so the last of a key stays.
    let numbered = step.number(&rows);
    let backwards = step.add("sort", one("by", vec![format!("{} desc", ROW)]), &[&numbered]);
    let last = step.add("distinct", one("by", key.clone()), &[&backwards]);
    let rows = step.drop(&last, &[ROW]);
    let apply = Apply { table, covers: Some(NEVER_DELETES.to_owned()), ..Apply::default() };
    load(step, &rows, key, apply)?;
    Ok(if step.next.is_empty() { rows } else { input })
}
