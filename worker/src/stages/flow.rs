//! Computes some ports of a flow, and saves their rows for later stages.

use std::sync::Arc;

use itertools::Itertools;
use lockstep_plan::{Error, FlowStage, Flowed, Loaded, Port, Result, Written};

use super::Attempt;
use super::handoff::StagedTable;
use super::scratch::run_of;
use crate::engine::WorkerGroup;
use crate::flows::{FlowQuery, Outline, SavedOutput};

/// `written` and `loads` are what the stages that it needs gave.
pub async fn run(
    group: &WorkerGroup,
    attempt: &Arc<Attempt>,
    stage: FlowStage,
    written: Vec<Written>,
    loads: Vec<Loaded>,
) -> Result<Flowed> {
    let (run, own) = (run_of(&stage.pin)?, stage.clone());
    let gather = move |attempt: &Attempt| {
        let mut outline: Outline = attempt.scratch.get(&own.pin)?;
        outline.steps.retain(|step| own.nodes.contains(&step.name));
        let mut repairs = Vec::new();
        for step in outline.steps.iter_mut().filter(|step| step.awaits) {
            let load = loads.iter().find(|load| Some(&load.table) == step.table.as_ref());
            let load =
                load.ok_or_else(|| Error::bug(format!("`{}` lacks its table", step.name)))?;
            let table: StagedTable = attempt.scratch.get(&load.staged)?;
            repairs.extend(table.repaired.map(|_| load.staged.clone()));
            step.source = table.preview;
        }
        let given = written.into_iter().filter(|it| !own.outputs.contains(&it.port));
        let given = given.map(|it| {
            let saved: SavedOutput = attempt.scratch.get(&it.files)?;
            repairs.extend(saved.repairs.clone());
            Ok((it.port, saved))
        });
        let given = given.collect::<Result<_>>()?;
        Ok((outline, given, repairs.into_iter().unique_by(|it| it.0.clone()).collect_vec()))
    };
    let (outline, given, repairs) = attempt.blocking(gather).await?;
    let folder = attempt.scratch.folder(&run).join(format_args!("flow-{}", attempt.name));
    let query = FlowQuery { run: &attempt.run, stage: &stage, outline, given, folder };
    let (saved, flowed) = query.run(group).await?;
    let save = move |attempt: &Attempt| {
        let put = |(number, (port, saved)): (usize, (Port, SavedOutput))| {
            let saved = SavedOutput { repairs: repairs.clone(), ..saved };
            let files =
                attempt.scratch.put(&run, &format!("rows-{}.{number}", attempt.name), &saved)?;
            Ok(Written { port, rows: saved.source.rows, bytes: saved.source.bytes(), files })
        };
        let outputs = stage.outputs.into_iter().zip(saved).enumerate().map(put);
        Ok(Flowed { outputs: outputs.collect::<Result<_>>()?, ..flowed })
    };
    attempt.blocking(save).await
}

/// The rows of a port that an earlier stage wrote.
pub fn saved(attempt: &Attempt, written: &[Written], port: &Port) -> Result<SavedOutput> {
    let found = written.iter().find(|it| it.port == *port);
    attempt.scratch.get(&found.ok_or_else(|| Error::bug(format!("no stage gave `{port}`")))?.files)
}
