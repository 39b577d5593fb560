//! Where the changes of `lockstep diff` go: a few to the screen, and all to the output file.
//!
//! A diff may start again, so each try writes a file of its own, and only the try whose receipts
//! come back is kept. The sinks of one process find their report by its id.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use arrow::datatypes::Schema;
use lockstep_diff::{ChangeSink, Changes};
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::changes::ChangeColumns;
use crate::examples::{self, ExampleCollector};
use crate::{ChangeFile, Example, RowEncoder, RowFile};

static REPORTS: LazyLock<Mutex<HashMap<ReportId, ReportState>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReportId(Uuid);

struct ReportState {
    out: Option<ChangeFile>,
    examples: usize,
    tries: HashMap<String, (ChangeColumns, RowFile)>,
}

/// Dropping a report removes every unfinished file, and makes sinks that still run fail.
pub struct Report(ReportId);

pub struct Findings {
    pub examples: Vec<Example>,
    /// How many cells of the file were kept from running as formulas.
    pub guarded: u64,
}

#[derive(Serialize, Deserialize)]
struct ReportReceipt {
    try_id: String,
    examples: Vec<Example>,
}

impl Report {
    /// Keeps `examples` rows of each operation. A file that cannot be written is refused at once.
    pub fn new(out: Option<ChangeFile>, examples: usize) -> Result<Self> {
        if let Some(out) = &out {
            drop(out.file.location().create()?);
        }
        let id = ReportId(Uuid::new_v4());
        REPORTS.lock().insert(id, ReportState { out, examples, tries: HashMap::new() });
        Ok(Self(id))
    }

    pub fn id(&self) -> ReportId {
        self.0
    }

    /// Makes the file appear. `receipts` are those of all the sinks of the last try.
    pub fn finish(self, receipts: Vec<Value>) -> Result<Findings> {
        let mut state = REPORTS.lock().remove(&self.0).ok_or_else(Error::cancelled)?;
        let receipts: Vec<ReportReceipt> =
            serde_json::from_value(receipts.into()).map_err(Error::bug)?;
        let mut guarded = 0;
        if state.out.is_some() {
            let last = receipts.first().map(|receipt| &receipt.try_id);
            let last = last.filter(|id| receipts.iter().all(|receipt| receipt.try_id == **id));
            let file = last.and_then(|id| state.tries.remove(id));
            guarded = file.ok_or_else(|| Error::bug("the sinks share no file"))?.1.finish()?;
        }
        let offered = receipts.into_iter().flat_map(|receipt| receipt.examples).collect();
        Ok(Findings { examples: examples::pick(offered, state.examples), guarded })
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        REPORTS.lock().remove(&self.0);
    }
}

impl ReportId {
    /// `unique` is `TRY-TASK`. All the sinks of a try have one schema.
    pub fn open(self, row: &Schema, key: &[usize], unique: &str) -> Result<Box<dyn ChangeSink>> {
        let try_id = unique.rsplit_once('-').map_or(unique, |(id, _)| id).to_owned();
        let mut reports = REPORTS.lock();
        let state = reports.get_mut(&self).ok_or_else(Error::cancelled)?;
        let mut file = None;
        if let Some(out) = &state.out {
            let (columns, shared) = match state.tries.entry(try_id.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let columns = ChangeColumns::new(out, row, key)?;
                    let shared = RowFile::create(&out.file, &columns.schema)?;
                    entry.insert((columns, shared))
                }
            };
            file = Some((columns.clone(), shared.encoder()));
        }
        Ok(Box::new(ReportSink {
            try_id,
            file,
            collector: ExampleCollector::new(key, state.examples),
        }))
    }
}

struct ReportSink {
    try_id: String,
    file: Option<(ChangeColumns, RowEncoder)>,
    collector: ExampleCollector,
}

impl ChangeSink for ReportSink {
    fn write(&mut self, changes: Changes) -> Result<()> {
        self.collector.offer(&changes);
        match &mut self.file {
            Some((columns, encoder)) => encoder.write(&columns.arrange(&changes)?),
            None => Ok(()),
        }
    }

    fn finish(self: Box<Self>) -> Result<Value> {
        if let Some((_, encoder)) = self.file {
            encoder.finish()?;
        }
        let receipt = ReportReceipt { try_id: self.try_id, examples: self.collector.examples };
        serde_json::to_value(receipt).map_err(Error::bug)
    }
}
