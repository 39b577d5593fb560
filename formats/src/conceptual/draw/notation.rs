//! Decides how each node is drawn: as a task, a gateway or a data store, or as part of a load.

use itertools::Itertools;
use lockstep_plan::{About, Edge, Node, Operator, Plan, Setting};

use crate::conceptual::annotation::is_plain;
use crate::conceptual::vocabulary::{input_number, takes_no_rows, takes_several};
use crate::picture::numbered_edges;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub edge: &'a Edge,
    pub from: usize,
    pub to: usize,
}

pub struct Notation<'a> {
    nodes: &'a [Node],
    pub inputs: Vec<Vec<Line<'a>>>,
    pub outputs: Vec<Vec<Line<'a>>>,
}

/// A way out of a gateway.
pub struct Branch<'a> {
    pub outlet: Option<&'a str>,
    pub label: &'a str,
    /// The default branch has no condition.
    pub condition: Option<&'a str>,
}

impl<'a> Notation<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let mut inputs = vec![Vec::new(); plan.nodes.len()];
        let mut outputs = inputs.clone();
        for (edge, (from, to)) in numbered_edges(plan) {
            inputs[to].push(Line { edge, from, to });
            outputs[from].push(Line { edge, from, to });
        }
        Self { nodes: &plan.nodes, inputs, outputs }
    }

    /// Returns the nodes that one load stands for, if `last` ends a table, and else `last` alone.
    pub fn load(&self, last: usize) -> Vec<usize> {
        let Operator::Apply(apply) = &self.nodes[last].operator else { return vec![last] };
        let named = |at: usize, step| self.nodes[at].name == format!("{}.{step}", apply.table);
        let before = |at: usize, step, op| {
            let [line] = self.inputs[at][..] else { return None };
            let node = &self.nodes[line.from];
            let is_bare = node.about == About::default() && node.schemata == Default::default();
            let fits = is_bare && node.flow == self.nodes[last].flow && node.operator.word() == op;
            (fits && named(line.from, step) && self.is_only_way(line)).then_some(line.from)
        };
        let diff = before(last, "diff", "compare").filter(|&diff| self.inputs[diff].len() == 1);
        let Some(diff) = diff.filter(|_| named(last, "apply")) else { return vec![last] };
        let read = before(diff, "read", "read").filter(|&read| self.inputs[read].is_empty());
        read.into_iter().chain([diff, last]).collect()
    }

    pub fn crosses(&self, line: &Line) -> bool {
        self.nodes[line.from].flow != self.nodes[line.to].flow
    }

    /// Tells whether a flow only reads for other flows. Its tasks then need no start and no end.
    pub fn only_sends(&self, flow: Option<&String>) -> bool {
        let sends = |at: usize| {
            let lines = &self.outputs[at];
            let reads = takes_no_rows(self.nodes[at].operator.word()) && self.inputs[at].is_empty();
            reads && !lines.is_empty() && lines.iter().all(|line| self.crosses(line))
        };
        self.nodes.iter().positions(|node| node.flow.as_ref() == flow).all(sends)
    }

    fn is_only_way(&self, line: Line) -> bool {
        self.outputs[line.from].len() == 1
            && *line.edge == Edge::new(&line.edge.from, &line.edge.to)
    }

    /// Tells whether the node is only the second input of one task, as a lookup's table is.
    pub fn is_store(&self, at: usize) -> bool {
        let [line] = self.outputs[at][..] else { return false };
        let (node, task) = (&self.nodes[at], &self.nodes[line.to]);
        let is_second = matches!(self.inputs[line.to][..], [_, second] if second.from == at);
        let is_source = takes_no_rows(node.operator.word()) && self.inputs[at].is_empty();
        let is_beside = node.flow == task.flow && takes_several(task.operator.word());
        is_second && is_source && is_beside && self.is_only_way(line)
    }

    /// Returns the branches of a filter or a router, if a gateway says exactly the same.
    pub fn branches(&self, at: usize) -> Option<Vec<Branch<'a>>> {
        let Operator::Activity(activity) = &self.nodes[at].operator else { return None };
        let [(setting, value)] = &activity.settings.0[..] else { return None };
        let branch = |outlet, label, condition| Branch { outlet, label, condition };
        let (branches, least) = match (activity.op.as_str(), setting.as_str(), value) {
            ("filter", "where", Setting::Text(sql)) => {
                (vec![branch(None, "keep", Some(sql.as_str())), branch(Some(""), "drop", None)], 1)
            }
            ("router", "routes", Setting::Map(routes)) => {
                let route = |(name, sql): &'a (String, Setting)| {
                    Some(branch(Some(name.as_str()), name.as_str(), Some(sql.as_text()?)))
                };
                let routes =
                    routes.0.iter().map(route).chain([Some(branch(None, "otherwise", None))]);
                (routes.collect::<Option<_>>()?, 2)
            }
            _ => return None,
        };
        let used =
            self.outputs[at].iter().map(|line| line.edge.outlet.as_deref()).unique().collect_vec();
        let drawn = |outlet| outlet != Some("") && branches.iter().any(|it| it.outlet == outlet);
        let survives = |sql: &str| !sql.is_empty() && sql == sql.trim() && !sql.starts_with('=');
        let legible = |it: &Branch| {
            is_plain(it.label)
                && input_number(it.label).is_none()
                && it.condition.is_none_or(survives)
        };
        let feeds = |line: &Line| !takes_no_rows(self.nodes[line.to].operator.word());
        let fits = used.len() >= least
            && used.into_iter().all(drawn)
            && self.outputs[at].iter().all(feeds);
        (fits && branches.iter().all(legible)).then_some(branches)
    }
}
