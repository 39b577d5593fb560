//! Writes the rows of one node to a file, and commits nothing.
//!
//! It runs the same stages as a dry run would, one after another, as far as that node needs them.

use std::sync::Arc;

use lockstep_plan::{
    Algorithm, Assignment, Choice, Error, ErrorKind, FlowStage, Inspection, JoinMethod, Output,
    Plan, Port, Result, RunContext, Work,
};
use lockstep_stores::output::RowFileOptions;

use super::scratch::Busy;
use super::{Attempt, commit, files, flow, inspect, written_by};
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
    Ok(graph.steps.iter().any(|step| step.table.is_some() || step.settings.get("stream").is_some()))
}

/// `name` is a node, `NODE.OUTLET`, or a table for the rows that it is given.
pub async fn export(
    team: &Team,
    run: RunContext,
    plan: Plan,
    name: &str,
    out: &RowFileOptions,
) -> Result<Exported> {
    let (port, mut tries) = (port_named(&plan, name)?, 0);
    loop {
        tries += 1;
        let graph = Graph::new(&plan, Some(&port))?;
        let run = RunContext { id: format!("{}-{tries}", run.id), dry_run: true, ..run.clone() };
        let attempt = Attempt::new(run, "export".to_owned())?;
        let outcome = export_once(team, &attempt, graph, port.clone(), out.clone()).await;
        Busy::wait(&attempt.run.id).await;
        attempt.blocking(|attempt| commit::abandon(attempt, None)).await?;
        if tries == TRIES || !outcome.as_ref().is_err_and(|it| it.kind == ErrorKind::Conflict) {
            return outcome;
        }
    }
}

async fn export_once(
    team: &Team,
    attempt: &Arc<Attempt>,
    graph: Graph,
    port: Port,
    out: RowFileOptions,
) -> Result<Exported> {
    let Inspection { tables, flows, .. } = inspect::run(attempt, graph).await?;
    let pin = flows.pin.clone().ok_or_else(|| Error::bug("a node is in no flow"))?;
    let (mut done, mut unloaded) = (Vec::<Output>::new(), tables);
    let cuts = flows.needed_cuts(flows.ends());
    for outputs in cuts.chunk_by(|a, b| a.node == b.node) {
        let segment = flows.segment(outputs, &cuts);
        let load = |facts: lockstep_plan::TableFacts| {
            let choice =
                Choice { algorithm: Algorithm::Auto, reason: String::new(), partitions: 1 };
            Work::Load { table: facts.table, pin: facts.pin, choice }
        };
        let awaited = unloaded.extract_if(.., |facts| segment.tables.contains(&*facts.table));
        let mut works: Vec<_> = awaited.map(load).collect();
        works.push(Work::Flow(FlowStage {
            pin: pin.clone(),
            outputs: outputs.to_vec(),
            nodes: segment.nodes.iter().map(|node| node.name.clone()).collect(),
            partitions: u32::MAX,
            joins: JoinMethod::default(),
            hoisted: Vec::new(),
        }));
        for work in works {
            let (run, stage, inputs) = (attempt.run.clone(), done.len() as u32, done.clone());
            let (memory, peers, cores) = Default::default();
            let assignment =
                Assignment { run, stage, attempt: 1, work, inputs, memory, peers, cores };
            done.push(super::run(team, assignment).await?);
        }
    }
    let write = move |attempt: &Attempt| {
        let saved = flow::saved(attempt, &written_by(&done), &port)?;
        Ok(Exported { rows: saved.source.rows, guarded: files::write_rows(&saved, &out)? })
    };
    attempt.blocking(write).await
}
