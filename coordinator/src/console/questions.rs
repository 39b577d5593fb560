//! Puts a person's question about a warehouse to a worker, beside the scheduler.
//!
//! A question travels as a stage does, so the worker holds it to the same connections. While its
//! asker waits, its reports are kept from the scheduler. After that the scheduler sees an attempt
//! that it does not know, and has the worker forget it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::Utc;
use lockstep_plan::{
    Assignment, Error, Output, Plan, Progress, Question, Result, RunContext, Work,
};
use lockstep_proto::session::{AttemptId, Heartbeat, Order, Report, Secrets, Start};
use lockstep_proto::v1::{Worker, WorkerState};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use uuid::Uuid;

use crate::leader::Session;

/// Answers take memory that the scheduler does not count, so they get little and take turns.
const MEMORY: u64 = 128 << 20;
const AT_ONCE: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Questions {
    /// By the worker's id.
    lines: Mutex<HashMap<String, Weak<Line>>>,
    turns: Semaphore,
}

/// The way to one worker. Its session owns it, so its askers hear when the session ends.
pub struct Line {
    session: Session,
    askers: Mutex<BTreeMap<AttemptId, oneshot::Sender<Result<Output>>>>,
}

impl Default for Questions {
    fn default() -> Self {
        Self { lines: Mutex::default(), turns: Semaphore::new(AT_ONCE) }
    }
}

impl Questions {
    pub fn line(session: &Session) -> Arc<Line> {
        Arc::new(Line { session: session.clone(), askers: Mutex::default() })
    }

    /// Takes the answers out of a heartbeat that came over `line`.
    pub fn overhear(&self, line: &Arc<Line>, heartbeat: &mut Heartbeat) {
        let mut lines = self.lines.lock();
        if lines.insert(heartbeat.worker.id.clone(), Arc::downgrade(line)).is_none() {
            lines.retain(|_, line| line.strong_count() > 0);
        }
        drop(lines);
        let mut askers = line.askers.lock();
        askers.retain(|_, asker| !asker.is_closed());
        heartbeat.attempts.retain(|id, report| {
            if let Report::Ended(_) = report
                && let Some(asker) = askers.remove(id)
                && let Report::Ended(answer) =
                    std::mem::replace(report, Report::Running(Progress::default()))
            {
                let _ = asker.send(answer);
            }
            !askers.contains_key(id)
        });
    }

    /// The answer of the least busy of `workers`, as JSON.
    pub async fn ask(
        &self,
        workers: &[Worker],
        plan: &Plan,
        question: Question,
        confined: bool,
    ) -> Result<String> {
        let run = RunContext {
            id: format!("question-{}", Uuid::new_v4().simple()),
            plan: plan.name.clone(),
            warehouse: plan.warehouse.clone().unwrap_or_default(),
            as_of: Utc::now(),
            dry_run: true,
            allow_deletes: false,
            allow_stale: false,
        };
        let assignment = Assignment {
            run,
            stage: 0,
            attempt: 1,
            work: Work::Answer(question),
            inputs: Vec::new(),
            memory: MEMORY,
            cores: None,
            peers: Vec::new(),
        };
        let start = Start { assignment, secrets: Secrets::default(), confined };
        let answer = async {
            let _turn = self.turns.acquire().await;
            let answer = self.send(workers, start)?.await;
            answer.map_err(|_| Error::retry("the worker left before it answered"))?
        };
        match tokio::time::timeout(TIMEOUT, answer).await {
            Ok(Ok(Output::Answered(json))) => Ok(json),
            Ok(Ok(_)) => Err(Error::bug("a question got a stage's output")),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::input(format!("no answer came in {} s", TIMEOUT.as_secs()))
                .hint("`lockstep changes WAREHOUSE TABLE` has no time limit")),
        }
    }

    pub(crate) fn send(
        &self,
        workers: &[Worker],
        start: Start,
    ) -> Result<oneshot::Receiver<Result<Output>>> {
        let ready = workers.iter().filter(|worker| worker.state() == WorkerState::Ready);
        let line = ready
            .min_by_key(|worker| worker.stages)
            .and_then(|worker| self.lines.lock().get(&worker.id)?.upgrade())
            .ok_or_else(|| {
                Error::retry("only workers read tables, and none is ready")
                    .hint("start one with `lockstep worker`")
            })?;
        let (asker, answer) = oneshot::channel();
        line.askers.lock().insert(AttemptId::of(&start.assignment), asker);
        let _ = line.session.send(Order::Start(Box::new(start)));
        Ok(answer)
    }
}
