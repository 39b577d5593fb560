//! Requirements, BPMN, XPDL and pictures.

mod annotations;
mod diagram;
mod patterns;
mod pictures;
mod requirements;
mod round_trip;
mod xpdl;

use std::path::Path;

use itertools::Itertools;
use lockstep_formats::write_plan;
use lockstep_plan::{Node, Plan};

use crate::FOLDER;

fn written(plan: &Plan, file: &str) -> String {
    write_plan(plan, &Path::new(FOLDER).join(file)).unwrap().remove(0).1
}

fn node<'a>(plan: &'a Plan, name: &str) -> &'a Node {
    plan.nodes.iter().find(|node| node.name == name).unwrap_or_else(|| panic!("{}", logic(plan)))
}

/// A line for each node, with its inputs and its operator.
fn logic(plan: &Plan) -> String {
    let line = |node: &Node| {
        let mut inputs =
            plan.edges.iter().filter(|edge| edge.to == node.name).map(|edge| {
                [Some(&edge.from), edge.outlet.as_ref()].into_iter().flatten().join(".")
            });
        let alone =
            Plan { nodes: vec![Node::new(&node.name, node.operator.clone())], ..Plan::default() };
        let yaml = written(&alone, "plan.yaml");
        let operator = yaml.split_once("    op: ").unwrap().1.trim_end().replace("\n    ", "; ");
        format!("{}({}) {operator}\n", node.name, inputs.join(", "))
    };
    plan.nodes.iter().map(line).collect()
}
