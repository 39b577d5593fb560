//! One try at a diff: its steps, scan ranges and memory budgets. Every task gets the same job.

use std::sync::Arc;

use lockstep_plan::{Algorithm, Choice, Result, WindowOverflow};
use serde::{Deserialize, Serialize};

use crate::align::DEFAULT_WINDOW;
use crate::fingerprint_table::FingerprintTable;
use crate::scan_range::{RemainingRange, ScanRange};
use crate::{Side, Snapshots, TaskReport, align};

/// The page cache holds spilled blocks as quickly as new memory would, and gives way to other programs.
const MAX_INBOX_BYTES: u64 = 160 << 20;
/// With more suspect hashes than this, it is cheaper to join everything.
pub(crate) const MAX_SUSPECT_HASHES: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WindowSettings {
    /// The size of each aging buffer. By default it follows the memory budget.
    pub bytes: Option<u64>,
    pub overflow: WindowOverflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DiffStep {
    /// Reads a range of both snapshots, and prefilters it.
    Scan,
    /// Joins the fingerprints of some partitions, and asks for the rows that differ. With a
    /// fingerprint table, it looks up the new rows instead.
    Compare,
    /// Reads the rows that were asked for.
    Fetch,
    /// Joins the rows of some partitions, and writes their changes.
    Join,
}

/// How a scan drops unchanged rows before it partitions the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Prefilter {
    Nothing,
    /// There are no old rows, so each new one is an insert.
    FirstLoad,
    Merge,
    Window,
    Fingerprint,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiffJob {
    pub(crate) prefilter: Prefilter,
    pub(crate) partitions: u32,
    pub(crate) window: WindowSettings,
    /// The bytes that each task may use.
    pub(crate) memory: u64,
    pub(crate) ranges: Vec<ScanRange>,
    /// The sorted key hashes that an earlier try met more than once. Their rows skip the prefilter.
    pub(crate) suspect_hashes: Vec<u64>,
    pub(crate) hash_mask: u64,
    #[serde(skip)]
    pub(crate) fingerprint_table: Option<Arc<FingerprintTable>>,
    /// What is left of each range, if idle tasks may take over work from others.
    #[serde(skip)]
    pub(crate) remaining: Option<Arc<[RemainingRange]>>,
}

impl DiffJob {
    /// Divides the snapshots into a range for each of `tasks`, which may each use `memory` bytes.
    pub fn new(
        snapshots: &dyn Snapshots,
        choice: &Choice,
        window: WindowSettings,
        tasks: usize,
        memory: u64,
    ) -> Result<Self> {
        let prefilter = match choice.algorithm {
            Algorithm::Fingerprint if snapshots.splits(Side::Old) > 0 => Prefilter::Fingerprint,
            // The other prefilters would find every repeated key suspect, and start again.
            _ if snapshots.layout().latest_by.is_some() => Prefilter::Nothing,
            _ if snapshots.splits(Side::Old) == 0 => Prefilter::FirstLoad,
            Algorithm::Merge => Prefilter::Merge,
            Algorithm::Window => Prefilter::Window,
            _ => Prefilter::Nothing,
        };
        let ranges = match prefilter {
            // Emitted rows must arrive in order, which only one sender's blocks do.
            Prefilter::Window if window.overflow == WindowOverflow::Emit => {
                align::even(snapshots, 1)
            }
            Prefilter::Merge | Prefilter::Window => align::aligned(snapshots, tasks)?,
            _ => align::even(snapshots, tasks),
        };
        Ok(Self {
            prefilter,
            partitions: choice.partitions.max(1),
            window,
            memory,
            ranges,
            suspect_hashes: Vec::new(),
            hash_mask: !0,
            fingerprint_table: None,
            remaining: None,
        })
    }

    /// Lets the tasks share memory. They must all run in this process, once. The old snapshot has
    /// about `rows` rows.
    #[must_use]
    pub fn in_one_process(self, snapshots: &dyn Snapshots, rows: u64) -> Self {
        if matches!(self.prefilter, Prefilter::Merge | Prefilter::Window) && self.ranges.len() > 1 {
            let remaining = self.ranges.iter().copied().map(RemainingRange::new).collect();
            return Self { remaining: Some(remaining), ..self };
        }
        // Keys that are meant to repeat would invalidate the fingerprint table.
        if self.prefilter != Prefilter::Fingerprint || snapshots.layout().latest_by.is_some() {
            return self;
        }
        let room = (self.memory / 8 * 5).saturating_mul(self.ranges.len() as u64);
        Self {
            fingerprint_table: FingerprintTable::new(rows, snapshots.splits(Side::Old), room)
                .map(Arc::new),
            ..self
        }
    }

    /// Keeps only these bits of every key hash, so that tests can force collisions.
    #[must_use]
    pub fn with_hash_mask(self, hash_mask: u64) -> Self {
        Self { hash_mask, ..self }
    }

    pub fn steps(&self) -> &'static [DiffStep] {
        use DiffStep::*;
        match self.prefilter {
            Prefilter::Fingerprint if self.fingerprint_table.is_some() => &[Scan, Compare, Join],
            Prefilter::Fingerprint => &[Scan, Compare, Fetch, Join],
            _ => &[Scan, Join],
        }
    }

    /// The job to run in this one's place, if its answer cannot be trusted.
    ///
    /// A prefilter keeps only a hash of each key that it drops. A hash met twice is a duplicate key
    /// or a collision, and only the join can tell which.
    pub fn again(&self, report: &TaskReport) -> Option<Self> {
        if report.suspect_hashes.is_empty()
            && !self.fingerprint_table.as_deref().is_some_and(FingerprintTable::is_invalid)
        {
            return None;
        }
        let mut job = Self { fingerprint_table: None, remaining: None, ..self.clone() };
        job.suspect_hashes.extend(&report.suspect_hashes);
        job.suspect_hashes.sort_unstable();
        job.suspect_hashes.dedup();
        if job.suspect_hashes.len() >= MAX_SUSPECT_HASHES {
            (job.prefilter, job.suspect_hashes) = (Prefilter::Nothing, Vec::new());
        }
        Some(job)
    }

    pub(crate) fn window_bytes(&self) -> usize {
        self.window.bytes.unwrap_or((self.memory / 16).min(DEFAULT_WINDOW)) as usize
    }

    /// The bytes that a task buffers before it sends.
    pub(crate) fn outbox_bytes(&self) -> usize {
        (self.memory / 16).min(16 << 20) as usize
    }

    /// The bytes of shuffled input that a task holds before it spills.
    pub(crate) fn inbox_bytes(&self) -> usize {
        let table = self
            .fingerprint_table
            .as_ref()
            .map_or(0, |table| table.bytes() / self.ranges.len() as u64);
        (self.memory / 2).min(self.memory / 4 * 3 - table).min(MAX_INBOX_BYTES) as usize
    }

    /// The most bytes that one join takes in. A join copies its rows twice.
    pub(crate) fn join_bytes(&self) -> usize {
        (self.memory / 12).min(256 << 20) as usize
    }
}
