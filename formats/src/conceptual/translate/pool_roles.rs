//! Tells the pools that move rows from those that only stand beside them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use lockstep_plan::Levels;

use crate::conceptual::vocabulary::takes_no_rows;
use crate::conceptual::{EventTrigger, EventType, Gateway, LinkType, Model, NodeType};

#[derive(Clone, Copy, PartialEq)]
pub enum PoolRole {
    Flow,
    /// Only the pool's timer and its objectives are read.
    Scheduler,
    /// The pool raises business events, and nothing else of it is read.
    Operational,
}

pub struct PoolRoles {
    /// The role of each pool.
    pub roles: Vec<PoolRole>,
    /// Maps a step that reads, and an event just before one, to the step that reads.
    pub extracts: HashMap<usize, usize>,
}

impl PoolRoles {
    /// `ops` has each step's `op`. A pool that has any is a flow.
    pub fn new(model: &Model, ops: &[Option<String>]) -> Self {
        let sequence = model.links.iter().filter(|link| link.kind == LinkType::Sequence);
        let sequence = sequence.map(|link| (link.from, link.to)).collect_vec();
        let reads = |step: usize| ops[step].as_deref().is_some_and(takes_no_rows);
        let is_event = |step: usize| matches!(model.steps[step].kind, NodeType::Event(..));
        let before = sequence.iter().copied().filter(|&(from, to)| is_event(from) && reads(to));
        let own = (0..ops.len()).filter(|&step| reads(step)).map(|step| (step, step));
        let extracts: HashMap<_, _> = before.chain(own).collect();

        let pool_of = |step: usize| model.steps[step].scope.pool;
        let annotated: HashSet<_> = ops.iter().positions(Option::is_some).map(pool_of).collect();
        let (mut talks, mut steers) = (HashSet::new(), HashSet::new());
        for link in
            model.links.iter().filter(|it| it.kind == LinkType::Message && !annotated.is_empty())
        {
            let (from, to) = (pool_of(link.from), pool_of(link.to));
            talks.extend([from, to]);
            steers.extend(annotated.contains(&from).then_some(to));
            steers.extend(
                (annotated.contains(&to) && !extracts.contains_key(&link.to)).then_some(from),
            );
        }
        let (timed, only_waits) = timers(model, &sequence);
        let part =
            |pool| match (annotated.contains(pool) || !talks.contains(pool), steers.contains(pool))
            {
                (true, _) => PoolRole::Flow,
                (_, steers) if only_waits.contains(pool) || steers && timed.contains(pool) => {
                    PoolRole::Scheduler
                }
                (_, true) => PoolRole::Flow,
                (_, false) => PoolRole::Operational,
            };
        Self { roles: (0..model.pools.len()).collect_vec().iter().map(part).collect(), extracts }
    }
}

/// Returns the pools that a timer starts or paces, and those of them that have no decision to take.
fn timers(model: &Model, sequence: &[(usize, usize)]) -> (HashSet<usize>, HashSet<usize>) {
    let looped: HashSet<_> =
        Levels::new(model.steps.len(), sequence).cycles.into_iter().flatten().collect();
    let branches = sequence.iter().map(|(from, _)| *from).counts();
    let (mut timed, mut looping, mut working, mut deciding) =
        <[HashSet<usize>; 4]>::default().into();
    for (at, step) in model.steps.iter().enumerate() {
        let pools = match step.kind {
            NodeType::Event(_, EventTrigger::Timer(_)) if looped.contains(&at) => &mut looping,
            NodeType::Event(EventType::Start, EventTrigger::Timer(_)) => &mut timed,
            NodeType::Gateway(Gateway::Exclusive) if branches.get(&at) > Some(&1) => &mut deciding,
            NodeType::Task | NodeType::Receive | NodeType::SubProcess | NodeType::Call(_) => {
                &mut working
            }
            _ => continue,
        };
        pools.insert(step.scope.pool);
    }
    (&timed | &looping, &(&(&timed - &working) | &looping) - &deciding)
}
