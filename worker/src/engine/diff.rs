//! Leads a diff, and repeats it if a guessed type or a suspect key hash makes its answer unsafe.

use std::collections::BTreeMap;

use lockstep_diff::{DiffJob, DiffStats, TaskReport, WindowSettings};
use lockstep_plan::{Algorithm, Choice, ErrorKind, Result, WorkerShare};
use lockstep_sources::source::Pair;

use super::wire::TaskEvent;
use super::work::{DiffWork, QueryWork};
use super::worker_group::missing_results;
use super::{Sink, WorkerGroup};
use crate::blocking;

#[derive(Clone)]
pub struct DiffRequest {
    pub pair: Pair,
    pub choice: Choice,
    pub window: WindowSettings,
    pub sink: Sink,
}

pub struct DiffOutcome {
    /// The pair, with the types in which the changes were written. They may be wider than guessed.
    pub pair: Pair,
    pub stats: DiffStats,
    /// The receipts of the sinks that were given changes. A first load's are in the order of its
    /// rows.
    pub receipts: Vec<serde_json::Value>,
    /// Each worker's part, summed over all tries.
    pub shares: Vec<WorkerShare>,
}

type Shares = BTreeMap<String, WorkerShare>;

impl WorkerGroup {
    pub async fn diff(&self, mut diff: DiffRequest) -> Result<DiffOutcome> {
        let mut shares = Shares::new();
        let mut result = self.diff_as_typed(&diff, &mut shares).await;
        let types_are_suspect = result
            .as_ref()
            .map_or_else(|e| e.kind == ErrorKind::Input, |report| report.spelling_differs);
        if types_are_suspect && diff.pair.is_guessed() {
            let guessed = diff.pair.clone();
            let surveyed = blocking(move || guessed.fully_profiled()).await?;
            let guessed = std::mem::replace(&mut diff.pair, surveyed);
            if !diff.pair.confirms(&guessed) {
                result = self.diff_as_typed(&diff, &mut shares).await;
            }
        }
        let TaskReport { stats, mut receipts, .. } = result?;
        if receipts.is_empty() && diff.sink.is_always_opened() {
            let (sink, pair) = (diff.sink, diff.pair.clone());
            receipts.push(
                blocking(move || sink.open(&pair, &format!("{}-0", try_id()))?.finish()).await?,
            );
        }
        Ok(DiffOutcome { pair: diff.pair, stats, receipts, shares: shares.into_values().collect() })
    }

    async fn diff_as_typed(&self, diff: &DiffRequest, shares: &mut Shares) -> Result<TaskReport> {
        let placement = self.placement(diff.choice.partitions as usize)?;
        let (tasks, memory) = (placement.tasks(), self.memory_per_task(&placement));
        let DiffRequest { pair, mut choice, window, .. } = diff.clone();
        choice.partitions = choice.partitions.next_multiple_of(tasks as u32);
        let is_local = placement.workers.is_empty();
        let mut job = blocking(move || {
            let snapshots = pair.reader();
            let job = DiffJob::new(&snapshots, &choice, window, tasks, memory)?;
            Ok(if is_local { job.in_one_process(&snapshots, pair.old_rows()) } else { job })
        })
        .await?;
        loop {
            {
                let mut progress = self.progress.lock();
                progress.total = progress.done + diff.pair.rows();
            }
            let work = QueryWork::Diff(Box::new(DiffWork {
                pair: diff.pair.clone(),
                job: job.clone(),
                sort_merge: diff.choice.algorithm == Algorithm::Merge,
                sink: diff.sink.clone(),
                try_id: try_id(),
            }));
            let report =
                gather(self.run(&placement, work).await?, tasks * job.steps().len(), shares)?;
            match job.again(&report) {
                Some(again) => job = again,
                None => return Ok(report),
            }
        }
    }
}

/// Adds up the reports of all `tasks`.
fn gather(events: Vec<TaskEvent>, tasks: usize, shares: &mut Shares) -> Result<TaskReport> {
    let mut reports = BTreeMap::new();
    for event in events {
        let TaskEvent::Ended { step, task, worker, bytes_read, report } = event else { continue };
        let share = shares
            .entry(worker.clone())
            .or_insert(WorkerShare { worker, ..WorkerShare::default() });
        share.add(WorkerShare {
            worker: String::new(),
            partitions: report.partitions,
            rows_read: report.rows_read,
            bytes_read,
            bytes_shuffled: report.bytes_sent,
            bytes_spilled: report.bytes_spilled,
        });
        reports.insert((step, task), *report);
    }
    let (ended, mut total) = (reports.len(), TaskReport::default());
    reports.into_values().for_each(|report| total.add(report));
    if ended == tasks && total.bytes_sent == total.bytes_received {
        Ok(total)
    } else {
        Err(missing_results())
    }
}

fn try_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
