//! The steps before the join. They drop the rows that they can show to be unchanged.

mod fingerprint;
mod lookup;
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

pub(crate) fn scan<'o>(
    task: &Task,
    index: usize,
    outbox: &mut Outbox<'o>,
    output: &mut Output<'o>,
) -> Result<()> {
    let Some(mut sifter) = Sifter::new(task, index, outbox, output) else { return Ok(()) };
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
                sifter.output.unmatched(Side::New, rows.compact()?)?;
            }
        }
        Sift::Merge => sifter.each_stretch(merge::sift)?,
        Sift::Window => sifter.each_stretch(window::sift)?,
        Sift::Fingerprint => match &task.job.old_rows {
            Some(table) => lookup::add_old(&mut sifter, index, table)?,
            None => fingerprint::scan(&mut sifter)?,
        },
    }
    sifter.finish()
}

pub(crate) fn look_up<'o>(
    task: &Task,
    index: usize,
    outbox: &mut Outbox<'o>,
    output: &mut Output<'o>,
) -> Result<()> {
    match (Sifter::new(task, index, outbox, output), &task.job.old_rows) {
        (Some(mut sifter), Some(table)) => lookup::look_up_new(&mut sifter, index, table),
        _ => Ok(()),
    }
}
