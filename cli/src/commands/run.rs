//! `lockstep run`: brings a warehouse in step with its sources.

use lockstep_plan::Result;

use crate::submit::{PlanArgs, RunArgs, run_plan};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    run_plan(args.plan.read(terminal).await?, args.run, terminal).await
}
