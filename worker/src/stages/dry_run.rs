//! Runs the stages of a dry run one after another, without a coordinator.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockstep_plan::{
    Algorithm, Assignment, Choice, Error, FlowStage, Inspection, JoinMethod, Output, Result,
    RunContext, TableFacts, Work,
};

use super::scratch::Busy;
use super::{Attempt, commit, inspect};
use crate::engine::Team;
use crate::flows::Graph;

const MEMORY_TO_CHECK: u64 = 128 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The ends of the flows, and the tables that they await.
    Flows,
    /// Also the loads of the tables that the flows feed, and the checks of references.
    Tables,
}

/// Removes the run's scratch files once `work` has ended.
pub async fn in_dry_run<T, F: Future<Output = Result<T>>>(
    run: RunContext,
    work: impl FnOnce(Arc<Attempt>) -> F,
) -> Result<T> {
    let attempt = Attempt::new(RunContext { dry_run: true, ..run }, "dry".to_owned())?;
    let outcome = work(attempt.clone()).await;
    Busy::wait(&attempt.run.id).await;
    attempt.blocking(|attempt| commit::abandon(attempt, None)).await?;
    outcome
}

/// The outputs of all stages. The future is boxed since an inspection may itself start dry runs.
pub fn compute(
    team: &Team,
    attempt: Arc<Attempt>,
    graph: Graph,
    extent: Extent,
) -> BoxFuture<'_, Result<Vec<Output>>> {
    Box::pin(async move {
        let mut done = Vec::new();
        for work in stages(inspect::run(&attempt, graph).await?, extent)? {
            let (run, stage, inputs) = (attempt.run.clone(), done.len() as u32, done.clone());
            let (memory, peers, cores) = (MEMORY_TO_CHECK, Vec::new(), None);
            let assignment =
                Assignment { run, stage, attempt: 1, work, inputs, memory, peers, cores };
            done.push(super::run(team, assignment).await?);
        }
        Ok(done)
    })
}

fn stages(Inspection { mut tables, flows, .. }: Inspection, extent: Extent) -> Result<Vec<Work>> {
    let pin = flows.pin.clone().ok_or_else(|| Error::bug("a node is in no flow"))?;
    let load = |facts: TableFacts| {
        let choice = Choice { algorithm: Algorithm::Auto, reason: String::new(), partitions: 1 };
        Work::Load { table: facts.table, pin: facts.pin, choice }
    };
    let children = tables.iter().filter(|facts| !facts.references.is_empty());
    let checks: Vec<_> = children.map(|facts| Work::Check { table: facts.table.clone() }).collect();
    let (mut stages, cuts) = (Vec::new(), flows.needed_cuts(flows.ends()));
    for outputs in cuts.chunk_by(|a, b| a.node == b.node) {
        let segment = flows.segment(outputs, &cuts);
        let awaited = tables.extract_if(.., |facts| segment.tables.contains(&*facts.table));
        stages.extend(awaited.map(load));
        stages.push(Work::Flow(FlowStage {
            pin: pin.clone(),
            outputs: outputs.to_vec(),
            nodes: segment.nodes.iter().map(|node| node.name.clone()).collect(),
            partitions: u32::MAX,
            joins: JoinMethod::default(),
            hoisted: Vec::new(),
        }));
    }
    if extent == Extent::Tables {
        let is_fed =
            |facts: &TableFacts| flows.feeds.iter().any(|(table, _)| *table == facts.table);
        tables.retain(|facts| is_fed(facts) || !checks.is_empty());
        stages.extend(tables.into_iter().map(load).chain(checks));
    }
    Ok(stages)
}
