//! `query --live`: tables as a run of a plan would leave them now, with the events that no run has loaded yet.

use std::fs::File;
use std::path::{Path, PathBuf};

use chrono::Utc;
use lockstep_output::RowFileOptions;
use lockstep_plan::range::cover_all_time;
use lockstep_plan::{Error, Node, Operator, Result, RunContext, Settings, same_name};
use lockstep_storage::{Location, TableFile};
use lockstep_warehouse::Rows;
use lockstep_worker::engine::WorkerGroup;
use lockstep_worker::stages::{Screened, export, screen};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::blocking;
use crate::submit::locate;
use crate::terminal::{Terminal, printable};

const NODE: &str = "the live table";

/// Takes the tables that the plan loads out of `names`, and computes them into `scratch`.
pub async fn compute(
    plan: PathBuf,
    warehouse: &str,
    names: &mut Vec<String>,
    group: &WorkerGroup,
    scratch: &Path,
    terminal: &Terminal,
) -> Result<Vec<(String, Rows)>> {
    let warehouse = locate(warehouse)?;
    let mut plan = blocking(move || lockstep_formats::read_plan(&plan, Some(&warehouse))).await?;
    cover_all_time(&mut plan);
    let loaded: Vec<_> = plan.targets()?.into_iter().map(|it| it.apply.table.clone()).collect();
    let is_loaded = |name: &mut String| loaded.iter().any(|table| same_name(table, name));
    let as_of = Utc::now();
    let context = || RunContext {
        id: uuid::Uuid::new_v4().simple().to_string(),
        plan: plan.name.clone(),
        warehouse: plan.warehouse.clone().unwrap_or_default(),
        as_of,
        dry_run: true,
        allow_deletes: false,
        allow_stale: false,
        restate: false,
    };
    // Every table is computed from the same events, however many more are pushed meanwhile.
    let Screened { consumed, notes } = screen(group, &context(), &plan).await?;
    notes.iter().for_each(|note| terminal.note(printable(&format!("note: {note}"))));
    let mut tables = Vec::new();
    for name in names.extract_if(.., is_loaded) {
        let mut plan = plan.clone();
        let settings = Settings::default().with("table", &*name).with("versions", "all");
        plan.nodes.push(Node::new(NODE, Operator::activity("warehouse", settings)));
        let file = scratch.join(format!("live-{}.parquet", tables.len()));
        let out = RowFileOptions::new(file.clone().into())?;
        export(group, context(), plan, NODE, &out, &consumed).await?;
        tables.push((name, rows_in(&file)?));
    }
    Ok(tables)
}

fn rows_in(path: &Path) -> Result<Rows> {
    let file = File::open(path).map_err(|error| Error::io(path.display(), &error))?;
    let metadata = ArrowReaderMetadata::load(&file, Default::default()).map_err(Error::bug)?;
    let files = TableFile::whole(Location::from(path).pin()?);
    Ok(Rows { schema: metadata.schema().clone(), files })
}
