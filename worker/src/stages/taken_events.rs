//! What the inspection of a run that reads events tells its later stages.

use lockstep_plan::{Error, ErrorKind, Handle, Result, same_name};
use lockstep_storage::Location;
use lockstep_warehouse::RunName;
use lockstep_warehouse::events::ConsumedEvents;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Attempt;
use super::scratch::run_of;

#[derive(Serialize, Deserialize)]
pub struct TakenEvents {
    pub consumed: ConsumedEvents,
    /// The run has new events that were not screened, so one of them may be what fails it.
    pub has_unscreened: bool,
    /// Which events were left out and why, for the report of each of `tables`.
    pub notes: Vec<String>,
    pub tables: Vec<String>,
}

impl TakenEvents {
    pub fn save(&self, attempt: &Attempt, run: &RunName) -> Result<()> {
        file(attempt, run).write(&serde_json::to_vec(self).map_err(Error::bug)?).map(drop)
    }

    /// Gives `None` for a run that reads no events.
    pub fn load(attempt: &Attempt, run: &RunName) -> Result<Option<Self>> {
        let json = file(attempt, run).read()?;
        json.map(|json| serde_json::from_slice(&json).map_err(Error::conflict)).transpose()
    }
}

fn file(attempt: &Attempt, run: &RunName) -> Location {
    attempt.scratch.folder(run).join("events.json")
}

/// This file asks the plan's next inspection to screen its events. It lies beside the runs'
/// folders, because the folder of the run that failed is removed.
pub fn screening_request(attempt: &Attempt) -> Location {
    attempt.scratch.shared(format_args!("screen.{:016x}", xxh3_64(attempt.run.plan.as_bytes())))
}

/// If a new event may have caused `error`, turns it into a conflict, which starts the run again.
pub fn restart_to_screen(attempt: &Attempt, handle: &Handle, error: Error) -> Error {
    let request = || {
        let taken = TakenEvents::load(attempt, &run_of(handle).ok()?).ok()??;
        taken.has_unscreened.then(|| screening_request(attempt).write(&[]).ok())?
    };
    match error.kind == ErrorKind::Input && request().is_some() {
        true => Error { kind: ErrorKind::Conflict, ..error },
        false => error,
    }
}

/// What a table's report must say of the events that its rows lack.
pub fn notes(attempt: &Attempt, pin: &Handle, table: &str) -> Result<Vec<String>> {
    let taken = TakenEvents::load(attempt, &run_of(pin)?)?;
    let taken = taken.filter(|taken| taken.tables.iter().any(|it| same_name(it, table)));
    Ok(taken.map(|taken| taken.notes).unwrap_or_default())
}
