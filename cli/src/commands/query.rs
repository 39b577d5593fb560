//! `lockstep query`: one SELECT over a warehouse, as some whole run left it. It changes no table.

use std::io::Write;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use lockstep_diff::values::cell_text;
use lockstep_output::{RowFile, RowFileOptions, encode_json_lines};
use lockstep_plan::{Error, ErrorKind, Result};
use lockstep_storage::Location;
use lockstep_warehouse::Rows;
use lockstep_worker::engine::WorkerGroup;
use lockstep_worker::sql::{Query, QueryResult};
use serde_json::json;

use super::diff::{Scratch, size};
use super::{ledger, live};
use crate::blocking;
use crate::terminal::{Stream, Terminal, count, table};

/// How often to start again because a run committed while the tables were being listed.
const TRIES: usize = 5;
pub const FORMULA_NOTE: &str = "note: text that a spreadsheet would run as a formula got an \
    apostrophe in front; --raw-text leaves such text alone";

#[derive(clap::Args)]
pub struct Args {
    /// A folder or bucket of Delta tables, or a PostgreSQL URL
    warehouse: String,
    /// One SELECT
    sql: String,
    /// See the tables as this run left them: a number from `lockstep ledger`
    #[arg(long, value_name = "NUMBER")]
    run: Option<u64>,
    /// See this plan's tables as a run would leave them now, with the events still in flight
    #[arg(long, value_name = "PLAN", conflicts_with = "run")]
    live: Option<PathBuf>,
    /// Write the rows to this .parquet, .csv, .tsv or .jsonl file
    #[arg(short, long, value_name = "FILE")]
    out: Option<String>,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, requires = "out")]
    raw_text: bool,
    /// Show no more rows than this; --json and --out always give all
    #[arg(long, value_name = "ROWS", default_value_t = 1000)]
    max_rows: usize,
    /// Spill to disk past this much memory, such as 512MiB [default: follows the machine]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    let query = Query::parse(&args.sql)?;
    let out = args.out.map(|out| RowFileOptions::new(Location::parse(&out)?)).transpose()?;
    let scratch = Scratch::create()?;
    let group = WorkerGroup::local(scratch.path().join("spill"), args.memory)?;
    let session = group.session()?;

    let (mut names, staged) = (query.tables(&session)?, scratch.path().join("tables").into());
    let mut tables = match args.live {
        Some(plan) => {
            live::compute(plan, &args.warehouse, &mut names, &group, scratch.path(), terminal)
                .await?
        }
        None => Vec::new(),
    };
    if tables.is_empty() || !names.is_empty() {
        tables.extend(blocking(move || pin(&args.warehouse, args.run, names, &staged)).await?);
    }
    let answer = query.run(&session, tables).await?;
    match out {
        Some(mut out) => {
            out.raw_text = args.raw_text;
            write(answer, &out, terminal).await
        }
        None if terminal.json => print_json(answer).await,
        None => print_table(answer, args.max_rows, terminal).await,
    }
}

fn pin(
    warehouse: &str,
    run: Option<u64>,
    names: Vec<String>,
    scratch: &Location,
) -> Result<Vec<(String, Rows)>> {
    let (warehouse, entry) = ledger::open(warehouse, run)?;
    let stored = names.iter().map(|name| match entry.table(name) {
        Some((stored, _)) => Ok(stored.clone()),
        None => Err(ledger::no_table(name, &entry, entry.tables.keys().map(String::as_str))),
    });
    let stored = stored.collect::<Result<Vec<_>>>()?;
    let mut rows = warehouse.read(run, &stored, scratch);
    for _ in 1..TRIES {
        if rows.as_ref().is_err_and(|error| error.kind == ErrorKind::Conflict) {
            rows = warehouse.read(run, &stored, scratch);
        }
    }
    Ok(names.into_iter().zip(rows?).collect())
}

async fn write(mut answer: QueryResult, out: &RowFileOptions, terminal: &Terminal) -> Result<()> {
    let file = RowFile::create(out, &answer.schema)?;
    let (mut encoder, mut rows) = (file.encoder(), 0);
    while let Some(batch) = answer.batches.try_next().await? {
        rows += batch.num_rows() as u64;
        encoder.write(&batch)?;
    }
    encoder.finish()?;
    if file.finish()? > 0 {
        terminal.note(FORMULA_NOTE);
    }
    let text = || format!("Rows written to {}: {}", out.location(), count(rows));
    terminal.show(&json!({"written": rows}), text)
}

fn names(answer: &QueryResult) -> Vec<String> {
    answer.schema.fields().iter().map(|field| field.name().clone()).collect()
}

async fn print_json(mut answer: QueryResult) -> Result<()> {
    let print =
        |bytes: &[u8]| Stream.write_all(bytes).map_err(|e| Error::io("standard output", &e));
    // Nothing is printed until there is an answer, so most failures leave no half object.
    let mut pending = format!(r#"{{"columns":{},"rows":["#, json!(names(&answer))).into_bytes();
    let mut separator = &b"\n"[..];
    while let Some(batch) = answer.batches.try_next().await? {
        let lines = encode_json_lines(&batch).map_err(Error::input)?;
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            pending.extend([std::mem::replace(&mut separator, b",\n"), line].concat());
        }
        print(&std::mem::take(&mut pending))?;
    }
    print(&[&pending[..], b"\n]}\n"].concat())
}

async fn print_table(mut answer: QueryResult, limit: usize, terminal: &Terminal) -> Result<()> {
    let cells = |batch: &RecordBatch, row| {
        let cells = batch.columns().iter().map(|column| cell_text(column.as_ref(), row));
        cells.map(|cell| cell.unwrap_or("NULL".to_owned())).collect::<Vec<_>>()
    };
    let mut rows = Vec::new();
    while rows.len() <= limit
        && let Some(batch) = answer.batches.try_next().await?
    {
        rows.extend((0..batch.num_rows()).map(|row| cells(&batch, row)));
    }
    let (header, is_cut) = (names(&answer), rows.len() > limit);
    rows.truncate(limit);
    terminal.print(table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows))?;
    if is_cut {
        terminal.note(format!(
            "note: these are only the first {} rows; --json, --out and --max-rows give more",
            count(limit as u64)
        ));
    }
    Ok(())
}
