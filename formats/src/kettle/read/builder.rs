//! The plan while it is being read. Edges go by number, so a step can name its nodes last.

use std::collections::HashMap;

use lockstep_plan::{About, Apply, CompareOptions, Edge, Flow, Node, Plan, same_name};

use super::row_set::RowSet;
use crate::kettle::StepNames;

#[derive(Default)]
pub struct PlanBuilder {
    pub plan: Plan,
    pub node_names: StepNames,
    pub flow_names: StepNames,
    /// Each node's inputs, as node and outlet.
    inputs: Vec<Vec<(usize, Option<String>)>>,
    pub tables: Vec<TargetTable>,
    /// The connection that the tables are on.
    pub connection: Option<String>,
    /// The files that steps write. A serialized one comes with its rows.
    pub files: HashMap<String, Option<RowSet>>,
    /// How many transformations have been read, including the current one.
    pub transformations: usize,
    pub entries: usize,
}

pub struct TargetTable {
    pub rows: RowSet,
    pub compare: CompareOptions,
    pub apply: Apply,
    /// The number of the transformation that writes the table.
    pub writer: usize,
}

impl PlanBuilder {
    pub fn add(&mut self, node: Node, inputs: &[&RowSet]) -> usize {
        self.inputs.push(inputs.iter().map(|it| (it.node, it.outlet.clone())).collect());
        self.plan.nodes.push(node);
        self.plan.nodes.len() - 1
    }

    /// Takes back what a step added before it proved unsupported.
    pub fn truncate(&mut self, nodes: usize, tables: usize) {
        self.plan.nodes.truncate(nodes);
        self.inputs.truncate(nodes);
        self.tables.truncate(tables);
    }

    pub fn add_flow(&mut self, name: &str, parent: Option<&str>, about: About) -> String {
        let name = self.flow_names.claim(name);
        self.plan.flows.push(Flow { name: name.clone(), parent: parent.map(Into::into), about });
        name
    }

    /// Returns the notes and objectives of a flow, or with `None` those of the plan.
    pub fn about(&mut self, flow: Option<&str>) -> &mut About {
        match self.plan.flows.iter_mut().rfind(|it| Some(&*it.name) == flow) {
            Some(flow) => &mut flow.about,
            None => &mut self.plan.about,
        }
    }

    pub fn table(&self, name: &str) -> Option<&TargetTable> {
        self.tables.iter().find(|table| same_name(&table.apply.table, name))
    }

    pub fn finish(self) -> Plan {
        let Self { mut plan, inputs, tables, .. } = self;
        let edge = |plan: &Plan, from: usize, outlet, to: &str| Edge {
            outlet,
            ..Edge::new(&plan.nodes[from].name, to)
        };
        for (to, inputs) in inputs.into_iter().enumerate() {
            for (from, outlet) in inputs {
                plan.edges.push(edge(&plan, from, outlet, &plan.nodes[to].name));
            }
        }
        for TargetTable { rows, compare, apply, .. } in tables {
            let Node { flow, file_line, .. } = plan.nodes[rows.node].clone();
            plan.add_target(edge(&plan, rows.node, rows.outlet, ""), compare, apply);
            for node in plan.nodes.iter_mut().rev().take(2) {
                (node.flow, node.file_line) = (flow.clone(), file_line.clone());
            }
        }
        plan
    }
}
