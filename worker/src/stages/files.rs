//! The files that flows write outside the warehouse.
//!
//! Each is made whole in scratch before the commit, and put in its place after it. Doing that twice
//! changes nothing, so any attempt that finds the run committed may finish the job.

use std::io::{BufRead, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use lockstep_plan::{Error, Handle, Port, Result, Written};
use lockstep_stores::output::{RowFile, RowFileOptions};
use lockstep_stores::storage::{FileWriter, Location, PinnedFile};
use lockstep_stores::warehouse::RunName;
use serde::{Deserialize, Serialize};

use super::{Attempt, flow};
use crate::flows::{Destination, Outline, Saved};

/// What inspection leaves for the commit.
#[derive(Serialize, Deserialize)]
pub struct Ends {
    pub flows: Option<Handle>,
    pub reads: lockstep_stores::warehouse::ReadStates,
}

/// Writes the rows in their order. Gives how many cells were kept from running as formulas.
pub fn write_rows(saved: &Saved, out: &RowFileOptions) -> Result<u64> {
    let columns = (0..saved.visible()).collect_vec();
    let schema = Arc::new(saved.source.schema().project(&columns).map_err(Error::bug)?);
    let file = RowFile::create(out, &schema)?;
    let mut encoder = file.encoder();
    for split in 0..saved.source.splits() {
        saved.source.read(split, &columns, false, |_, arrays| {
            encoder.write(&RecordBatch::try_new(schema.clone(), arrays).map_err(Error::bug)?)
        })?;
    }
    encoder.finish()?;
    file.finish()
}

fn list(attempt: &Attempt, run: &RunName) -> Location {
    attempt.scratch.folder(run).join("files.json")
}

/// Makes each file as it is to be. Of several attempts the first counts, since a later one could
/// find the rows added already.
pub fn prepare(attempt: &Attempt, run: &RunName, pin: &Handle, written: &[Written]) -> Result<()> {
    if written.is_empty() {
        return Ok(());
    }
    let Some(flows) = attempt.scratch.get::<Ends>(pin)?.flows else { return Ok(()) };
    let mut made = Vec::new();
    for (number, step) in attempt.scratch.get::<Outline>(&flows)?.steps.iter().enumerate() {
        let Some(destination) = step.destination()? else { continue };
        let saved = flow::saved(attempt, written, &Port::main(&step.name))?;
        let folder =
            attempt.scratch.folder(run).join(format_args!("file-{}.{number}", attempt.name));
        let whole = compose(&saved, &destination, &folder).map_err(|error| step.blame(error))?;
        made.push((whole, destination.file.location().clone()));
    }
    list(attempt, run).write_new(serde_json::to_vec(&made).map_err(Error::bug)?.into()).map(drop)
}

fn compose(
    saved: &Saved,
    Destination { file, replaces }: &Destination,
    folder: &Location,
) -> Result<PinnedFile> {
    let (place, added) = (file.location(), folder.join("added"));
    // What would stop the file from being written must show before the commit.
    drop(place.create()?);
    if place.local().is_some_and(|path| path.is_dir()) {
        return Err(Error::input(format!("{place} is a folder")).hint("name a file"));
    }
    write_rows(saved, &file.at(added.clone()))?;
    let added = added.pin()?.ok_or_else(|| Error::conflict(format!("{added} has gone")))?;
    let Some(old) = place.pin()?.filter(|old| old.size > 0 && !replaces) else { return Ok(added) };

    let (failed, mut rows) = (|error| Error::io(place, &error), added.open()?.reader(0));
    let (old, mut header) = (old.open()?, Vec::new());
    if file.has_header() {
        rows.read_until(b'\n', &mut header).map_err(failed)?;
        let found = old.read(0..header.len() as u64 + 1)?;
        if found.split(|byte| b"\r\n".contains(byte)).next() != Some(header.trim_ascii_end()) {
            let wanted = String::from_utf8_lossy(header.trim_ascii_end());
            return Err(Error::input(format!("{place} does not start with the header {wanted}"))
                .hint("write to another file, or set `replace: true`"));
        }
    }
    let (mut whole, size) = (folder.join("whole").create()?, old.pinned().size);
    let line_end = if old.read(size - 1..size)?[..] == *b"\n" { "" } else { "\n" };
    copy(old.reader(0), &mut whole, place)?;
    whole.write_all(line_end.as_bytes()).map_err(failed)?;
    copy(rows, &mut whole, place)?;
    whole.finish()
}

fn copy(mut from: impl BufRead, to: &mut FileWriter, place: &Location) -> Result<()> {
    std::io::copy(&mut from, to).map(drop).map_err(|error| Error::io(place, &error))
}

/// For a run that has committed.
pub fn publish(attempt: &Attempt, run: &RunName) -> Result<()> {
    let Some(json) = list(attempt, run).read()? else { return Ok(()) };
    let made: Vec<(PinnedFile, Location)> = serde_json::from_slice(&json).map_err(Error::bug)?;
    made.iter().try_for_each(|(whole, place)| {
        let put = || {
            let mut file = place.create()?;
            copy(whole.open()?.reader(0), &mut file, place)?;
            file.finish_durably().map(drop)
        };
        // Starting the run over would add its rows twice.
        put().map_err(|error| {
            Error::retry(format!("the run has committed, but {place} was not written: {error}"))
        })
    })
}
