//! One core's share of one step.

use std::path::Path;

use lockstep_plan::Result;

use crate::{ChangeSink, DiffJob, OuterJoin, Snapshots};

pub struct DiffTask<'a> {
    pub job: &'a DiffJob,
    pub snapshots: &'a dyn Snapshots,
    pub join: &'a dyn OuterJoin,
    /// Called at most once, and only if the task finds a change.
    pub open_sink: &'a dyn Fn() -> Result<Box<dyn ChangeSink>>,
    /// Is called with the number of rows read, and often even with none. An error stops the task.
    pub advance: &'a dyn Fn(u64) -> Result<()>,
    /// The folder for spill files. They have no names, so even a kill leaves none.
    pub spill: &'a Path,
}
