//! Rows that a run owes to files outside the warehouse.
//!
//! They are durable here before the commit, and stay until they are in their file, so a later run
//! can deliver what a killed one did not. Any number of attempts may deliver them: they arrive once.

use std::io::{BufRead, Write};

use itertools::Itertools;
use lockstep_plan::{Error, Result};
use lockstep_storage::{FileWriter, Location, OpenFile, PinnedFile};
use lockstep_warehouse::{Action, Entry, RunName};
use serde::{Deserialize, Serialize};

use super::Attempt;

const FORMAT: u32 = 1;
const COMPARED_AT_ONCE: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct List {
    format: u32,
    deliveries: Vec<Delivery>,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    /// The name of a file in the run's outbox, which holds `header` and then the rows.
    pub rows: String,
    pub header: String,
    pub place: Location,
    pub replaces: bool,
}

/// One run's folder.
pub struct Outbox {
    run: RunName,
    pub folder: Location,
}

impl Outbox {
    pub fn of(attempt: &Attempt, run: &RunName) -> Self {
        Self { run: run.clone(), folder: attempt.scratch.outboxes().join(run) }
    }

    /// Oldest first.
    fn all(attempt: &Attempt) -> Result<Vec<Self>> {
        let folders = attempt.scratch.outboxes().children()?.into_iter();
        let all =
            folders.filter_map(|folder| Some(Self { run: RunName::parse(folder.name())?, folder }));
        Ok(all.sorted_by_key(|outbox| outbox.run.entry).collect())
    }

    /// Of several attempts, the first counts.
    pub fn fill(&self, attempt: &Attempt, deliveries: Vec<Delivery>) -> Result<()> {
        // Another attempt may have committed, delivered and removed its own list since.
        if attempt.warehouse.entry(self.run.entry)?.is_some() {
            return Err(Entry::taken(self.run.entry));
        }
        let json = serde_json::to_vec(&List { format: FORMAT, deliveries }).map_err(Error::bug)?;
        self.folder.join("list.json").write_new(json.into()).map(drop)
    }

    fn undelivered(&self) -> Result<Vec<Delivery>> {
        let file = self.folder.join("list.json");
        let Some(json) = file.read()? else { return Ok(Vec::new()) };
        let list = serde_json::from_slice::<List>(&json).ok().filter(|list| {
            list.format <= FORMAT && list.deliveries.iter().all(|it| !it.rows.contains('/'))
        });
        let list = list.ok_or_else(|| {
            Error::input(format!("{file} is damaged, or from a newer Lockstep")).hint(
                "upgrade Lockstep, or deliver the rows beside it by hand and remove its folder",
            )
        })?;
        let keep = |it: Delivery| Ok(self.mark(&it, "done").pin()?.is_none().then_some(it));
        list.deliveries.into_iter().map(keep).filter_map(Result::transpose).collect()
    }

    fn mark(&self, delivery: &Delivery, name: impl std::fmt::Display) -> Location {
        self.folder.join(format_args!("{}.{name}", delivery.rows))
    }

    /// `None` while its entry is still to be written.
    fn has_committed(&self, attempt: &Attempt) -> Result<Option<bool>> {
        let is_own = |it: Entry| it.run == self.run.id && matches!(it.action, Action::Load { .. });
        Ok(attempt.warehouse.entry(self.run.entry)?.map(is_own))
    }

    /// For a run that has committed.
    pub fn deliver_all(&self) -> Result<()> {
        self.undelivered()?.iter().try_for_each(|delivery| {
            // Starting the run over would add its rows twice.
            self.deliver(delivery).map_err(|error| {
                let place = &delivery.place;
                Error::retry(format!("the run has committed, but {place} was not written: {error}"))
                    .hint("the plan's next run adds the rows")
            })
        })
    }

    /// Delivers what committed runs owe to `places`. A plan has leave to write only its own files.
    pub fn catch_up(attempt: &Attempt, places: &[Location]) -> Result<()> {
        for outbox in Self::all(attempt)? {
            if outbox.has_committed(attempt)? != Some(true) {
                continue;
            }
            for delivery in outbox.undelivered()?.iter().filter(|it| places.contains(&it.place)) {
                let number = outbox.run.entry;
                let within = |error: Error| error.within(format_args!("the rows of run {number}"));
                outbox.deliver(delivery).map_err(within)?;
            }
        }
        Ok(())
    }

    /// Removes each outbox that owes nothing. This attempt's own run must be past committing.
    pub fn clean_up(attempt: &Attempt) -> Result<()> {
        for outbox in Self::all(attempt)? {
            let is_spent = match outbox.has_committed(attempt)? {
                Some(true) => outbox.undelivered()?.is_empty(),
                Some(false) => true,
                None => outbox.run.id == attempt.run.id,
            };
            if is_spent {
                // The list goes first: without their marks, its rows would be delivered again.
                outbox.folder.join("list.json").remove()?;
                outbox.folder.remove()?;
            }
        }
        // Fails, as it should, while anything is left in it.
        let _ = attempt.scratch.outboxes().local().map(std::fs::remove_dir);
        Ok(())
    }

    fn deliver(&self, delivery: &Delivery) -> Result<()> {
        // Only a clean-up removes the rows, after somebody else has delivered them.
        let Some(rows) = self.folder.join(&delivery.rows).pin()? else { return Ok(()) };
        let (place, old) = (&delivery.place, delivery.file_to_extend()?);
        let (mut line_end, mut skipped, mut size) = ("", 0, rows.size);
        if let Some(old) = &old {
            let kept = old.pinned().size;
            line_end = if old.read(kept - 1..kept)?[..] == *b"\n" { "" } else { "\n" };
            skipped = delivery.header.len() as u64;
            size = (kept + line_end.len() as u64 + rows.size).saturating_sub(skipped);
        }
        if delivery.replaces || !self.has_arrived(delivery, &rows, old.as_ref(), size)? {
            let (rows, mut file) = (rows.open()?, place.create()?);
            old.iter().try_for_each(|old| copy(old.reader(0), &mut file, place))?;
            file.write_all(line_end.as_bytes()).map_err(|error| Error::io(place, &error))?;
            copy(rows.reader(skipped), &mut file, place)?;
            file.finish_durably()?;
        }
        self.mark(delivery, "done").write_new(Default::default()).map(drop)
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
            let mark = self.mark(delivery, format_args!("size-{nth}"));
            if mark.write_new(size.to_string().into())? {
                break;
            }
            let noted = mark.read()?.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
            let noted = noted.ok_or_else(|| Error::conflict(format!("{mark} has gone")))?;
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
    /// What the file holds and keeps, if anything. It must have the same header.
    pub fn file_to_extend(&self) -> Result<Option<OpenFile>> {
        let Self { place, header, replaces, .. } = self;
        let Some(old) = place.pin()?.filter(|old| old.size > 0 && !replaces) else {
            return Ok(None);
        };
        let (old, header) = (old.open()?, header.trim_end_matches(['\r', '\n']));
        let found = old.read(0..header.len() as u64 + 1)?;
        let rest = found.strip_prefix(header.as_bytes());
        if !header.is_empty() && !matches!(rest, Some([] | [b'\r' | b'\n'])) {
            return Err(Error::input(format!("{place} does not start with the header {header}"))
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

fn copy(mut from: impl BufRead, to: &mut FileWriter, place: &Location) -> Result<()> {
    std::io::copy(&mut from, to).map(drop).map_err(|error| Error::io(place, &error))
}
