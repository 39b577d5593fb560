//! `lockstep undo`: takes back a plan's last load, as a run of its own.

use lockstep_plan::Result;
use lockstep_proto::v1::{RunAction, SubmitRunRequest};

use crate::client::ClusterArgs;
use crate::submit::{PlanArgs, request};
use crate::summary;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    /// Show what would be taken back, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    let plan = args.plan.read().await?;
    let request = SubmitRunRequest { dry_run: args.dry_run, ..request(plan, RunAction::Undo) };
    let run = args.cluster.or_embedded(None, terminal, async |it| it.run(&request).await).await?;
    summary::show_result(run, terminal)
}
