//! Runs one task: takes in its shuffled input, and then does its step's work.

use lockstep_plan::Result;

use crate::exchange::{Inbox, ShuffleOutbox};
use crate::join::{ChangeWriter, Joiner};
use crate::{BlockKind, DiffStep, DiffTask, ShuffleBlock, TaskReport, prefilter};

impl DiffTask<'_> {
    /// Runs task number `index` of `step`.
    ///
    /// The blocks of one route must all reach the same task of the next step, and those of one
    /// sender in order. A task takes all of its input before it sends anything.
    pub fn run(
        &self,
        step: DiffStep,
        index: usize,
        input: &mut dyn Iterator<Item = Result<ShuffleBlock>>,
        send: &mut dyn FnMut(Vec<ShuffleBlock>) -> Result<()>,
    ) -> Result<TaskReport> {
        let mut output = ChangeWriter::new(self);
        let mut inbox = Inbox::new(self.spill, self.job.inbox_bytes());
        for block in input {
            let block = block?;
            output.report.bytes_received += block.bytes.len() as u64;
            match block.kind {
                BlockKind::Expired(side) => output.unmatched_block(side, &block)?,
                _ => inbox.put(block)?,
            }
        }
        output.report.bytes_spilled += inbox.spilled();

        let mut outbox = ShuffleOutbox::new(self.job.partitions, self.job.outbox_bytes(), send);
        match step {
            DiffStep::Scan => prefilter::scan(self, index, &mut outbox, &mut output)?,
            DiffStep::Compare if self.job.fingerprint_table.is_some() => {
                prefilter::look_up(self, index, &mut outbox, &mut output)?;
            }
            DiffStep::Compare => prefilter::compare(self, inbox, &mut outbox, &mut output.report)?,
            DiffStep::Fetch => prefilter::fetch(self, inbox, &mut outbox)?,
            DiffStep::Join => Joiner::new(self, &mut output).join_all(inbox)?,
        }
        output.report.bytes_sent = outbox.finish()?;
        output.finish()
    }
}
