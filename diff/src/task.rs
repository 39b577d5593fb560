//! One core's share of one step.

use std::path::Path;

use lockstep_plan::Result;

use crate::exchange::{Inbox, Outbox};
use crate::settle::{Output, Settler};
use crate::{ChangeSink, Job, OuterJoin, Parcel, Report, Snapshots, Step, sift};

pub struct Task<'a> {
    pub job: &'a Job,
    pub snapshots: &'a dyn Snapshots,
    pub join: &'a dyn OuterJoin,
    /// Called at most once, and only if the task finds a change.
    pub open_sink: &'a dyn Fn() -> Result<Box<dyn ChangeSink>>,
    /// Told of the rows read, and often even if there are none. An error stops the task.
    pub advance: &'a dyn Fn(u64) -> Result<()>,
    /// The folder for spill files. They have no names, so even a kill leaves none.
    pub spill: &'a Path,
}

impl Task<'_> {
    /// Runs task number `index` of `step`.
    ///
    /// Parcels of one route must all reach the same task of the next step, and those of one sender
    /// in order. A task takes all of its input before it sends anything.
    pub fn run(
        &self,
        step: Step,
        index: usize,
        input: &mut dyn Iterator<Item = Result<Parcel>>,
        send: &mut dyn FnMut(Vec<Parcel>) -> Result<()>,
    ) -> Result<Report> {
        let mut output = Output::new(self);
        let mut inbox = Inbox::new(self.spill, self.job.inbox_bytes());
        for parcel in input {
            let parcel = parcel?;
            output.report.bytes_received += parcel.bytes.len() as u64;
            match parcel.content {
                crate::Content::Expired(side) => output.unmatched_parcel(side, &parcel)?,
                _ => inbox.put(parcel)?,
            }
        }
        output.report.bytes_spilled += inbox.spilled();

        let mut outbox = Outbox::new(self.job.partitions, self.job.outbox_bytes(), send);
        match step {
            Step::Scan => sift::scan(self, index, &mut outbox, &mut output)?,
            Step::Compare if self.job.old_rows.is_some() => {
                sift::look_up(self, index, &mut outbox, &mut output)?;
            }
            Step::Compare => sift::compare(self, inbox, &mut outbox, &mut output.report)?,
            Step::Fetch => sift::fetch(self, inbox, &mut outbox)?,
            Step::Settle => Settler::new(self, &mut output).settle_all(inbox)?,
        }
        output.report.bytes_sent = outbox.finish()?;
        output.finish()
    }
}
