//! `lockstep run --node`: writes one node's rows to a file. It works in this process, as `diff` does.

use chrono::Utc;
use lockstep_output::RowFileOptions;
use lockstep_plan::{Error, Result, RunContext};
use lockstep_storage::Location;
use lockstep_worker::engine::WorkerGroup;
use lockstep_worker::stages::{export, needs_warehouse};
use serde_json::json;

use super::diff::Scratch;
use super::query::FORMULA_NOTE;
use crate::submit::{PlanArgs, RunArgs};
use crate::terminal::{Terminal, count};

#[derive(clap::Args)]
#[group(skip)]
pub struct NodeArgs {
    /// Only compute this node, NODE.OUTLET or table's rows, and commit nothing
    #[arg(long, value_name = "NAME", requires = "out", conflicts_with_all = ["report", "watch"])]
    pub node: Option<String>,
    /// Write the node's rows to this .parquet, .csv, .tsv or .jsonl file
    #[arg(short, long, value_name = "FILE", requires = "node")]
    out: Option<String>,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, requires = "out")]
    raw_text: bool,
}

pub async fn run(plan: PlanArgs, args: NodeArgs, run: RunArgs, terminal: &Terminal) -> Result<()> {
    if run.cluster.is_given() {
        return Err(Error::input("--node works in this process, not on a cluster")
            .hint("leave out --coordinator, and unset LOCKSTEP_COORDINATOR"));
    }
    let (node, scratch) = (args.node.unwrap_or_default(), Scratch::create()?);
    let mut out = RowFileOptions::new(Location::parse(&args.out.unwrap_or_default())?)?;
    out.raw_text = args.raw_text;
    // The real warehouse is left alone, and its variables need no values, unless the node reads it.
    let empty = scratch.path().join("warehouse").to_string_lossy().into_owned();
    let mut read = plan.read_for(Some(empty.clone()), Some(node.clone())).await?;
    if needs_warehouse(&read, &node)? {
        read = plan.read_for(None, Some(node.clone())).await?;
    }
    lockstep_plan::range::cover_all_time(&mut read);
    let context = RunContext {
        id: uuid::Uuid::new_v4().simple().to_string(),
        plan: read.name.clone(),
        warehouse: read.warehouse.clone().unwrap_or(empty),
        as_of: run.as_of.unwrap_or_else(Utc::now),
        dry_run: true,
        allow_deletes: run.allow_deletes,
        allow_stale: run.allow_stale,
        restate: run.restate,
    };
    let group = WorkerGroup::local(scratch.path().join("spill"), run.memory)?;
    let exported = export(&group, context, read, &node, &out, &Default::default()).await?;
    if exported.guarded > 0 {
        terminal.note(FORMULA_NOTE);
    }
    let text = || format!("Rows written to {}: {}", out.location(), count(exported.rows));
    terminal.show(&json!({"node": node, "written": exported.rows}), text)
}
