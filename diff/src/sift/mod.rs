//! The steps before the join. They drop the rows that they can show to be unchanged.

mod fingerprint;
mod merge;
mod old_rows;
mod sifter;
mod waiting;
mod window;

use lockstep_plan::Result;

pub(crate) use fingerprint::{compare, fetch};
pub(crate) use old_rows::OldRows;
use sifter::Sifter;

use crate::exchange::Outbox;
use crate::job::Sift;
use crate::settle::Output;
use crate::{Side, Task};

pub(crate) fn scan(
    task: &Task,
    index: usize,
    outbox: &mut Outbox,
    output: &mut Output,
) -> Result<()> {
    let Some(stretch) = task.job.stretches.get(index) else { return Ok(()) };
    let mut sifter = Sifter::new(task, stretch, outbox);
    match task.job.sift {
        Sift::Nothing => {
            for side in Side::BOTH {
                let mut reader = sifter.reader(side);
                while let Some(rows) = sifter.next(&mut reader)? {
                    sifter.outbox.rows(side, rows)?;
                }
            }
        }
        Sift::FirstLoad => {
            let mut reader = sifter.reader(Side::New);
            while let Some(rows) = sifter.next(&mut reader)? {
                sifter.note_unjoined(Side::New, &rows)?;
                output.unmatched(Side::New, rows.compact()?)?;
            }
        }
        Sift::Merge => merge::sift(&mut sifter)?,
        Sift::Window => window::sift(&mut sifter)?,
        Sift::Fingerprint => fingerprint::scan(&mut sifter)?,
    }
    sifter.finish(&mut output.report)
}
