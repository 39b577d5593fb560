//! Answers a person's question about a table's past, in a bounded size. It changes nothing.

use std::cmp::Reverse;
use std::sync::Arc;

use lockstep_diff::WindowSettings;
use lockstep_output::Report;
use lockstep_plan::{Algorithm, Choice, Error, Output, Question, Result};
use lockstep_warehouse::{Entry, Warehouse, changed_rows};
use serde_json::{Value, json};

use super::Attempt;
use super::row_timeline::timeline;
use crate::engine::{DiffRequest, Sink, WorkerGroup, state_folder};

const ENTRIES_READ: usize = 30;
const ROWS_PER_OPERATION: usize = 25;

pub async fn run(
    group: &WorkerGroup,
    attempt: &Arc<Attempt>,
    question: Question,
) -> Result<Output> {
    let answer = match question {
        Question::History { table, before } => {
            attempt.blocking(move |it| history(&*it.warehouse, &table, before)).await?
        }
        Question::Changes { table, entry } => changes(group, attempt, table, entry).await?,
        Question::Row { table, key } => {
            let find = move |it: &Attempt| {
                timeline(&*it.warehouse, &table, &key, &scratch()?.path().into())
            };
            attempt.blocking(find).await?
        }
    };
    Ok(Output::Answered(answer.to_string()))
}

fn history(warehouse: &dyn Warehouse, table: &str, before: Option<u64>) -> Result<Value> {
    let head = warehouse.head()?;
    let end = head.as_ref().map_or(1, |head| head.number + 1).min(before.unwrap_or(u64::MAX));
    let (mut entries, mut oldest) = (Vec::new(), 1);
    for number in (1..end).rev().take(ENTRIES_READ) {
        let entry = entry(warehouse, number)?;
        entries.extend(entry.load(table).map(|load| {
            json!({
                "number": number,
                "run": entry.run,
                "time": entry.time.timestamp_millis(),
                "action": entry.action,
                "counts": load.counts,
                "notes": load.notes,
            })
        }));
        oldest = number;
    }
    let state = head.as_ref().and_then(|head| head.table(table)).map(|(_, state)| state);
    Ok(json!({
        "key": state.map_or(&[][..], |state| &state.layout.key),
        "columns": state.map_or(0, |state| state.columns.len()),
        "versioned": state.is_some_and(|state| state.layout.versioned),
        "entries": entries,
        "before": (oldest > 1).then_some(oldest),
    }))
}

fn entry(warehouse: &dyn Warehouse, number: u64) -> Result<Entry> {
    let missing = || Error::input(format!("{} has no run {number}", warehouse.label()));
    warehouse.entry(number)?.ok_or_else(missing)
}

fn scratch() -> Result<tempfile::TempDir> {
    let spill = state_folder()?.join("spill");
    let scratch = std::fs::create_dir_all(&spill).and_then(|()| tempfile::tempdir_in(&spill));
    scratch.map_err(|error| Error::io(spill.display(), &error))
}

async fn changes(
    group: &WorkerGroup,
    attempt: &Arc<Attempt>,
    table: String,
    number: u64,
) -> Result<Value> {
    let opened = attempt.blocking(move |attempt| {
        let scratch = scratch()?;
        let entry = entry(&*attempt.warehouse, number)?;
        let missing = || Error::input(format!("run {number} has no table `{table}`"));
        let load = entry.load(&table).ok_or_else(missing)?;
        let staged = scratch.path().to_owned().into();
        let pair = changed_rows(&*attempt.warehouse, &entry, &load.table, &staged)?;
        Ok((Choice::new(Algorithm::Auto, &pair.sample()?), pair, scratch))
    });
    let (choice, pair, _scratch) = opened.await?;
    let report = Report::new(None, ROWS_PER_OPERATION)?;
    let (window, sink) = (WindowSettings::default(), Sink::Report(report.id()));
    let outcome = group.diff(DiffRequest { pair, choice, window, sink }).await?;

    let schema = outcome.pair.schema();
    let name = |column: usize| schema.field(column).name();
    let changed = outcome.stats.changes_per_column.iter().enumerate().filter(|(_, it)| **it > 0);
    let mut columns: Vec<_> = changed.map(|(column, rows)| (name(column), *rows)).collect();
    columns.sort_by_key(|(_, rows)| Reverse(*rows));
    Ok(json!({
        "key": outcome.pair.key().iter().map(|column| name(*column)).collect::<Vec<_>>(),
        "columns": columns,
        "examples": report.finish(outcome.receipts)?.examples,
    }))
}
