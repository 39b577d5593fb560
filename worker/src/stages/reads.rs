//! Opens the reads of a plan's flows. Like a table, each remembers how it was read the last time.

use lockstep_plan::{Read, Result};
use lockstep_sources::Expected;
use lockstep_sources::source::TypedSource;
use lockstep_warehouse::{Export, ReadState};

use super::Attempt;
use super::open::LedgerPosition;
use super::sources::{Input, open_files};
use crate::flows::FlowStep;

pub struct OpenedRead {
    pub rows: TypedSource,
    /// What the ledger is to remember.
    pub state: ReadState,
    pub is_from_files: bool,
}

/// The types that the read's node declares count as those of its options.
pub fn open(
    attempt: &Attempt,
    base: &LedgerPosition,
    step: &FlowStep,
    read: &Read,
    input: Input,
) -> Result<OpenedRead> {
    let mut options = read.options.clone();
    for column in &step.schemata.output {
        if let Some(kind) = column.kind {
            options.types.entry(column.name.clone()).or_insert(kind);
        }
    }
    let last =
        base.head.as_ref().and_then(|head| head.reads.get(&attempt.run.plan)?.get(&step.name));
    let last = last.cloned().unwrap_or_default();
    let columns = &last.reading.column_names();
    let mut source = match input {
        Input::Files(location) => {
            let expected = Expected { columns, ..Expected::default() };
            open_files(attempt, &location, expected, &options, &attempt.scratch.folder(&base.run))?
        }
        Input::Extracted { source, .. } => *source,
    };
    // A source without columns takes the declared ones.
    if !source.column_names().is_empty() {
        source.add_absent_columns(columns, &last.reading);
    }
    let had = |column: &str| last.reading.has_column(column);
    let export = Export::of_source(&source)?.check_read(&attempt.run, &last.export, had)?;
    let is_from_files = source.delivery.is_some();
    let (rows, reading) = TypedSource::infer_with(source, &options, last.reading)?;
    Ok(OpenedRead { rows, state: ReadState { reading, export }, is_from_files })
}
