//! Diffs one table, checks its own guards, and stages its changes.

use std::sync::Arc;

use lockstep_diff::values::type_name;
use lockstep_plan::{Algorithm, Choice, Error, Handle, Loaded, Output, Result, Written};
use lockstep_stores::source::{Pair, SchemaChange, TypedSource};
use lockstep_stores::storage::PinnedFile;
use lockstep_stores::warehouse::{
    Diffed, ScopeReceipt, Staged, TableRun, TableState, Target, check_deletes, from_value,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::inspect::Pinned;
use super::scratch::run_of;
use super::{Attempt, TableChore, TableSink, flow};
use crate::engine::{Chore, DiffJob, DiffOutcome, Sink, Team};

/// What the check and the commit know of one table.
#[derive(Serialize, Deserialize)]
pub struct StagedTable {
    pub target: Target,
    /// With the final types.
    pub pair: Pair,
    pub run: TableRun,
    pub state: TableState,
    pub uncovered: Vec<PinnedFile>,
    pub soft_deleted: Vec<PinnedFile>,
    /// No fewer than the table will have.
    pub rows: u64,
    /// The table as it will be, if a flow reads it.
    pub preview: Option<TypedSource>,
}

pub async fn run(
    team: &Team,
    attempt: &Arc<Attempt>,
    table: &str,
    pin: &Handle,
    mut choice: Choice,
    written: Vec<Written>,
) -> Result<Output> {
    let (run, pin, chooses) = (run_of(pin)?, pin.clone(), choice.algorithm == Algorithm::Auto);
    let open = move |attempt: &Attempt| {
        let mut pinned: Pinned = attempt.scratch.get(&pin)?;
        if let Some(port) = &pinned.feed {
            let rows = flow::saved(attempt, &written, port)?.into_snapshot();
            pinned.pair = pinned.pair.with_new_side(rows)?;
        }
        if chooses {
            choice = Choice::new(Algorithm::Auto, &pinned.pair.sample()?);
        }
        Ok((pinned, choice))
    };
    let (Pinned { target, pair, input, linked, is_awaited, .. }, choice) =
        attempt.blocking(open).await?;
    let (warehouse, name) = (attempt.run.warehouse.clone(), attempt.name.clone());
    let sink = TableSink { warehouse, target: target.clone(), linked, attempt: name };
    let chosen = chooses.then(|| choice.clone());
    let job = DiffJob { pair, choice, window: Default::default(), sink: Sink::Table(sink.into()) };
    let outcome = team.diff(job).await?;

    // The blocking thread below must stop its chores when this future is dropped.
    let dropped = CancellationToken::new();
    let _cancel = dropped.clone().drop_guard();
    let (team, runtime, table) =
        (team.clone(), tokio::runtime::Handle::current(), table.to_owned());
    let finish = move |attempt: &Attempt| {
        let spread = |chores: Vec<Value>| {
            let (warehouse, run) = (&attempt.run.warehouse, &attempt.run.id);
            let chore =
                |chore| TableChore { warehouse: warehouse.clone(), run: run.clone(), chore };
            let work = team.spread(chores.into_iter().map(chore).map(Chore::Table).collect());
            runtime.block_on(dropped.run_until_cancelled(work)).unwrap_or(Err(Error::cancelled()))
        };
        let shares = outcome.shares.clone();
        let staged = stage(attempt, target, input, is_awaited, outcome, &spread)?;
        let handle = attempt.scratch.put(&run, &format!("staged-{}", attempt.name), &staged)?;
        let TableRun { counts, notes, .. } = staged.run;
        Ok(Output::Loaded(Loaded { table, counts, notes, shares, staged: handle, chosen }))
    };
    attempt.blocking(finish).await
}

fn stage(
    attempt: &Attempt,
    target: Target,
    input: String,
    is_awaited: bool,
    outcome: DiffOutcome,
    spread: lockstep_stores::warehouse::Spread,
) -> Result<StagedTable> {
    let counts = outcome.tally.counts;
    let mut diffed = Diffed { target, pair: outcome.pair, counts, receipts: Vec::new() };
    let (rows, mut uncovered, mut soft_deleted) =
        (counts.changed() + counts.unchanged, vec![], vec![]);
    for receipt in &outcome.receipts {
        let receipt: ScopeReceipt = from_value(receipt)?;
        receipt.correct(&mut diffed.counts);
        uncovered.extend(receipt.uncovered);
        soft_deleted.extend(receipt.soft_deleted);
        diffed.receipts.push(receipt.inner);
    }
    diffed.counts = attempt.warehouse.recount(&diffed)?;
    if !attempt.run.allow_deletes {
        check_deletes(&diffed.target.apply, &diffed.counts)?;
    }
    let staged = match diffed.target.dry_run {
        true => Staged::default(),
        false => attempt.warehouse.stage(&diffed, spread)?,
    };
    let preview = is_awaited.then(|| {
        let (name, files) = (diffed.target.table(), attempt.warehouse.preview(&diffed, &staged)?);
        let schema = diffed.target.row_schema(&diffed.pair.schema())?;
        TypedSource::parquet(&format!("table {name}"), files, &schema)
    });
    let (preview, Staged { detail, numbered }) = (preview.transpose()?, staged);
    let Diffed { target, pair, counts, .. } = diffed;
    let (table, notes) = (target.table().to_owned(), notes(&target, &pair));
    let (run, state) =
        (TableRun { table, input, counts, notes, detail }, target.state_after(numbered));
    Ok(StagedTable { target, pair, run, state, uncovered, soft_deleted, rows, preview })
}

fn notes(target: &Target, pair: &Pair) -> Vec<String> {
    let mut notes = target.notes();
    let schema = pair.schema();
    // A snapshot whose type is narrower than the table's changes nothing.
    let retyped = |change: &SchemaChange| match change {
        SchemaChange::Retyped { column, to, .. } if target.before.is_some() => {
            schema.field_with_name(column).is_ok_and(|field| type_name(field.data_type()) == *to)
        }
        _ => false,
    };
    notes
        .extend(pair.schema_changes().into_iter().filter(retyped).map(|change| change.to_string()));
    notes
}
