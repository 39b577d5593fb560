//! Takes out of ended runs what may quote a row, when keys are erased from their warehouse.
//!
//! This comes before the erasure's commit, so that no kill can leave it undone, and again after it.

use lockstep_plan::{Output, REDACTED, may_quote_a_row};

use super::run::{Action, Phase, StageStatus};
use super::{Scheduler, StateWrite};

impl Scheduler {
    /// Does nothing unless the run at `index` is an erasure.
    pub(super) fn redact_earlier_runs(&mut self, index: usize) {
        let request = &self.runs[index].request;
        if request.action != Action::Erase || request.dry_run {
            return;
        }
        let warehouse = request.plan.warehouse.clone();
        for run in self.runs.iter_mut().filter(|run| run.request.plan.warehouse == warehouse) {
            let Phase::Ended { error, .. } = &mut run.state.phase else { continue };
            if let Some(error) = error {
                error.redact();
                self.decision.save_state(run);
            }
            let mut changed = Vec::new();
            for (id, stage) in &mut run.stages {
                if let Some(error) = &mut stage.last_error {
                    error.redact();
                    changed.push(*id);
                }
                if let StageStatus::Done { output: Output::Loaded(loaded), .. } = &mut stage.status
                {
                    for note in loaded.notes.iter_mut().filter(|note| may_quote_a_row(note)) {
                        REDACTED.clone_into(note);
                        changed.push(*id);
                    }
                }
            }
            changed.dedup();
            changed.into_iter().for_each(|id| self.decision.save_stage(run, id));
        }
        self.decision.writes.push(StateWrite::Purge);
    }
}
