//! A stream as files that are numbered from 1, without gaps. Whoever creates the next has appended.

use lockstep_plan::Result;

use lockstep_storage::Location;
use lockstep_warehouse::events::Log;

/// So many batches are copied to one file, which spares a reader opening each. The originals stay:
/// a slow writer could otherwise take one's number again.
const BUNDLE: u64 = 256;

pub struct Folder(pub Location);

impl Folder {
    fn batch(&self, number: u64) -> Location {
        self.0.join(format_args!("{number:012}.jsonl"))
    }

    fn bundle(&self, first: u64) -> Location {
        self.0.join(format_args!("{first:012}-{:012}.jsonl", first + BUNDLE - 1))
    }

    /// By doubling and halving, since a listing would grow with the stream.
    fn first_free(&self) -> Result<u64> {
        let (mut taken, mut free) = (0, 1);
        while self.batch(free).pin()?.is_some() {
            (taken, free) = (free, free * 2);
        }
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            *(if self.batch(middle).pin()?.is_some() { &mut taken } else { &mut free }) = middle;
        }
        Ok(free)
    }

    fn write_bundle(&self, first: u64) -> Result<()> {
        let mut bytes = Vec::new();
        for number in first..first + BUNDLE {
            let Some(batch) = self.batch(number).read()? else { return Ok(()) };
            bytes.extend(batch);
        }
        self.bundle(first).write_new(bytes.into()).map(drop)
    }
}

impl Log for Folder {
    fn append(&self, batch: String) -> Result<()> {
        let (batch, mut number) = (bytes::Bytes::from(batch), self.first_free()?);
        while !self.batch(number).write_new(batch.clone())? {
            number = self.first_free()?.max(number + 1);
        }
        if number % BUNDLE == 0
            && let Err(error) = self.write_bundle(number + 1 - BUNDLE)
        {
            tracing::warn!("events were stored, but not bundled: {error}");
        }
        Ok(())
    }

    fn last(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.batch(self.first_free()? - 1).read()?.map(Vec::from))
    }

    fn read(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut number = 1;
        loop {
            let bundle = if number % BUNDLE == 1 { self.bundle(number).read()? } else { None };
            let (piece, count) = match bundle {
                Some(bundle) => (Some(bundle), BUNDLE),
                None => (self.batch(number).read()?, 1),
            };
            let Some(piece) = piece else { return Ok(()) };
            each(&piece)?;
            number += count;
        }
    }
}
