//! Drafts one physical plan under a given strategy, tuning each stage to the goals that bind it.

use std::collections::HashMap;

use lockstep_plan::{Metric, NodeFacts, Operator, Stage, TableFacts, Work, fold_name, range};
use lockstep_proto::v1::PlanChoice;

use super::report::{choice, duration, size_text};
use super::{CostItem, Goal, Goals, PhysicalPlan, PlanningInput, StagePolicy, model};
use crate::compile;

/// A smaller stage is over before other workers could help.
const PARTITIONS_TO_SPREAD: u32 = 4;

pub struct Strategy {
    /// The stages under these goals are made as fast as they can be.
    pub speed_goals: Vec<usize>,
    /// This is off only to learn whether a limit on memory, cores or restarts makes a goal miss.
    pub obeys_limits: bool,
    pub recovers: bool,
    pub is_redundant: bool,
    /// The most cores for a stage whose cost is bounded.
    pub cost_capped_cores: u32,
}

impl Strategy {
    pub const PLAIN: Self = Self {
        speed_goals: Vec::new(),
        obeys_limits: true,
        recovers: true,
        is_redundant: false,
        cost_capped_cores: u32::MAX,
    };
}

pub struct StagePlanner<'a> {
    pub input: &'a PlanningInput<'a>,
    pub strategy: &'a Strategy,
    pub nodes: HashMap<&'a str, &'a NodeFacts>,
    pub choices: Vec<PlanChoice>,
}

pub fn is_capped(goals: &Goals, over: &[usize]) -> bool {
    [Metric::Cpus, Metric::Cost].into_iter().any(|metric| goals.ceiling(over, metric).is_some())
}

impl<'a> StagePlanner<'a> {
    pub fn new(input: &'a PlanningInput<'a>, strategy: &'a Strategy) -> Self {
        let nodes = input.inspection.flows.nodes.iter().map(|it| (it.name.as_str(), it)).collect();
        Self { input, strategy, nodes, choices: Vec::new() }
    }

    pub fn draft(mut self) -> PhysicalPlan {
        let PlanningInput { plan, inspection, .. } = self.input;
        let cuts = crate::flows::cut(&inspection.flows, &self.recovery_points());
        let mut stages = vec![compile::inspect()];
        stages.extend(compile::load(plan, inspection, &cuts));
        let tables: HashMap<_, _> = inspection.tables.iter().map(|it| (&it.table, it)).collect();
        let (table_nodes, mut cuts) = (self.table_nodes(), cuts.iter());

        let mut physical = PhysicalPlan::default();
        for stage in &mut stages {
            let nodes = match &stage.work {
                Work::Flow(flow) => Some(&flow.nodes),
                Work::Load { table, .. } | Work::Check { table } => {
                    table_nodes.get(&fold_name(table))
                }
                _ => None,
            };
            let mut policy = self.policy(nodes.cloned().unwrap_or_default());
            let Stage { name, work, memory, .. } = stage;
            match work {
                Work::Flow(flow) => {
                    let reads = cuts.next().map_or(&[][..], |cut| &cut.reads);
                    self.tune_flow(name, flow, reads, &mut policy);
                }
                Work::Load { table, choice, .. } => {
                    self.tune_load(name, &tables[table].sample, choice, &mut policy);
                }
                other => {
                    policy.cost_items =
                        vec![self.item(name.clone(), fixed_stage_seconds(other, &tables))]
                }
            }
            if let Some((most, _)) = self.limit(&policy.goals, Metric::Memory) {
                *memory = (*memory).min(most as u64).max(policy.least_memory);
            }
            physical.policies.insert(stage.id, policy);
        }
        physical.stages = stages;
        self.safeguard(&mut physical);
        self.forecast(&mut physical);
        self.note_budgets();
        self.note_extract();
        PhysicalPlan { choices: self.choices, ..physical }
    }

    /// The read, diff and apply of each table, by its folded name.
    fn table_nodes(&self) -> HashMap<String, Vec<String>> {
        let plan = self.input.plan;
        let edges = plan.edges.iter().filter(|edge| !edge.disabled);
        let input_of: HashMap<_, _> = edges.map(|edge| (&edge.to, &edge.from)).collect();
        let applies = plan.nodes.iter().filter_map(|node| {
            let Operator::Apply(apply) = &node.operator else { return None };
            let chain = std::iter::successors(Some(&node.name), |it| input_of.get(it).copied());
            let own = chain.take(3).filter(|name| !self.nodes.contains_key(name.as_str()));
            Some((fold_name(&apply.table), own.cloned().collect()))
        });
        applies.collect()
    }

