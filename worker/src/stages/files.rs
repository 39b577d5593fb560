//! The files that flows write outside the warehouse. Their rows go through the run's [`Outbox`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use lockstep_output::{RowFile, RowFileOptions};
use lockstep_plan::{Error, Handle, Port, Result, Written};
use lockstep_storage::Location;
use lockstep_warehouse::RunName;

use super::handoff::InspectedRun;
use super::outbox::{Delivery, Outbox};
use super::{Attempt, flow};
use crate::flows::{Destination, FlowStep, Outline, SavedOutput};

fn visible_schema(saved: &SavedOutput) -> Result<SchemaRef> {
    let columns = (0..saved.visible()).collect_vec();
    Ok(Arc::new(saved.source.schema().project(&columns).map_err(Error::bug)?))
}

/// Writes the rows in their order. Gives how many cells were kept from running as formulas.
pub fn write_rows(saved: &SavedOutput, out: &RowFileOptions) -> Result<u64> {
    let (columns, schema) = ((0..saved.visible()).collect_vec(), visible_schema(saved)?);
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

/// The files that `steps` write.
pub fn targets(steps: &[FlowStep]) -> Result<Vec<Location>> {
    let destinations = steps.iter().filter_map(|step| step.destination().transpose());
    destinations.map_ok(|it| it.file.location().clone()).collect()
}

/// Fills the run's outbox, just before its commit.
pub fn prepare(attempt: &Attempt, run: &RunName, pin: &Handle, written: &[Written]) -> Result<()> {
    if written.is_empty() {
        return Ok(());
    }
    let Some(flows) = attempt.scratch.get::<InspectedRun>(pin)?.flows else { return Ok(()) };
    let steps = attempt.scratch.get::<Outline>(&flows)?.steps;
    let targets = targets(&steps)?;
    if targets.is_empty() {
        return Ok(());
    }
    // A run may have committed, and been killed, just as this one started.
    Outbox::deliver_overdue(attempt, &targets)?;
    let (outbox, mut deliveries) = (Outbox::of(attempt, run), Vec::new());
    for (number, step) in steps.iter().enumerate() {
        let Some(destination) = step.destination()? else { continue };
        let saved = flow::saved(attempt, written, &Port::main(&step.name))?;
        let rows = outbox.folder.join(format_args!("rows-{}.{number}", attempt.name));
        deliveries
            .push(write_delivery(&saved, &destination, &rows).map_err(|error| step.blame(error))?);
    }
    outbox.save(attempt, deliveries)
}

fn write_delivery(
    saved: &SavedOutput,
    Destination { file, replaces }: &Destination,
    rows: &Location,
) -> Result<Delivery> {
    let target = file.location().clone();
    // What would stop the file from being written must show before the commit.
    drop(target.create()?);
    if target.local().is_some_and(|path| path.is_dir()) {
        return Err(Error::input(format!("{target} is a folder")).hint("name a file"));
    }
    let header = file.header(&*visible_schema(saved)?);
    let delivery = Delivery { rows: rows.name().to_owned(), header, target, replaces: *replaces };
    delivery.file_to_extend()?;
    write_rows(saved, &file.at(rows.clone()).durable())?;
    Ok(delivery)
}
