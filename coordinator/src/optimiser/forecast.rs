//! Simulates a draft as the scheduler would run it, and estimates every objective from that.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Duration;

use lockstep_plan::{Metric, Stage, StageId};

use super::draft::StagePlanner;
use super::{Cadence, Forecast, PhysicalPlan, PlanningInput, Span, Timeline};
use crate::compile::{INSPECT, STAGES_PER_CORE};

/// When each of the stages that may run at once will be done, soonest first.
type Lanes = BinaryHeap<Reverse<Duration>>;

impl StagePlanner<'_> {
    pub fn forecast(&mut self, physical: &mut PhysicalPlan) {
        let PlanningInput { plan, goals, basis, .. } = self.input;
        let (starts, chance) = (self.starts(physical), self.failure_chance(physical));
        let spans = physical.stages.iter().map(|stage| {
            let policy = &physical.policies[&stage.id];
            let failures =
                goals.floor(&policy.goals, Metric::ToleratedFailures).map_or(0.0, |it| it.0);
            // A stage that has a copy starts over only when both have failed.
            let restarts =
                if policy.sibling.is_some() { (failures / 2.0).floor() } else { failures };
            Span {
                goals: &policy.goals,
                start: starts.get(&stage.id).map_or(0.0, Duration::as_secs_f64),
                seconds: policy.seconds(),
                setback: restarts * policy.seconds(),
                cores: policy.cores,
                memory: stage.memory.min(basis.memory_each),
                core_seconds: policy.seconds() * f64::from(policy.cores),
                restarts: policy.max_attempts - 1,
                risk: if policy.is_copy {
                    0.0
                } else {
                    chance(policy).powi(policy.max_attempts as i32)
                },
            }
        });
        let mut timeline = Timeline { spans: spans.collect(), ..Timeline::default() };
        timeline.seconds =
            timeline.spans.iter().map(|it| it.start + it.seconds).fold(0.0, f64::max);

        if let Ok(Some(cadence)) = Cadence::of(plan, goals, basis.hears_events) {
            let run =
                if basis.costs.runs > 0 { basis.costs.run_seconds() } else { timeline.seconds };
            if goals.mention(Metric::Freshness) || goals.mention(Metric::Cycle) {
                let gap = cadence.longest_gap(basis.time, run);
                (timeline.cycle, timeline.waited) = (Some(gap), cadence.longest_wait(gap, run));
            }
            let (rule, why) = cadence.describe(run);
            self.choose("schedule", "plan", [rule, why], timeline.seconds);
        }
        let forecast = |value| Forecast { value, conflicts: Vec::new() };
        let (values, seconds) = (timeline.read(goals), timeline.seconds);
        (physical.forecasts, physical.seconds) =
            (values.into_iter().map(forecast).collect(), Some(seconds));
    }

    /// A stage starts once its needs are done, and the cluster and each budget over it have room.
    fn starts(&self, physical: &PhysicalPlan) -> HashMap<StageId, Duration> {
        let mut dependants = HashMap::<_, Vec<_>>::new();
        let mut waiting = HashMap::new();
        for stage in physical.stages.iter().filter(|stage| stage.id != INSPECT) {
            let needs = if stage.needs.is_empty() { &[INSPECT][..] } else { &stage.needs };
            needs.iter().for_each(|need| dependants.entry(*need).or_default().push(stage.id));
            waiting.insert(stage.id, (needs.len(), Duration::ZERO));
        }
        let (mut lanes, mut starts) = (self.lanes(physical), HashMap::new());
        let mut ready = BinaryHeap::from([Reverse((Duration::ZERO, INSPECT))]);
        while let Some(Reverse((due, id))) = ready.pop() {
            let policy = &physical.policies[&id];
            let shared = || policy.goals.iter().copied().map(Some).chain([None]);
            let free = shared().filter_map(|key| lanes.get_mut(&key)?.pop());
            let start = free.map(|Reverse(free)| free).fold(due, Duration::max);
            let length = Duration::try_from_secs_f64(policy.seconds()).unwrap_or(Duration::MAX);
            let end = start.saturating_add(length);
            for key in shared() {
                lanes.entry(key).and_modify(|lanes| lanes.push(Reverse(end)));
            }
            starts.insert(id, start);
            for dependant in dependants.get(&id).into_iter().flatten() {
                let Some((missing, due)) = waiting.get_mut(dependant) else { continue };
                (*missing, *due) = (*missing - 1, end.max(*due));
                if *missing == 0 {
                    ready.push(Reverse((*due, *dependant)));
                }
            }
        }
        starts
    }

    /// Makes the lanes of each goal that is a budget, and under `None` those of the cluster.
    fn lanes(&self, physical: &PhysicalPlan) -> HashMap<Option<usize>, Lanes> {
        let basis = self.input.basis;
        let mut counts =
            HashMap::from([(None, basis.workers * basis.cores_each * STAGES_PER_CORE)]);
        for Stage { id, memory, .. } in &physical.stages {
            let policy = &physical.policies[id];
            let needs = [(Metric::Memory, *memory as f64), (Metric::Cpus, policy.cores.into())];
            for (&goal, (metric, need)) in itertools::iproduct!(&policy.goals, needs) {
                if let Some((budget, _)) = self.limit(&[goal], metric) {
                    let count = counts.entry(Some(goal)).or_insert(u32::MAX);
                    *count = (*count).min((budget / need) as u32);
                }
            }
        }
        let lanes = |count: u32| (count as usize).clamp(1, physical.stages.len());
        let idle = |count| vec![Reverse(Duration::ZERO); lanes(count).min(1024)].into();
        counts.into_iter().map(|(key, count)| (key, idle(count))).collect()
    }
}