    /// A node that the worker adds, such as `NODE.table`, has the goals of the node that it serves.
    pub fn goals_over<'n>(&self, nodes: impl IntoIterator<Item = &'n String>) -> Vec<usize> {
        let served = |name: &'n String| name.rsplit_once('.').map(|(served, _)| served);
        let names = nodes.into_iter().flat_map(|name| [Some(name.as_str()), served(name)]);
        self.input.goals.over(names.flatten())
    }

    fn policy(&self, nodes: Vec<String>) -> StagePolicy {
        let goals = self.goals_over(&nodes);
        let is_capped = is_capped(self.input.goals, &goals);
        StagePolicy { is_capped, nodes, goals, ..StagePolicy::PLAIN }
    }

    pub fn limit(&self, over: &[usize], metric: Metric) -> Option<(f64, &'a Goal)> {
        self.input.goals.ceiling(over, metric).filter(|_| self.strategy.obeys_limits)
    }

    pub fn speed_goal(&self, over: &[usize]) -> Option<&'a Goal> {
        let goal = over.iter().find(|goal| self.strategy.speed_goals.binary_search(goal).is_ok());
        goal.map(|&goal| &self.input.goals.all[goal])
    }

    /// The most cores that the cluster and the goals give one stage.
    pub fn most_cores(&self, over: &[usize]) -> u32 {
        let PlanningInput { basis, goals, .. } = self.input;
        let allowed = self.limit(over, Metric::Cpus).map_or(u32::MAX, |(most, _)| most as u32);
        let cost_cap =
            goals.ceiling(over, Metric::Cost).map_or(u32::MAX, |_| self.strategy.cost_capped_cores);
        (basis.workers * basis.cores_each).min(allowed).min(cost_cap).max(1)
    }

    /// The cores that so many partitions use, and whether that takes several workers.
    pub fn cores_for(&self, over: &[usize], partitions: u32) -> (u32, bool) {
        let (each, most) = (self.input.basis.cores_each.max(1), self.most_cores(over));
        // Without a cap, workers that join later take part too.
        let spread = partitions >= PARTITIONS_TO_SPREAD
            && (most > each || !is_capped(self.input.goals, over));
        (partitions.min(if spread { most } else { most.min(each) }).max(1), spread)
    }

    /// The seconds that a stage takes before its first row.
    pub fn overhead(&self, spread: bool) -> f64 {
        model::STAGE + if spread && self.input.basis.workers > 1 { model::SPREADING } else { 0.0 }
    }

    pub fn item(&self, name: String, seconds: f64) -> CostItem {
        CostItem::new(&self.input.basis.costs, name, seconds)
    }

    pub fn choose(
        &mut self,
        topic: &str,
        subject: &str,
        [decision, why]: [String; 2],
        seconds: f64,
    ) {
        let choice = choice(topic, subject, decision, why);
        self.choices.push(PlanChoice { estimate: duration(seconds), ..choice });
    }

    fn note_budgets(&mut self) {
        for (index, goal) in self.input.goals.all.iter().enumerate() {
            let cores = || format!("at most {} for a stage", self.most_cores(&[index]));
            let (topic, decision) = match (goal.metric(), goal.ceiling()) {
                (Metric::Memory, Some(most)) => {
                    ("memory", format!("its stages share {}, and spill past it", size_text(most)))
                }
                (Metric::Cpus, Some(most)) => ("cores", format!("its stages share {most}")),
                (Metric::Cost, Some(_)) => ("cores", cores()),
                _ => continue,
            };
            self.choices.push(choice(topic, &goal.scope, decision, goal.to_string()));
        }
    }

    fn note_extract(&mut self) {
        let Some(start) = self.input.inspection.range_start else { return };
        let [decision, why] = match start == range::BEGINNING {
            true => [
                "all time".into(),
                "no run of this schedule came before, or all were undone".into(),
            ],
            false => [
                format!("from {}", start.format("%Y-%m-%d %H:%M:%S UTC")),
                "earlier runs of the schedule loaded the rest".into(),
            ],
        };
        self.choices.push(choice("extract", "plan", decision, why));
    }
}

/// The time of a stage that offers no choice.
fn fixed_stage_seconds(work: &Work, tables: &HashMap<&String, &TableFacts>) -> f64 {
    model::STAGE
        + match work {
            Work::Check { table } => model::check(tables[table].sample.new_rows),
            _ => model::TABLE * tables.len() as f64,
        }
}
