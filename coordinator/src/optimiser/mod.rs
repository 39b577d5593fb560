//! Chooses the physical plan by which a plan's objectives should hold.
//!
//! It drafts the plain plan and forecasts every objective. If one would be missed, it drafts each
//! other [`Strategy`]. It picks the plan that misses the fewest objectives, and on a tie the
//! smallest miss. The result depends only on its [`PlanningInput`], so a new leader compiles the
//! same stages again. No choice changes a run's result.

mod cadence;
mod costs;
mod draft;
mod flows;
mod forecast;
mod goals;
mod loads;
mod model;
pub mod report;
mod safeguards;
mod timeline;

use std::collections::BTreeMap;

use itertools::{Itertools, iproduct};
use lockstep_plan::{Inspection, Metric, Plan, Result, Stage, StageId, range};
use lockstep_proto::v1::PlanChoice;

pub use self::cadence::{Cadence, ScheduleHistory, stream_columns, streams};
pub use self::costs::{CostBasis, Costs, FORMAT};
use self::draft::{StagePlanner, Strategy};
pub use self::goals::{Goal, Goals};
pub use self::model::{CostItem, bytes_item, rows_item};
pub use self::timeline::{Span, Timeline};
use crate::compile::{INSPECT, MIN_MEMORY};

pub struct PlanningInput<'a> {
    pub plan: &'a Plan,
    pub goals: &'a Goals,
    pub inspection: &'a Inspection,
    pub basis: &'a CostBasis,
}

#[derive(Default)]
pub struct PhysicalPlan {
    pub stages: Vec<Stage>,
    pub policies: BTreeMap<StageId, StagePolicy>,
    pub choices: Vec<PlanChoice>,
    /// A forecast for each goal.
    pub forecasts: Vec<Forecast>,
    pub seconds: Option<f64>,
}

/// How the scheduler is to treat a stage.
#[derive(Clone)]
pub struct StagePolicy {
    pub nodes: Vec<String>,
    /// The goals that bind the stage.
    pub goals: Vec<usize>,
    pub max_attempts: u32,
    /// The stage gets this much even if that misses an objective, since with less it would fail.
    pub least_memory: u64,
    /// Whether the stage is spread over the live workers.
    pub spread: bool,
    /// The cores that it is expected to use. If `is_capped`, it may use no more.
    pub cores: u32,
    pub is_capped: bool,
    /// The stage with the same work. Whichever ends first is accepted for both.
    pub sibling: Option<StageId>,
    pub is_copy: bool,
    /// The parts of the stage's estimated time.
    pub cost_items: Vec<CostItem>,
}

pub struct Forecast {
    pub value: Option<f64>,
    /// If it misses its goal: the metrics that would be missed in its place.
    pub conflicts: Vec<Metric>,
}

impl StagePolicy {
    pub const PLAIN: Self = Self {
        nodes: Vec::new(),
        goals: Vec::new(),
        max_attempts: 6,
        least_memory: MIN_MEMORY,
        spread: false,
        cores: 1,
        is_capped: false,
        sibling: None,
        is_copy: false,
        cost_items: Vec::new(),
    };

    pub fn seconds(&self) -> f64 {
        self.cost_items.iter().map(|item| item.seconds).sum()
    }
}

impl PhysicalPlan {
    /// The plan before the inspection, which has only that stage's policy.
    pub fn preliminary(goals: &Goals) -> Self {
        let over = goals.over([]);
        let policy = StagePolicy {
            max_attempts: safeguards::attempts(goals, &over, StagePolicy::PLAIN.max_attempts),
            is_capped: draft::is_capped(goals, &over),
            goals: over,
            ..StagePolicy::PLAIN
        };
        Self { policies: BTreeMap::from([(INSPECT, policy)]), ..Self::default() }
    }

    /// Each goal that is expected to be missed, with how far.
    fn misses<'a>(&'a self, goals: &'a Goals) -> impl Iterator<Item = (usize, f64)> {
        let forecasts = goals.all.iter().zip(&self.forecasts).enumerate();
        forecasts.filter_map(|(index, (goal, forecast))| {
            forecast.value.filter(|&it| !goal.holds(it)).map(|value| (index, goal.excess(value)))
        })
    }
}

/// Finds the mistakes in a plan's objectives and schedule that show without its data.
pub fn check(plan: &Plan) -> Result<()> {
    Cadence::of(plan, &Goals::of(plan)?, true)?;
    range::check(plan)
}

pub fn optimise(input: &PlanningInput) -> PhysicalPlan {
    let goals = input.goals;
    let draft = |strategy: &Strategy| StagePlanner::new(input, strategy).draft();
    let plain = draft(&Strategy::PLAIN);
    let missed = plain.misses(goals).map(|(goal, _)| goal).collect_vec();
    if missed.is_empty() {
        return plain;
    }
    let outcomes = alternatives(input, &missed).map(|strategy| {
        let misses: BTreeMap<_, _> = draft(&strategy).misses(goals).collect();
        (strategy, misses)
    });
    let outcomes = outcomes.sorted_by(|(_, a), (_, b)| {
        a.len().cmp(&b.len()).then(a.values().sum::<f64>().total_cmp(&b.values().sum()))
    });
    let outcomes = outcomes.collect_vec();
    let Some((strategy, misses)) = outcomes.iter().find(|(strategy, _)| strategy.obeys_limits)
    else {
        return plain;
    };
    let mut best = draft(strategy);
    for goal in misses.keys() {
        let Some((_, instead)) = outcomes.iter().find(|(_, it)| !it.contains_key(goal)) else {
            continue;
        };
        let traded = instead.keys().filter(|other| !misses.contains_key(other));
        let metrics = traded.map(|&other| goals.all[other].metric());
        best.forecasts[*goal].conflicts = metrics.unique_by(|it| *it as usize).collect();
    }
    best
}

/// The strategies that could matter to these goals, the least drastic first.
fn alternatives(input: &PlanningInput, missed: &[usize]) -> impl Iterator<Item = Strategy> {
    use Metric::*;
    let PlanningInput { goals, basis, .. } = input;
    let either = |usual: bool, metrics: &[Metric]| {
        let matters = metrics.iter().any(|&metric| goals.mention(metric));
        [usual, !usual].into_iter().take(1 + usize::from(matters))
    };
    let is_helped_by_speed =
        |goal: &usize| matches!(goals.all[*goal].metric(), ExecutionWindow | Freshness | Cost);
    let speed_goals = missed.iter().copied().filter(is_helped_by_speed).collect_vec();
    let all_cores = if goals.mention(Cost) { basis.workers * basis.cores_each } else { 0 };
    let fewer = std::iter::successors(Some(all_cores / 2), |cores| Some(cores / 2));
    let cost_capped_cores = [u32::MAX].into_iter().chain(fewer.take_while(|cores| *cores > 0));
    iproduct!(
        either(true, &[Memory, Cpus, ToleratedFailures]),
        either(true, &[Mttr]),
        either(false, &[ToleratedFailures, FailureProbability]),
        cost_capped_cores.collect_vec()
    )
    .map(move |(obeys_limits, recovers, is_redundant, cost_capped_cores)| Strategy {
        speed_goals: speed_goals.clone(),
        obeys_limits,
        recovers,
        is_redundant,
        cost_capped_cores,
    })
}
