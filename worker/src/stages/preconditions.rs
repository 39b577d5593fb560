//! Holds what a run takes for granted against the ledger, since any process may have loaded or
//! undone something that the run's coordinator never heard of.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{
    Deliveries, Error, ExtractRange, Inspection, Plan, Preconditions, Result, range,
};
use lockstep_warehouse::{Action, Entry, standing_entries};

use super::outbox::Outbox;
use super::scratch::run_of;
use super::{Attempt, deliveries, events, files};
use crate::engine::WorkerGroup;
use crate::flows::FlowGraph;

/// Inspects the plan, with its `$range_start` filled in, if the preconditions hold.
pub async fn inspect(
    group: &WorkerGroup,
    attempt: &Arc<Attempt>,
    mut plan: Plan,
    preconditions: Preconditions,
) -> Result<Inspection> {
    let (mut start, mut next_entry) = (range::BEGINNING, None);
    let range = preconditions.range.filter(|_| range::is_used(&plan));
    if range.is_some() || preconditions.retry_of.is_some() {
        let tables = plan.targets()?.iter().map(|it| it.apply.table.clone()).collect::<Vec<_>>();
        let is_undo = plan.nodes.is_empty();
        let read = attempt.blocking(move |attempt| {
            let head = attempt.warehouse.head()?.map_or(0, |head| head.number);
            if let Some(since) = preconditions.retry_of {
                check_retry(attempt, head, since, &tables, is_undo)?;
            }
            let start = range.map_or(Ok(range::BEGINNING), |it| range_start(attempt, head, it))?;
            Ok((start, Some(head + 1)))
        });
        (start, next_entry) = read.await?;
    }
    let mut deliveries = Deliveries::default();
    if deliveries::are_optional(&plan) {
        let choose = move |attempt: &Attempt| {
            let head = attempt.warehouse.head()?;
            let deliveries =
                deliveries::choose(attempt, &mut plan, head.as_ref(), preconditions.is_dated)?;
            Ok((plan, deliveries, next_entry.or(Some(head.map_or(1, |head| head.number + 1)))))
        };
        (plan, deliveries, next_entry) = attempt.blocking(choose).await?;
    }
    let range_start = (!range::fill(&mut plan, start).is_empty()).then_some(start);
    let graph = FlowGraph::new(&plan, None)?;
    let places = files::targets(&graph.steps)?;
    if !places.is_empty() && !attempt.run.dry_run {
        attempt.blocking(move |attempt| Outbox::deliver_overdue(attempt, &places)).await?;
    }
    let inspection = events::inspect(group, attempt, &plan, graph).await?;
    let pinned = run_of(&inspection.pin)?.entry;
    match next_entry {
        Some(next) if next != pinned => Err(Entry::taken(next)),
        _ => Ok(Inspection { range_start, deliveries, ..inspection }),
    }
}

/// A range must reach back to the plan's last load that has not been undone.
fn range_start(attempt: &Attempt, head: u64, range: ExtractRange) -> Result<DateTime<Utc>> {
    let mut removed = Vec::new();
    let own = |entry: &Entry| match entry.action {
        Action::Remove { entry, .. } => {
            removed.push(entry);
            None
        }
        Action::Load { .. } if removed.contains(&entry.number) => None,
        Action::Load { as_of } if entry.plan == attempt.run.plan => Some(as_of),
        _ => None,
    };
    let last = newest(attempt, head, range.registered, own)?;
    Ok(last.map_or(range::BEGINNING, |as_of| range.start.min(as_of - range::OVERLAP)))
}

/// A retried load would overwrite a later one, and a retried undo would take back another load.
fn check_retry(
    attempt: &Attempt,
    head: u64,
    since: DateTime<Utc>,
    tables: &[String],
    is_undo: bool,
) -> Result<()> {
    let overtaking = |entry: &Entry| {
        let counts = match entry.action {
            Action::Load { .. } => true,
            Action::Undo { .. } | Action::Remove { .. } => is_undo,
            Action::Erase | Action::Abort => false,
        };
        let subject = match tables.iter().find(|table| entry.load(table).is_some()) {
            Some(table) => format!("table {table}"),
            None if entry.plan == attempt.run.plan => format!("the plan `{}`", entry.plan),
            None => return None,
        };
        counts.then_some((subject, entry.number))
    };
    newest(attempt, head, since, overtaking)?.map_or(Ok(()), |(subject, number)| {
        let message = format!(
            "{subject} has newer data than the run that is retried: run {number} of {} came after it",
            attempt.warehouse.label()
        );
        Err(Error::input(message).hint("if you mean to go over that, submit the plan as a new run"))
    })
}

/// The first that `pick` takes of the entries made after `since`, newest first. Loads that were
/// undone are left out.
fn newest<T>(
    attempt: &Attempt,
    head: u64,
    since: DateTime<Utc>,
    mut pick: impl FnMut(&Entry) -> Option<T>,
) -> Result<Option<T>> {
    let entries = standing_entries(head, |number| attempt.warehouse.entry(number));
    entries.process_results(|all| all.take_while(|it| it.time > since).find_map(|it| pick(&it)))
}
