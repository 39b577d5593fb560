//! Inspects a plan so that an event which it cannot take does not stop its runs.
//!
//! A run first takes every event. If a row then fails it, the run starts again, and this time its
//! inspection [screens](super::screening) the events. It does so for as long as any is set aside.

use std::sync::Arc;

use lockstep_plan::{ErrorKind, Inspection, Plan, Result};
use lockstep_warehouse::events::ConsumedEvents;

use super::scratch::run_of;
use super::screening::{Screened, last_consumed, screen};
use super::taken_events::{TakenEvents, screening_request};
use super::{Attempt, inspect};
use crate::engine::WorkerGroup;
use crate::flows::{FlowGraph, Outline};

pub async fn inspect(
    group: &WorkerGroup,
    attempt: &Arc<Attempt>,
    plan: &Plan,
    graph: FlowGraph,
) -> Result<Inspection> {
    if graph.streams().is_empty() {
        return inspect::run(attempt, graph).await;
    }
    let read_last = |attempt: &Attempt| {
        let request = screening_request(attempt);
        let is_requested = request.pin()?.map(|_| request.remove()).transpose()?.is_some();
        Ok((last_consumed(attempt)?, is_requested))
    };
    let (last, is_requested) = attempt.blocking(read_last).await?;
    let tables = graph.tables_of_events();
    let unscreened = match is_requested || !last.set_aside.is_empty() {
        true => None,
        false => match inspect::run(attempt, graph).await {
            // An event may not fit a column whose type has changed.
            Err(error) if error.kind == ErrorKind::Input => None,
            other => Some(other?),
        },
    };
    let (inspection, screened) = match unscreened {
        Some(inspection) => (inspection, None),
        None => {
            let screened = screen(group, &attempt.run, plan).await?;
            let graph =
                FlowGraph::new(plan, None)?.taking(|name| screened.consumed.selection(name));
            let again = Attempt::new(attempt.run.clone(), format!("{}.screened", attempt.name))?;
            (inspect::run(&again, graph).await?, Some(screened))
        }
    };
    let save = move |attempt: &Attempt| {
        let (consumed, notes, is_screened) = match screened {
            Some(Screened { consumed, notes }) => (consumed, notes, true),
            None => (all_events(attempt, &inspection)?, Vec::new(), false),
        };
        for note in &notes {
            match tables[..] {
                // No table's report will show the note.
                [] => eprintln!("note: {}", note.escape_debug()),
                _ => tracing::warn!(plan = attempt.run.plan, "{}", note.escape_debug()),
            }
        }
        let has_unscreened = !is_screened && consumed != last;
        TakenEvents { consumed, has_unscreened, notes, tables }
            .save(attempt, &run_of(&inspection.pin)?)?;
        Ok(inspection)
    };
    attempt.blocking(save).await
}

/// Counts the events that an inspection without screening has read.
fn all_events(attempt: &Attempt, inspection: &Inspection) -> Result<ConsumedEvents> {
    let mut consumed = ConsumedEvents::default();
    let Some(flows) = &inspection.flows.pin else { return Ok(consumed) };
    for step in attempt.scratch.get::<Outline>(flows)?.steps {
        if let Some((stream, source)) = step.stream().zip(step.source) {
            // Of two nodes that read one stream, the first has seen no more than the second.
            consumed.counts.entry(stream).or_insert(source.rows);
        }
    }
    Ok(consumed)
}
