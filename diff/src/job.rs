//! One try at a diff: its steps, its ranges and its budgets. Every task gets the same job.

use std::sync::Arc;

use lockstep_plan::{Algorithm, Choice, Result, WindowOverflow};
use serde::{Deserialize, Serialize};

use crate::rebalance::Progress;
use crate::sift::OldRows;
use crate::stretch::Stretch;
use crate::{Report, Side, Snapshots, align};

/// A larger aging buffer is no faster: rows that moved further are cheaper to fingerprint.
pub(crate) const DEFAULT_WINDOW: u64 = 64 << 20;

/// With more doubted hashes than this, it is cheaper to join everything.
pub(crate) const MAX_DOUBTED: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WindowSettings {
    /// The size of each aging buffer. By default it follows the memory budget.
    pub bytes: Option<u64>,
    pub overflow: WindowOverflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    /// Reads a stretch of both snapshots, and sifts it.
    Scan,
    /// Joins the fingerprints of some partitions, and asks for the rows that differ. In one
    /// process, looks up new rows instead.
    Compare,
    /// Reads the rows that were asked for.
    Fetch,
    /// Joins the rows of some partitions, and writes their changes.
    Settle,
}

/// What a scan does before it partitions rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sift {
    Nothing,
    /// There are no old rows, so each new one is an insert.
    FirstLoad,
    Merge,
    Window,
    Fingerprint,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub(crate) sift: Sift,
    pub(crate) partitions: u32,
    pub(crate) window: WindowSettings,
    /// For each task.
    pub(crate) memory: u64,
    pub(crate) stretches: Vec<Stretch>,
    /// Sorted key hashes that an earlier try met too often. Their rows skip the sift.
    pub(crate) doubted: Vec<u64>,
    pub(crate) hash_mask: u64,
    #[serde(skip)]
    pub(crate) old_rows: Option<Arc<OldRows>>,
    /// Of each stretch, if tasks may take from each other's.
    #[serde(skip)]
    pub(crate) progress: Option<Arc<[Progress]>>,
}

impl Job {
    /// Cuts the snapshots into a stretch for each of `tasks`, which may each use `memory` bytes.
    pub fn new(
        snapshots: &dyn Snapshots,
        choice: &Choice,
        window: WindowSettings,
        tasks: usize,
        memory: u64,
    ) -> Result<Self> {
        let sift = match choice.algorithm {
            Algorithm::Fingerprint if snapshots.splits(Side::Old) > 0 => Sift::Fingerprint,
            // The other sifts would doubt every repeated key, and start again.
            _ if snapshots.layout().latest_by.is_some() => Sift::Nothing,
            _ if snapshots.splits(Side::Old) == 0 => Sift::FirstLoad,
            Algorithm::Merge => Sift::Merge,
            Algorithm::Window => Sift::Window,
            _ => Sift::Nothing,
        };
        let stretches = match sift {
            // Only one sender's parcels arrive in order, which emitted rows must.
            Sift::Window if window.overflow == WindowOverflow::Emit => align::even(snapshots, 1),
            Sift::Merge | Sift::Window => align::aligned(snapshots, tasks)?,
            _ => align::even(snapshots, tasks),
        };
        Ok(Self {
            sift,
            partitions: choice.partitions.max(1),
            window,
            memory,
            stretches,
            doubted: Vec::new(),
            hash_mask: !0,
            old_rows: None,
            progress: None,
        })
    }

    /// For a job whose tasks all run in this process, once. The old snapshot has about `rows` rows.
    #[must_use]
    pub fn in_one_process(self, snapshots: &dyn Snapshots, rows: u64) -> Self {
        if matches!(self.sift, Sift::Merge | Sift::Window) && self.stretches.len() > 1 {
            let progress = self.stretches.iter().copied().map(Progress::new).collect();
            return Self { progress: Some(progress), ..self };
        }
        // Keys that are meant to repeat would spoil the table.
        if self.sift != Sift::Fingerprint || snapshots.layout().latest_by.is_some() {
            return self;
        }
        let room = (self.memory / 8 * 5).saturating_mul(self.stretches.len() as u64);
        Self {
            old_rows: OldRows::new(rows, snapshots.splits(Side::Old), room).map(Arc::new),
            ..self
        }
    }

    /// Keeps only these bits of every key hash, so that tests can force collisions.
    #[must_use]
    pub fn with_hash_mask(self, hash_mask: u64) -> Self {
        Self { hash_mask, ..self }
    }

    pub fn steps(&self) -> &'static [Step] {
        match self.sift {
            Sift::Fingerprint if self.old_rows.is_some() => {
                &[Step::Scan, Step::Compare, Step::Settle]
            }
            Sift::Fingerprint => &[Step::Scan, Step::Compare, Step::Fetch, Step::Settle],
            _ => &[Step::Scan, Step::Settle],
        }
    }

    /// The job to run in this one's place, if its answer cannot be trusted.
    ///
    /// A sift keeps only a hash of each key that it drops. A hash met twice is a duplicate key or
    /// a collision, and only the join can tell which.
    pub fn again(&self, report: &Report) -> Option<Self> {
        if report.doubted.is_empty() && !self.old_rows.as_deref().is_some_and(OldRows::is_spoiled) {
            return None;
        }
        let mut job = Self { old_rows: None, progress: None, ..self.clone() };
        job.doubted.extend(&report.doubted);
        job.doubted.sort_unstable();
        job.doubted.dedup();
        if job.doubted.len() >= MAX_DOUBTED {
            (job.sift, job.doubted) = (Sift::Nothing, Vec::new());
        }
        Some(job)
    }

    pub(crate) fn window_bytes(&self) -> usize {
        self.window.bytes.unwrap_or((self.memory / 16).min(DEFAULT_WINDOW)) as usize
    }

    /// What a task gathers before it sends.
    pub(crate) fn outbox_bytes(&self) -> usize {
        (self.memory / 16).min(16 << 20) as usize
    }

    /// What a task keeps of what it received, before it spills.
    pub(crate) fn inbox_bytes(&self) -> usize {
        let table =
            self.old_rows.as_ref().map_or(0, |table| table.bytes() / self.stretches.len() as u64);
        (self.memory / 2).min(self.memory / 4 * 3 - table) as usize
    }

    /// The most that one join takes in. It copies its rows twice.
    pub(crate) fn join_bytes(&self) -> usize {
        (self.memory / 12).min(256 << 20) as usize
    }
}
