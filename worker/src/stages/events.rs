//! Keeps an event that a plan cannot take from stopping its runs.
//!
//! A run first takes every event. If a row then fails it, the run starts again, and this time its
//! inspection [screens](super::screening) the events. It does so for as long as any is set aside.

use std::sync::Arc;

use lockstep_plan::{Error, ErrorKind, Handle, Inspection, Plan, Result, same_name};
use lockstep_storage::Location;
use lockstep_warehouse::RunName;
use lockstep_warehouse::events::Intake;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::scratch::run_of;
use super::screening::{Screened, screen};
use super::{Attempt, inspect};
use crate::engine::Team;
use crate::flows::{Graph, Outline};

/// What inspection tells the later stages of a run that reads events.
#[derive(Serialize, Deserialize)]
struct Taken {
    intake: Intake,
    /// The last run's intake was another.
    is_new: bool,
    is_screened: bool,
    /// For the report of each of `tables`.
    notes: Vec<String>,
    tables: Vec<String>,
}

fn taken_file(attempt: &Attempt, run: &RunName) -> Location {
    attempt.scratch.folder(run).join("events.json")
}

fn taken(attempt: &Attempt, run: &RunName) -> Result<Option<Taken>> {
    let json = taken_file(attempt, run).read()?;
    json.map(|json| serde_json::from_slice(&json).map_err(Error::conflict)).transpose()
}

/// It lies beside the runs' folders, and so outlasts the round that failed.
fn screening_request(attempt: &Attempt) -> Location {
    attempt.scratch.shared(format_args!("screen.{:016x}", xxh3_64(attempt.run.plan.as_bytes())))
}

pub async fn inspect(
    team: &Team,
    attempt: &Arc<Attempt>,
    plan: &Plan,
    graph: Graph,
) -> Result<Inspection> {
    if graph.streams().is_empty() {
        return inspect::run(attempt, graph).await;
    }
    let recall = |attempt: &Attempt| {
        let request = screening_request(attempt);
        let is_requested = request.pin()?.map(|_| request.remove()).transpose()?.is_some();
        Ok((Intake::last(&*attempt.warehouse, &attempt.run.plan)?, is_requested))
    };
    let ((last, is_requested), tables) =
        (attempt.blocking(recall).await?, graph.tables_of_events());
    let plain = match is_requested || !last.set_aside.is_empty() {
        true => None,
        false => match inspect::run(attempt, graph).await {
            // An event may not fit a column whose type has changed.
            Err(error) if error.kind == ErrorKind::Input => None,
            other => Some(other?),
        },
    };
    let (inspection, screened) = match plain {
        Some(inspection) => (inspection, None),
        None => {
            let screened = screen(team, &attempt.run, plan).await?;
            let graph = Graph::new(plan, None)?.taking(|stream| screened.intake.selection(stream));
            let again = Attempt::new(attempt.run.clone(), format!("{}.screened", attempt.name))?;
            (inspect::run(&again, graph).await?, Some(screened))
        }
    };
    let save = move |attempt: &Attempt| {
        let is_screened = screened.is_some();
        let Screened { intake, notes } = match screened {
            Some(screened) => screened,
            None => Screened { intake: all_pinned(attempt, &inspection)?, notes: Vec::new() },
        };
        for note in &notes {
            match tables[..] {
                // No table's report will show it.
                [] => eprintln!("note: {}", note.escape_debug()),
                _ => tracing::warn!(plan = attempt.run.plan, "{}", note.escape_debug()),
            }
        }
        let taken = Taken { is_new: intake != last, intake, is_screened, notes, tables };
        let json = serde_json::to_vec(&taken).map_err(Error::bug)?;
        taken_file(attempt, &run_of(&inspection.pin)?).write(&json)?;
        Ok(inspection)
    };
    attempt.blocking(save).await
}

fn all_pinned(attempt: &Attempt, inspection: &Inspection) -> Result<Intake> {
    let mut intake = Intake::default();
    let Some(flows) = &inspection.flows.pin else { return Ok(intake) };
    for step in attempt.scratch.get::<Outline>(flows)?.steps {
        if let Some((stream, source)) = step.stream().zip(step.source) {
            // Of two nodes that read one stream, the first has seen no more than the second.
            intake.counts.entry(stream).or_insert(source.rows);
        }
    }
    Ok(intake)
}

/// Has the run start again if an event may have caused `error`.
pub fn suspect(attempt: &Attempt, handle: &Handle, error: Error) -> Error {
    let is_worth_it = || {
        let taken = taken(attempt, &run_of(handle).ok()?).ok()??;
        (taken.is_new && !taken.is_screened).then_some(())?;
        screening_request(attempt).write(&[]).ok()
    };
    match error.kind == ErrorKind::Input && is_worth_it().is_some() {
        true => Error { kind: ErrorKind::Conflict, ..error },
        false => error,
    }
}

/// What a table's report must say of the events that its rows lack.
pub fn notes(attempt: &Attempt, pin: &Handle, table: &str) -> Result<Vec<String>> {
    let taken = taken(attempt, &run_of(pin)?)?;
    let taken = taken.filter(|taken| taken.tables.iter().any(|it| same_name(it, table)));
    Ok(taken.map(|taken| taken.notes).unwrap_or_default())
}

/// For a run that has committed. Without this record, the next run takes its events for new ones.
pub fn record(attempt: &Attempt, run: &RunName) {
    let record = || match taken(attempt, run)?.filter(|taken| taken.is_new) {
        Some(taken) => taken.intake.record(&*attempt.warehouse, &attempt.run.plan),
        None => Ok(()),
    };
    record().unwrap_or_else(|error| tracing::warn!("the run's events were not recorded: {error}"));
}
