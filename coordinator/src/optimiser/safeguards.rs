//! How often each stage may be tried, and which one runs twice at once.

use std::collections::BTreeMap;

use lockstep_plan::{Metric, Stage, Work};

use super::draft::StagePlanner;
use super::report::{choice, time_text};
use super::{Goals, PhysicalPlan, StagePolicy};

/// Failures that last through more attempts than this are not independent.
const MOST_FOR_PROBABILITY: u32 = 12;

/// Limits the `wanted` attempts to the bounds on tolerated failures.
pub fn attempts(goals: &Goals, over: &[usize], wanted: u32) -> u32 {
    let least = goals.floor(over, Metric::ToleratedFailures).map_or(0.0, |(least, _)| least);
    let most = goals.ceiling(over, Metric::ToleratedFailures).map_or(f64::MAX, |(most, _)| most);
    f64::from(wanted - 1).max(least).min(most) as u32 + 1
}

impl StagePlanner<'_> {
    pub fn safeguard(&mut self, physical: &mut PhysicalPlan) {
        if self.strategy.is_redundant && self.input.basis.workers > 1 {
            self.add_copy(physical);
        }
        let (goals, count) = (self.input.goals, physical.policies.len() as f64);
        let chance = self.failure_chance(physical);
        let mut changed = BTreeMap::<_, Vec<&str>>::new();
        for stage in &physical.stages {
            let Some(policy) = physical.policies.get_mut(&stage.id) else { continue };
            let (over, usual) = (&policy.goals, StagePolicy::PLAIN.max_attempts);
            let probability = goals.ceiling(over, Metric::FailureProbability);
            let is_enough = |attempts: &u32| {
                probability
                    .is_none_or(|(most, _)| chance(policy).powi(*attempts as i32) <= most / count)
            };
            let wanted =
                (usual..MOST_FOR_PROBABILITY).find(is_enough).unwrap_or(MOST_FOR_PROBABILITY);
            let bounded = attempts(goals, over, wanted);
            let allowed = if self.strategy.obeys_limits { bounded } else { bounded.max(wanted) };
            let cause = match allowed.cmp(&wanted) {
                std::cmp::Ordering::Less => goals.ceiling(over, Metric::ToleratedFailures),
                std::cmp::Ordering::Equal if wanted > usual => probability,
                _ => goals.floor(over, Metric::ToleratedFailures).or(probability),
            };
            if let Some((_, goal)) = cause {
                changed.entry((allowed, goal.to_string())).or_default().push(&stage.name);
            }
            policy.max_attempts = allowed;
        }
        for ((allowed, why), stages) in changed {
            let subject = match stages.len() {
                all if all == physical.stages.len() => "every stage".to_owned(),
                ..=3 => stages.join(", "),
                many => format!("{many} stages"),
            };
            self.choices.push(choice("attempts", &subject, format!("up to {allowed}"), why));
        }
    }

    /// The chance that one try at a stage fails. A longer stage is exposed for longer.
    pub fn failure_chance(&self, physical: &PhysicalPlan) -> impl Fn(&StagePolicy) -> f64 + use<> {
        let total: f64 = physical.policies.values().map(StagePolicy::seconds).sum();
        let per_second =
            self.input.basis.costs.failure_rate() * physical.policies.len() as f64 / total;
        move |policy| {
            let alone = (per_second * policy.seconds()).min(0.5);
            if policy.sibling.is_some() { alone * alone } else { alone }
        }
    }

    /// Runs a copy of the longest stage, which fails most often and costs most when it does.
    fn add_copy(&mut self, physical: &mut PhysicalPlan) {
        let goals = self.input.goals;
        let candidates = physical.stages.iter().filter_map(|stage| {
            let policy = &physical.policies[&stage.id];
            let probability = goals.ceiling(&policy.goals, Metric::FailureProbability);
            let (_, goal) = probability.or(goals.floor(&policy.goals, Metric::ToleratedFailures))?;
            matches!(stage.work, Work::Load { .. } | Work::Flow(_)).then_some((stage, policy, goal))
        });
        let longest = candidates.max_by(|a, b| a.1.seconds().total_cmp(&b.1.seconds()));
        let Some((stage, policy, goal)) = longest else { return };
        let (stage, mut policy) = (stage.clone(), policy.clone());
        // The commit stays the last stage.
        let Some(commit) = physical.stages.pop() else { return };
        let copy = commit.id;

        let why = format!("{goal}: one failure here would cost {}", time_text(policy.seconds()));
        let basis = self.input.basis;
        let cores = policy.cores.min(basis.workers / 2 * basis.cores_each);
        let slowing =
            super::model::on_cores(1.0, cores) / super::model::on_cores(1.0, policy.cores);
        policy.cost_items.iter_mut().for_each(|item| item.seconds *= slowing);
        policy.cores = cores;
        let decision = "runs twice at once, on different workers".to_owned();
        self.choose("redundancy", &stage.name, [decision, why], policy.seconds());

        let twin = StagePolicy { sibling: Some(stage.id), is_copy: true, ..policy.clone() };
        if let Some(committing) = physical.policies.insert(copy, twin) {
            physical.policies.insert(copy + 1, committing);
        }
        physical.policies.insert(stage.id, StagePolicy { sibling: Some(copy), ..policy });
        physical.stages.push(Stage { id: copy, name: format!("{} (copy)", stage.name), ..stage });
        physical.stages.push(Stage { id: copy + 1, ..commit });
    }
}
