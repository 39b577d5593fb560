//! A transactional outbox for the rows that a run adds to files outside the warehouse.
//!
//! The rows are durable here before the commit, and stay until they are in their file, so a later
//! run can deliver what a killed one did not. However many attempts deliver them, they arrive once.

use std::io::{BufRead, Write};

use itertools::Itertools;
use lockstep_plan::{Error, HAS_COMMITTED, Result};
use lockstep_storage::{FileWriter, Location, OpenFile, PinnedFile};
use lockstep_warehouse::{Action, Entry, RunName};
use serde::{Deserialize, Serialize};

use super::Attempt;

const FORMAT: u32 = 1;
const COMPARED_AT_ONCE: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct StoredDeliveries {
    format: u32,
    deliveries: Vec<Delivery>,
}

/// The rows for one file. This is stored, so its fields change only with `FORMAT`.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    /// The name of a file in the run's outbox, which holds `header` and then the rows.
    pub rows: String,
    pub header: String,
    pub target: Location,
    pub replaces: bool,
}

/// The folder with one run's deliveries.
pub struct Outbox {
    run: RunName,
    pub folder: Location,
}

impl Outbox {
    pub fn of(attempt: &Attempt, run: &RunName) -> Self {
        Self { run: run.clone(), folder: attempt.scratch.outboxes().join(run) }
    }

    /// Lists the outboxes of all runs, oldest first.
    fn all(attempt: &Attempt) -> Result<Vec<Self>> {
        let folders = attempt.scratch.outboxes().children()?.into_iter();
        let all =
            folders.filter_map(|folder| Some(Self { run: RunName::parse(folder.name())?, folder }));
        Ok(all.sorted_by_key(|outbox| outbox.run.entry).collect())
    }

    /// Stores the list of the run's deliveries. Of several attempts, the first counts.
    pub fn save(&self, attempt: &Attempt, deliveries: Vec<Delivery>) -> Result<()> {
        // Another attempt may have committed, delivered and removed its own list since.
        if attempt.warehouse.entry(self.run.entry)?.is_some() {
            return Err(Entry::taken(self.run.entry));
        }
        let json = serde_json::to_vec(&StoredDeliveries { format: FORMAT, deliveries })
            .map_err(Error::bug)?;
        self.folder.join("list.json").write_new(json.into()).map(drop)
    }

    fn undelivered(&self) -> Result<Vec<Delivery>> {
        let file = self.folder.join("list.json");
        let Some(json) = file.read()? else { return Ok(Vec::new()) };
        let list = serde_json::from_slice::<StoredDeliveries>(&json).ok().filter(|list| {
            list.format <= FORMAT && list.deliveries.iter().all(|it| !it.rows.contains('/'))
        });
        let list = list.ok_or_else(|| {
            Error::input(format!("{file} is damaged, or from a newer Lockstep")).hint(
                "upgrade Lockstep, or deliver the rows beside it by hand and remove its folder",
            )
        })?;
        let keep = |it: Delivery| Ok(self.marker(&it, "done").pin()?.is_none().then_some(it));
        list.deliveries.into_iter().map(keep).filter_map(Result::transpose).collect()
    }

    fn marker(&self, delivery: &Delivery, name: impl std::fmt::Display) -> Location {
        self.folder.join(format_args!("{}.{name}", delivery.rows))
    }

    /// Gives `None` while the run's ledger entry is still to be written.
    fn has_committed(&self, attempt: &Attempt) -> Result<Option<bool>> {
        let is_own = |it: Entry| it.run == self.run.id && matches!(it.action, Action::Load { .. });
        Ok(attempt.warehouse.entry(self.run.entry)?.map(is_own))
    }

    /// Delivers the rows of a run that has committed.
    pub fn deliver_all(&self) -> Result<()> {
        self.undelivered()?.iter().try_for_each(|delivery| {
            // Starting the run over would add its rows twice.
            self.deliver(delivery).map_err(|error| {
                let target = &delivery.target;
                Error::retry(format!("the run {HAS_COMMITTED} {target} was not written: {error}"))
                    .hint("the plan's next run adds the rows")
            })
        })
    }

    /// Delivers what earlier runs left for `targets`. A plan may write only the files that it names.
    pub fn deliver_overdue(attempt: &Attempt, targets: &[Location]) -> Result<()> {
        for outbox in Self::all(attempt)? {
            if outbox.has_committed(attempt)? != Some(true) {
                continue;
            }
            for delivery in outbox.undelivered()?.iter().filter(|it| targets.contains(&it.target)) {
                let number = outbox.run.entry;
                let within = |error: Error| error.within(format_args!("the rows of run {number}"));
                outbox.deliver(delivery).map_err(within)?;
            }
        }
        Ok(())
    }

