//! `lockstep explain`: inspects a plan's data, and shows how a run would go.

use bytesize::ByteSize;
use lockstep_plan::Result;
use lockstep_proto::v1::{RunAction, Stage};
use serde_json::{Value, json};

use crate::client::ClusterArgs;
use crate::objectives::{self, seconds_text};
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
    let request = request(args.plan.read().await?, RunAction::Explain);
    let run = args.cluster.or_embedded(None, terminal, async |it| it.run(&request).await).await?;
    let mut run = succeeded(run)?;
    run.stages.retain(|stage| stage.kind != "abandon");

    let loads: Vec<_> = run.stages.iter().filter(|stage| stage.diff.is_some()).collect();
    let levels = loads.chunk_by(|a, b| a.level == b.level);
    let levels: Vec<Vec<_>> =
        levels.map(|level| level.iter().map(|it| &it.table).collect()).collect();
    let stages: Vec<Value> = run.stages.iter().map(stage_json).collect();
    let object = json!({
        "plan": run.plan,
        "warehouse": run.warehouse,
        "levels": levels,
        "stages": stages,
        "choices": objectives::choices_json(&run),
        "objectives": objectives::objectives_json(&run),
        "traces": objectives::traces_json(&run),
        "estimated_seconds": objectives::seconds(run.estimate),
        "measured_runs": run.measured_runs,
    });
    terminal.show(&object, || {
        let header =
            ["level", "stage", "~rows", "~seconds", "memory", "partitions", "algorithm", "because"];
        let mut parts = vec![table(&header, run.stages.iter().map(row))];
        let flows = run.stages.iter().filter(|it| it.kind == "flow" && it.copy_of.is_none());
        let flows: Vec<_> = flows.map(|it| vec![it.name.clone(), it.nodes.join(", ")]).collect();
        parts.extend((!flows.is_empty()).then(|| table(&["stage", "computes"], flows)));
        parts.extend(objectives::explanation(&run));
        let source = match run.measured_runs {
            0 => "by a rough model; a run measures the real costs".to_owned(),
            1 => "by the costs that one run measured".to_owned(),
            runs => format!("by the costs that {} runs measured", count(runs)),
        };
        parts.push(format!("About {} s, {source}.", seconds_text(run.estimate)));
        parts.join("\n\n")
    })
}

fn row(stage: &Stage) -> Vec<String> {
    let level = if stage.table.is_empty() { String::new() } else { stage.level.to_string() };
    let memory = ByteSize(stage.memory_bytes).to_string();
    let [rows, partitions, algorithm, reason] = match stage.diff.clone() {
        Some(it) => [count(it.new_rows), it.partitions.to_string(), it.algorithm, it.reason],
        None => Default::default(),
    };
    let seconds = seconds_text(stage.estimate);
    vec![level, stage.name.clone(), rows, seconds, memory, partitions, algorithm, reason]
}
