//! Writes the rows of one node to a file, and commits nothing.
//!
//! It runs the same stages as a dry run would, one after another, as far as that node needs them.

use std::sync::Arc;

use lockstep_output::RowFileOptions;
use lockstep_plan::{ErrorKind, Plan, Result, RunContext};
use lockstep_warehouse::events::Intake;

use super::dry_run::{Extent, compute, in_dry_run};
use super::{Attempt, files, flow, written_by};
use crate::engine::Team;
use crate::flows::{Graph, port_named};

/// How often to start again because something that was pinned has moved.
const TRIES: u32 = 4;

pub struct Exported {
    pub rows: u64,
    /// How many cells were kept from running as formulas.
    pub guarded: u64,
}

/// Whether the rows of the node `name` depend on what the warehouse holds.
pub fn needs_warehouse(plan: &Plan, name: &str) -> Result<bool> {
    let graph = Graph::new(plan, Some(&port_named(plan, name)?))?;
    Ok(graph.steps.iter().any(|step| step.table.is_some() || step.stream().is_some()))
}

/// `name` is a node, `NODE.OUTLET`, or a table for the rows that it is given.
pub async fn export(
    team: &Team,
    run: RunContext,
    plan: Plan,
    name: &str,
    out: &RowFileOptions,
) -> Result<Exported> {
    export_taking(team, run, plan, name, out, &Intake::default()).await
}

/// The same, with only the events of `intake` from the streams that it names.
pub async fn export_taking(
    team: &Team,
    run: RunContext,
    plan: Plan,
    name: &str,
    out: &RowFileOptions,
    intake: &Intake,
) -> Result<Exported> {
    let (port, mut tries) = (port_named(&plan, name)?, 0);
    loop {
        tries += 1;
        let graph = Graph::new(&plan, Some(&port))?.taking(|stream| intake.selection(stream));
        let run = RunContext { id: format!("{}-{tries}", run.id), ..run.clone() };
        let (port, out) = (port.clone(), out.clone());
        let export = |attempt: Arc<Attempt>| async move {
            let done = compute(team, attempt.clone(), graph, Extent::Flows).await?;
            let write = move |attempt: &Attempt| {
                let saved = flow::saved(attempt, &written_by(&done), &port)?;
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
