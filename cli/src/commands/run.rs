//! `lockstep run`: brings a warehouse in step with its sources.

use lockstep_plan::Result;
use lockstep_worker::engine::state_folder;

use super::node::{self, NodeArgs};
use super::watch::watch_plan;
use crate::report::ReportArgs;
use crate::submit::{PlanArgs, RunArgs, run_plan};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    node: NodeArgs,
    /// Keep running it, as its freshness, cycle or schedule says, until Ctrl-C
    #[arg(long, conflicts_with_all = ["as_of", "restate", "dry_run", "node", "report"])]
    watch: bool,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    if args.node.node.is_some() {
        return node::run(args.plan, args.node, args.run, terminal).await;
    }
    let mut plan = args.plan.read().await?;
    if plan.warehouse.is_none() && plan.targets()?.is_empty() {
        // A plan that only writes files still needs a ledger, to write them once.
        plan.warehouse = Some(state_folder()?.join("files").to_string_lossy().into_owned());
    }
    if args.watch {
        return watch_plan(plan, args.run, terminal).await;
    }
    run_plan(plan, args.run, args.report, terminal).await
}
