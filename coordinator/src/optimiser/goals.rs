//! A plan's *goals*: its objectives, each with the nodes that it binds.
//!
//! An objective binds everything below the place where it is stated, so one that is stated lower
//! down can only tighten it. The resources `memory` and `cpus` are objectives too.

use std::collections::HashMap;

use lockstep_plan::{About, Comparison, Metric, Objective, Plan, Result};

/// A run starts a moment after it is due, which does not break its cycle.
const CYCLE_SLACK_SECONDS: f64 = 1.0;
const MAX_BOUND_LINKS: usize = 32;

pub struct Goal {
    pub objective: Objective,
    /// `plan`, `flow NAME` or `node NAME`.
    pub scope: String,
    /// `None` if its metric has no measure.
    pub amount: Option<f64>,
    pub trace: Vec<String>,
    /// How many links at the end of `trace` come from its nodes.
    bound: usize,
}

impl Goal {
    /// Adds the rules of a node that this goal binds to its trace, and after all rules, the events.
    fn bind(&mut self, node: &About) {
        let own = self.trace.len() - self.bound;
        let is_origin = |link: &&String| link.starts_with("rule: ") || link.starts_with("event: ");
        for link in node.trace.iter().filter(is_origin) {
            if self.bound < MAX_BOUND_LINKS && !self.trace.contains(link) {
                self.trace.push(link.clone());
                self.bound += 1;
            }
        }
        self.trace[own..].sort_by_key(|link| link.starts_with("event: "));
    }

    pub fn metric(&self) -> Metric {
        self.objective.metric
    }

    /// `=` means "at most", except for the two metrics where less is no better.
    fn is_exact(&self) -> bool {
        matches!(self.metric(), Metric::Cycle | Metric::ToleratedFailures)
    }

    /// The least by which two values differ.
    fn step(&self, amount: f64) -> f64 {
        match self.metric() {
            Metric::Cpus | Metric::ToleratedFailures => 1.0,
            _ => amount / 1000.0,
        }
    }

    pub fn ceiling(&self) -> Option<f64> {
        match (self.objective.comparison, self.amount?) {
            (Comparison::AtMost | Comparison::Equal, amount) => Some(amount),
            (Comparison::Less, amount) => Some(amount - self.step(amount)),
            _ => None,
        }
    }

    pub fn floor(&self) -> Option<f64> {
        match (self.objective.comparison, self.amount?) {
            (Comparison::AtLeast, amount) => Some(amount),
            (Comparison::Equal, amount) if self.is_exact() => Some(amount),
            (Comparison::Greater, amount) => Some(amount + self.step(amount)),
            _ => None,
        }
    }

    pub fn holds(&self, value: f64) -> bool {
        let slack = if self.metric() == Metric::Cycle { CYCLE_SLACK_SECONDS } else { 0.0 };
        self.ceiling().is_none_or(|most| value <= most + slack)
            && self.floor().is_none_or(|least| value >= least - slack)
            && (self.objective.comparison != Comparison::NotEqual || Some(value) != self.amount)
    }

    /// By how many doublings `value` misses it.
    pub fn excess(&self, value: f64) -> f64 {
        let log = |number: f64| number.max(f64::MIN_POSITIVE).log2();
        if self.holds(value) { 0.0 } else { (log(value) - log(self.amount.unwrap_or(0.0))).abs() }
    }
}

impl std::fmt::Display for Goal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.objective, self.scope)
    }
}

#[derive(Default)]
pub struct Goals {
    /// The plan's first, then its flows', then its nodes'.
    pub all: Vec<Goal>,
    of_plan: usize,
    /// The goals that bind each node, apart from the plan's.
    of_node: HashMap<String, Vec<usize>>,
    /// Each node that has a trace, with those of its flows and its plan after its own.
    pub traces: Vec<(String, Vec<String>)>,
}

/// The goals and the trace that a flow hands down to its members.
#[derive(Clone, Default)]
struct Inherited {
    goals: Vec<usize>,
    trace: Vec<String>,
}

