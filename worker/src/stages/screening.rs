//! Finds the events that a plan cannot take, by dry runs over halves of them.
//!
//! Only new events and those set aside are suspects. One that a run has taken is never left out
//! again: if it fails now, a source or the plan has changed, and the run must say so.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_plan::{ErrorKind, Plan, Result, RunContext};
use lockstep_warehouse::events::{ConsumedEvents, EventSelection, EventStream, SetAsideEvent};

use super::Attempt;
use super::dry_run::{Through, compute, in_dry_run};
use crate::engine::WorkerGroup;
use crate::flows::FlowGraph;

/// Each event that is found costs several dry runs, so one run looks for no more than these.
const MAX_NEW: usize = 50;
const MAX_RETRIED: usize = 5;
const MAX_NOTES: usize = 10;

#[derive(Default)]
pub struct Screened {
    pub consumed: ConsumedEvents,
    /// Which events are left out and why, in words for people.
    pub notes: Vec<String>,
}

/// The index of a stream among those of the plan, and an event's number in that stream.
type EventPosition = (usize, u64);

struct Screening<'a> {
    group: &'a WorkerGroup,
    run: &'a RunContext,
    plan: &'a Plan,
    /// Each stream's name, and the ids of its events.
    streams: Vec<(String, Vec<String>)>,
    /// The suspects that have not passed.
    left_out: BTreeSet<EventPosition>,
    /// Why the plan cannot take all events, once that is known.
    failure_of_all: Option<String>,
}

/// The events that the plan's last run took or set aside.
pub(super) fn last_consumed(attempt: &Attempt) -> Result<ConsumedEvents> {
    let head = attempt.warehouse.head()?;
    Ok(head.and_then(|mut head| head.events.remove(&attempt.run.plan)).unwrap_or_default())
}

/// Decides which events a run of `plan` would take now.
pub async fn screen(group: &WorkerGroup, run: &RunContext, plan: &Plan) -> Result<Screened> {
    let names = FlowGraph::new(plan, None)?.streams();
    if names.is_empty() {
        return Ok(Screened::default());
    }
    let read = move |attempt: &Attempt| {
        // This comes first, so that the streams hold every event that it counts.
        let last = last_consumed(attempt)?;
        let ids = |name: String| EventStream::ids(&*attempt.warehouse, &name).map(|it| (name, it));
        Ok((names.into_iter().map(ids).collect::<Result<Vec<_>>>()?, last))
    };
    let (streams, last) = Attempt::new(run.clone(), "screen".to_owned())?.blocking(read).await?;
    let (mut new, mut reasons, mut old) = (Vec::new(), BTreeMap::new(), Vec::new());
    for (at, (name, ids)) in streams.iter().enumerate() {
        let count = ids.len() as u64;
        // A stream that is shorter than it was has been started afresh.
        let taken = last.counts.get(name).filter(|taken| **taken <= count).unwrap_or(&0);
        new.extend((*taken..count).map(|number| (at, number)));
    }
    for SetAsideEvent { stream, number, reason } in last.set_aside {
        let at =
            streams.iter().position(|(name, ids)| *name == stream && number < ids.len() as u64);
        if let Some(event) = at.map(|at| (at, number)).filter(|it| new.binary_search(it).is_err()) {
            old.push(event);
            reasons.insert(event, reason);
        }
    }
    let left_out = old.iter().chain(&new).copied().collect();
    let mut screening = Screening { group, run, plan, streams, left_out, failure_of_all: None };

    let (mut aside, mut waiting) = (Vec::new(), &new[..0]);
    let all = [&old[..], &new].concat();
    if !all.is_empty() && screening.try_with(&all).await?.is_some() {
        let new_ones_pass = screening.try_with(&new).await?.is_none();
        if new_ones_pass || (!new.is_empty() && screening.try_with(&[]).await?.is_none()) {
            if !new_ones_pass {
                waiting = screening.bisect(&new, MAX_NEW, &mut aside).await?;
            }
            let untried = screening.bisect(&old, MAX_RETRIED, &mut aside).await?.len();
            // The events that were not tried go first in the next run.
            old.drain(..old.len() - untried);
        }
        // Otherwise no event is to blame, and the run will fail by itself.
        let untried = old.iter().filter_map(|event| reasons.remove_entry(event));
        aside.splice(..0, untried);
    }
    Ok(screening.outcome(aside, waiting))
}

