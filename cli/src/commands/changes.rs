//! `lockstep changes`: the rows that one run changed in one table, reported as a diff is.

use std::process::ExitCode;

use lockstep_plan::{Algorithm, Result};
use lockstep_warehouse::changed_rows;

use super::{diff, feed, ledger};
use crate::blocking;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or bucket of Delta tables, or a PostgreSQL URL
    warehouse: String,
    /// One of the run's tables
    table: String,
    /// A number from `lockstep ledger` [default: the newest run]
    #[arg(long, value_name = "NUMBER")]
    run: Option<u64>,
    /// Give the changes of the stored rows, with each version and all of Lockstep's own columns
    #[arg(long, conflicts_with = "report")]
    stored: bool,
    /// Give those of every run after this one, up to --run; 0 is before the first
    #[arg(long, value_name = "NUMBER", requires = "stored")]
    since: Option<u64>,
    #[command(flatten)]
    output: diff::Output,
    #[command(flatten)]
    tuning: diff::Tuning,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<ExitCode> {
    let Args { warehouse, table, run, stored, since, output, tuning } = args;
    if stored {
        let request = feed::Request { warehouse, table, since, last: run };
        return feed::run(request, &output, &tuning, terminal).await;
    }
    let scratch = diff::Scratch::create()?;
    let staged = scratch.path().join("inputs").into();
    let opened = blocking(move || {
        let (warehouse, entry) = ledger::open(&warehouse, run)?;
        let names = entry.loads.iter().map(|load| load.table.as_str());
        let load = entry.load(&table).ok_or_else(|| ledger::no_table(&table, &entry, names))?;
        Ok(diff::OpenedPair {
            title: format!("{} in run {} of {}", load.table, entry.number, warehouse.label()),
            pair: changed_rows(&*warehouse, &entry, &load.table, &staged)?,
            algorithm: Algorithm::Auto,
            unchanged: Some(load.counts.unchanged),
        })
    });
    diff::compare(opened, &output, &tuning, &scratch, terminal).await
}
