//! The stages of a run: inspect, load, check, and then commit or abandon.
//!
//! Any attempt may be repeated, on any worker. It writes only files of its own, and only the commit
//! changes what readers see.

mod check;
mod commit;
mod inspect;
mod load;
mod scratch;
mod sink;
mod sources;

use std::sync::Arc;

use lockstep_plan::{Assignment, Error, Output, Result, RunContext, Work};
use lockstep_stores::warehouse::{self, Warehouse};

use self::scratch::{Busy, Scratch};
pub use self::sink::{TableChore, TableSink};
use crate::engine::Team;

pub async fn run(team: &Team, assignment: Assignment) -> Result<Output> {
    let Assignment { run, stage, attempt, work, inputs, memory, .. } = assignment;
    let warehouse = warehouse::open(&run.warehouse)?;
    let scratch = Scratch::new(&*warehouse)?;
    let attempt = Arc::new(Attempt { run, name: format!("{stage}.{attempt}"), warehouse, scratch });
    let loads = inputs.into_iter().filter_map(|input| match input {
        Output::Loaded(loaded) => Some(loaded),
        _ => None,
    });
    let loads: Vec<_> = loads.collect();
    let (handle, outcome) = match work {
        Work::Inspect { tables } => return inspect::run(&attempt, tables).await,
        Work::Commit { pin } => {
            return attempt.blocking(move |attempt| commit::commit(attempt, &pin, &loads)).await;
        }
        Work::Undo { pin } => return attempt.blocking(move |it| commit::undo(it, &pin)).await,
        Work::Abandon { pin } => {
            Busy::wait(&attempt.run.id).await;
            return attempt.blocking(move |attempt| commit::abandon(attempt, pin.as_ref())).await;
        }
        Work::Load { table, pin, choice } => {
            let outcome = load::run(team, &attempt, &table, &pin, choice).await;
            (Some(pin), outcome.map_err(|error| in_table(&table, error)))
        }
        Work::Check { table } => {
            let handle = loads.first().map(|load| load.staged.clone());
            (handle, attempt.blocking(move |it| check::run(it, &table, &loads, memory)).await)
        }
    };
    match (outcome, handle) {
        (Err(error), Some(handle)) => {
            attempt.blocking(move |attempt| Err(commit::explain(attempt, &handle, error))).await
        }
        (outcome, _) => outcome,
    }
}

struct Attempt {
    run: RunContext,
    /// Unique within the run.
    name: String,
    warehouse: Arc<dyn Warehouse>,
    scratch: Scratch,
}

impl Attempt {
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (attempt, busy) = (self.clone(), Busy::new(&self.run.id));
        let work = move || {
            let _busy = busy;
            work(&attempt)
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::bug)?
    }
}

fn in_table(table: &str, error: Error) -> Error {
    error.within(format_args!("table {table}"))
}