impl Goals {
    pub fn of(plan: &Plan) -> Result<Self> {
        let mut goals = Self::default();
        let top = goals.add("plan".to_owned(), &plan.about, &Inherited::default())?;
        let top = Inherited { goals: Vec::new(), ..top };
        goals.of_plan = goals.all.len();
        let mut flows = HashMap::<&str, Inherited>::new();
        for flow in &plan.flows {
            let above = flow.parent.as_deref().and_then(|it| flows.get(it)).unwrap_or(&top);
            let inherited = goals.add(format!("flow {}", flow.name), &flow.about, above)?;
            flows.insert(&flow.name, inherited);
        }
        for node in &plan.nodes {
            let above = node.flow.as_deref().and_then(|it| flows.get(it)).unwrap_or(&top);
            let added = goals.add(format!("node {}", node.name), &node.about, above);
            let Inherited { goals: own, trace } =
                added.map_err(|error| node.file_line.blame(error))?;
            for goal in (0..goals.of_plan).chain(own.iter().copied()) {
                goals.all[goal].bind(&node.about);
            }
            if !own.is_empty() {
                goals.of_node.insert(node.name.clone(), own);
            }
            if !trace.is_empty() {
                goals.traces.push((node.name.clone(), trace));
            }
        }
        Ok(goals)
    }

    fn add(&mut self, scope: String, about: &About, above: &Inherited) -> Result<Inherited> {
        let inherited = above.trace.iter().filter(|link| !about.trace.contains(link));
        let trace: Vec<_> = about.trace.iter().chain(inherited).cloned().collect();
        let mut goals = above.goals.clone();
        for objective in about.objectives.iter().cloned().chain(budgets(about)) {
            let amount = objective.amount().map_err(|error| error.within(&scope))?;
            goals.push(self.all.len());
            self.all.push(Goal {
                objective,
                scope: scope.clone(),
                amount,
                trace: trace.clone(),
                bound: 0,
            });
        }
        Ok(Inherited { goals, trace })
    }

    /// The goals that bind any of `nodes`, in order. The plan's bind every stage.
    pub fn over<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let own = nodes.into_iter().filter_map(|node| self.of_node.get(node)).flatten();
        let mut goals: Vec<_> = (0..self.of_plan).chain(own.copied()).collect();
        goals.sort_unstable();
        goals.dedup();
        goals
    }

    pub fn everywhere(&self) -> Vec<usize> {
        (0..self.all.len()).collect()
    }

    fn about(&self, among: &[usize], metric: Metric) -> impl Iterator<Item = &Goal> {
        among.iter().map(|&index| &self.all[index]).filter(move |goal| goal.metric() == metric)
    }

    /// The lowest upper bound on `metric`, with the goal that sets it.
    pub fn ceiling(&self, among: &[usize], metric: Metric) -> Option<(f64, &Goal)> {
        let bounds = self.about(among, metric).filter_map(|goal| Some((goal.ceiling()?, goal)));
        bounds.min_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The highest lower bound on `metric`, with the goal that sets it.
    pub fn floor(&self, among: &[usize], metric: Metric) -> Option<(f64, &Goal)> {
        let bounds = self.about(among, metric).filter_map(|goal| Some((goal.floor()?, goal)));
        bounds.max_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn mention(&self, metric: Metric) -> bool {
        self.all.iter().any(|goal| goal.metric() == metric)
    }
}

fn budgets(about: &About) -> impl Iterator<Item = Objective> {
    [("memory", Metric::Memory), ("cpus", Metric::Cpus)].into_iter().filter_map(|(name, metric)| {
        let text = about.resources.get(name)?.trim();
        // xLM may name the processors: `{cp1,cp2}`.
        let is_list = metric == Metric::Cpus && text.contains(char::is_alphabetic);
        let value = if is_list { text.split(',').count().to_string() } else { text.to_owned() };
        Some(Objective { statistic: None, metric, comparison: Comparison::AtMost, value })
    })
}