    /// Removes each outbox with nothing to deliver. The attempt's own run must not commit later.
    pub fn clean_up(attempt: &Attempt) -> Result<()> {
        for outbox in Self::all(attempt)? {
            let is_done = match outbox.has_committed(attempt)? {
                Some(true) => outbox.undelivered()?.is_empty(),
                Some(false) => true,
                None => outbox.run.id == attempt.run.id,
            };
            if is_done {
                // The list goes first: without their markers, its rows would be delivered again.
                outbox.folder.join("list.json").remove()?;
                outbox.folder.remove()?;
            }
        }
        // This fails, as it should, while the folder still holds an outbox.
        let _ = attempt.scratch.outboxes().local().map(std::fs::remove_dir);
        Ok(())
    }

    fn deliver(&self, delivery: &Delivery) -> Result<()> {
        // Only a clean-up removes the rows, after somebody else has delivered them.
        let Some(rows) = self.folder.join(&delivery.rows).pin()? else { return Ok(()) };
        let (target, old) = (&delivery.target, delivery.file_to_extend()?);
        let (mut line_end, mut skipped, mut size) = ("", 0, rows.size);
        if let Some(old) = &old {
            let kept = old.pinned().size;
            line_end = if old.read(kept - 1..kept)?[..] == *b"\n" { "" } else { "\n" };
            skipped = delivery.header.len() as u64;
            size = (kept + line_end.len() as u64 + rows.size).saturating_sub(skipped);
        }
        if delivery.replaces || !self.has_arrived(delivery, &rows, old.as_ref(), size)? {
            let (rows, mut file) = (rows.open()?, target.create()?);
            old.iter().try_for_each(|old| copy(old.reader(0), &mut file, target))?;
            file.write_all(line_end.as_bytes()).map_err(|error| Error::io(target, &error))?;
            copy(rows.reader(skipped), &mut file, target)?;
            file.finish_durably()?;
        }
        self.marker(delivery, "done").write_new(Default::default()).map(drop)
    }

    /// Each attempt first notes the `size` that it will give the file. So if one wrote the file and
    /// got no further, the next knows where to look for the rows.
    fn has_arrived(
        &self,
        delivery: &Delivery,
        rows: &PinnedFile,
        old: Option<&OpenFile>,
        size: u64,
    ) -> Result<bool> {
        for nth in 0_u32.. {
            let marker = self.marker(delivery, format_args!("size-{nth}"));
            if marker.write_new(size.to_string().into())? {
                break;
            }
            let noted = marker.read()?.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
            let noted = noted.ok_or_else(|| Error::conflict(format!("{marker} has gone")))?;
            if let Some(old) = old
                && ends_at(old, noted, &rows.open()?, delivery.header.len() as u64)?
            {
                return Ok(true);
            }
            if noted == size {
                break;
            }
        }
        Ok(false)
    }
}

impl Delivery {
    /// Opens the target if it has rows that stay. It must start with the same header.
    pub fn file_to_extend(&self) -> Result<Option<OpenFile>> {
        let Self { target, header, replaces, .. } = self;
        let Some(old) = target.pin()?.filter(|old| old.size > 0 && !replaces) else {
            return Ok(None);
        };
        let (old, header) = (old.open()?, header.trim_end_matches(['\r', '\n']));
        let found = old.read(0..header.len() as u64 + 1)?;
        let rest = found.strip_prefix(header.as_bytes());
        if !header.is_empty() && !matches!(rest, Some([] | [b'\r' | b'\n'])) {
            return Err(Error::input(format!("{target} does not start with the header {header}"))
                .hint("move that file away, write to another, or set `replace: true`"));
        }
        Ok(Some(old))
    }
}

/// Whether `file` holds all of `rows` from `start` on, just before `end`.
fn ends_at(file: &OpenFile, end: u64, rows: &OpenFile, start: u64) -> Result<bool> {
    let length = rows.pinned().size.saturating_sub(start);
    let Some(first) = end.checked_sub(length).filter(|_| end <= file.pinned().size) else {
        return Ok(false);
    };
    for from in (0..length).step_by(COMPARED_AT_ONCE as usize) {
        let to = length.min(from + COMPARED_AT_ONCE);
        if file.read(first + from..first + to)? != rows.read(start + from..start + to)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn copy(mut from: impl BufRead, to: &mut FileWriter, target: &Location) -> Result<()> {
    std::io::copy(&mut from, to).map(drop).map_err(|error| Error::io(target, &error))
}
