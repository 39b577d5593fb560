//! What clients ask for: submit and cancel. Each may arrive any number of times.

use lockstep_plan::{Error, ErrorKind};
use lockstep_proto::session::Secrets;

use super::run::{Phase, Run, RunRequest, RunState};
use super::{Notice, Refusal, Scheduler};

/// Ended runs are also pruned past this many stages in all, which bounds the time to take over.
const KEEP_STAGES: usize = 50_000;

impl Scheduler {
    pub(super) fn submit(
        &mut self,
        id: String,
        request: RunRequest,
        secrets: Secrets,
    ) -> Result<String, Refusal> {
        let known = self.runs.iter_mut().find(|run| run.request.request_id == request.request_id);
        if let Some(run) = known {
            if !run.request.is_same(&request) {
                return Err(Refusal::RequestIdTaken(run.id.clone()));
            }
            if !run.has_ended() {
                run.secrets = Ok(secrets);
            }
            return Ok(run.id.clone());
        }
        if self.runs.iter().filter(|run| !run.has_ended()).count() >= self.settings.max_queue {
            return Err(Refusal::QueueFull(self.settings.max_queue));
        }
        let state = RunState {
            number: self.runs.last().map_or(1, |run| run.state.number + 1),
            submitted: self.now,
            started: None,
            round: 1,
            build: self.settings.build.clone(),
            as_of: None,
            phase: Phase::Working,
            measures: Vec::new(),
        };
        let run = Run::new(id.clone(), request, state, Ok(secrets));
        self.decision.save_request(&run);
        self.decision.save_state(&run);
        let plan = run.request.plan.name.clone();
        self.decision.notices.push(Notice::RunSubmitted { run: id.clone(), plan });
        self.runs.push(run);
        Ok(id)
    }

    pub(super) fn cancel(&mut self, id: String) -> Result<String, Refusal> {
        let index = self.find(&id)?;
        let run = &mut self.runs[index];
        match &mut run.state.phase {
            Phase::Working => self.abandon(index, Some(Error::cancelled())),
            Phase::Abandoning { error: Some(error), again }
                if error.kind == ErrorKind::Conflict =>
            {
                (*error, *again) = (Error::cancelled(), false);
                self.decision.save_state(run);
            }
            Phase::Abandoning { .. } | Phase::Ended { .. } => {}
        }
        Ok(id)
    }

    pub(super) fn find(&self, id: &str) -> Result<usize, Refusal> {
        let index = self.runs.iter().rposition(|run| run.id == id);
        index.ok_or_else(|| Refusal::NoSuchRun(id.to_owned()))
    }

    /// Forgets the runs that ended longest ago. The last to end always stays, for its client.
    pub(super) fn prune(&mut self) {
        let ended = self.runs.iter().filter_map(|run| match run.state.phase {
            Phase::Ended { at, .. } => Some((at, run.state.number, run.stages.len())),
            _ => None,
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_unstable();
        let mut stages = 0;
        for (newer, (_, number, count)) in ended.into_iter().rev().enumerate() {
            stages += count;
            if newer > 0 && (newer >= self.settings.keep_runs || stages > KEEP_STAGES) {
                for run in self.runs.extract_if(.., |run| run.state.number == number) {
                    self.decision.delete_run(&run.id);
                }
            }
        }
    }
}
