//! `lockstep explain`: inspects a plan's data, and shows how a run would go.

use bytesize::ByteSize;
use lockstep_plan::Result;
use lockstep_proto::v1::{RunAction, Stage};
use serde_json::{Value, json};

use crate::client::ClusterArgs;
use crate::submit::{PlanArgs, request};
use crate::summary::{stage_json, succeeded};
use crate::terminal::{Terminal, count, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    let request = request(args.plan.read(terminal).await?, RunAction::Explain);
    let run = args.cluster.or_embedded(None, terminal, async |it| it.run(&request).await).await?;
    let mut run = succeeded(run)?;
    run.stages.retain(|stage| stage.kind != "abandon");

    let loads: Vec<_> = run.stages.iter().filter(|stage| stage.diff.is_some()).collect();
    let levels = loads.chunk_by(|a, b| a.level == b.level);
    let levels: Vec<Vec<_>> =
        levels.map(|level| level.iter().map(|it| &it.table).collect()).collect();
    let stages: Vec<Value> = run.stages.iter().map(stage_json).collect();
    let object =
        json!({"plan": run.plan, "warehouse": run.warehouse, "levels": levels, "stages": stages});
    terminal.show(&object, || {
        let header = ["level", "stage", "~rows", "memory", "partitions", "algorithm", "because"];
        table(&header, run.stages.iter().map(row))
    })
}

fn row(stage: &Stage) -> Vec<String> {
    let level = if stage.table.is_empty() { String::new() } else { stage.level.to_string() };
    let memory = ByteSize(stage.memory_bytes).to_string();
    let [rows, partitions, algorithm, reason] = match stage.diff.clone() {
        Some(it) => [count(it.new_rows), it.partitions.to_string(), it.algorithm, it.reason],
        None => Default::default(),
    };
    vec![level, stage.name.clone(), rows, memory, partitions, algorithm, reason]
}