impl Screening<'_> {
    /// Makes a dry run that also takes `events`. Gives why it failed, or else keeps them in.
    async fn try_with(&mut self, events: &[EventPosition]) -> Result<Option<String>> {
        let mut left_out = self.left_out.clone();
        events.iter().for_each(|event| _ = left_out.remove(event));
        if left_out.is_empty() && self.failure_of_all.is_some() {
            return Ok(self.failure_of_all.clone());
        }
        let graph = FlowGraph::new(self.plan, None)?.taking(|stream| {
            let at = self.streams.iter().position(|(name, _)| name == stream)?;
            let without = left_out.range((at, 0)..(at + 1, 0)).map(|(_, number)| *number);
            Some(EventSelection {
                count: self.streams[at].1.len() as u64,
                without: without.collect(),
            })
        });
        // Only the real run is judged by the guards against a partial or an old snapshot.
        let id = uuid::Uuid::new_v4().simple().to_string();
        let run = RunContext { id, allow_deletes: true, allow_stale: true, ..self.run.clone() };
        match in_dry_run(run, |attempt| compute(self.group, attempt, graph, Through::Tables)).await
        {
            Ok(_) => self.left_out = left_out,
            Err(error) if error.kind == ErrorKind::Input => {
                if left_out.is_empty() {
                    self.failure_of_all = Some(error.message.clone());
                }
                return Ok(Some(error.message));
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Takes in the `suspects` that pass, in their order, and adds up to `most` others to `aside`.
    /// Gives the suspects that it did not get to.
    async fn bisect<'e>(
        &mut self,
        suspects: &'e [EventPosition],
        most: usize,
        aside: &mut Vec<(EventPosition, String)>,
    ) -> Result<&'e [EventPosition]> {
        let (mut rest, mut length, enough) = (suspects, suspects.len(), aside.len() + most);
        while !rest.is_empty() && aside.len() < enough {
            let (tried, after) = rest.split_at(length.clamp(1, rest.len()));
            match (self.try_with(tried).await?, tried) {
                (None, _) => (rest, length) = (after, tried.len() * 2),
                (Some(reason), [event]) => {
                    aside.push((*event, reason));
                    rest = after;
                }
                (Some(_), _) => length = tried.len() / 2,
            }
        }
        Ok(rest)
    }

    fn outcome(&self, aside: Vec<(EventPosition, String)>, waiting: &[EventPosition]) -> Screened {
        let counts = self.streams.iter().enumerate().map(|(at, (name, ids))| {
            let first_waiting = waiting.iter().find(|event| event.0 == at);
            (name.clone(), first_waiting.map_or(ids.len() as u64, |event| event.1))
        });
        let note = |((at, number), reason): &(EventPosition, String)| {
            let (stream, ids) = &self.streams[*at];
            let id = &ids[*number as usize];
            format!("event `{id}` of the stream `{stream}` is set aside until it passes: {reason}")
        };
        let mut notes: Vec<_> = aside.iter().rev().take(MAX_NOTES).rev().map(note).collect();
        let describe = |((at, number), reason): (EventPosition, String)| SetAsideEvent {
            stream: self.streams[at].0.clone(),
            number,
            reason,
        };
        let set_aside: Vec<_> = aside.into_iter().map(describe).collect();
        if set_aside.len() > MAX_NOTES {
            notes.push(format!("{} events in all are set aside", set_aside.len()));
        }
        if !waiting.is_empty() {
            notes.push(format!("{} later events wait for the next run", waiting.len()));
        }
        Screened { consumed: ConsumedEvents { counts: counts.collect(), set_aside }, notes }
    }
}
