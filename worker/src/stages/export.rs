//! Writes the rows of one node to a file, and commits nothing.
//!
//! It runs the same stages as a dry run would, one after another, as far as that node needs them.

use std::sync::Arc;

use lockstep_output::RowFileOptions;
use lockstep_plan::{ErrorKind, Plan, Result, RunContext};
use lockstep_warehouse::events::ConsumedEvents;

use super::dry_run::{Through, compute, in_dry_run};
use super::{Attempt, files, flow};
use crate::engine::WorkerGroup;
use crate::flows::{FlowGraph, port_named};

/// How often an export starts if a source or the warehouse keeps changing under it.
const TRIES: u32 = 4;

pub struct Exported {
    pub rows: u64,
    /// How many cells were kept from running as formulas.
    pub guarded: u64,
}

/// Whether the rows of the node `name` depend on what the warehouse holds.
pub fn needs_warehouse(plan: &Plan, name: &str) -> Result<bool> {
    let graph = FlowGraph::new(plan, Some(&port_named(plan, name)?))?;
    Ok(graph.steps.iter().any(|step| step.table.is_some() || step.stream().is_some()))
}

/// `name` is a node, `NODE.OUTLET`, or a table for the rows that it is given. Of the streams that
/// `events` names, only those events are read.
pub async fn export(
    group: &WorkerGroup,
    run: RunContext,
    plan: Plan,
    name: &str,
    out: &RowFileOptions,
    events: &ConsumedEvents,
) -> Result<Exported> {
    let (port, mut tries) = (port_named(&plan, name)?, 0);
    loop {
        tries += 1;
        let graph = FlowGraph::new(&plan, Some(&port))?.taking(|stream| events.selection(stream));
        let run = RunContext { id: format!("{}-{tries}", run.id), ..run.clone() };
        let (port, out) = (port.clone(), out.clone());
        let export = |attempt: Arc<Attempt>| async move {
            let written = compute(group, attempt.clone(), graph, Through::Flows).await?;
            let write = move |attempt: &Attempt| {
                let saved = flow::saved(attempt, &written, &port)?;
                Ok(Exported { rows: saved.source.rows, guarded: files::write_rows(&saved, &out)? })
            };
            attempt.blocking(write).await
        };
        let outcome = in_dry_run(run, export).await;
        if tries == TRIES || !outcome.as_ref().is_err_and(|it| it.kind == ErrorKind::Conflict) {
            return outcome;
        }
    }
}
