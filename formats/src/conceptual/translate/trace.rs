//! Leads each node back to its task, its rules and its business events.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{About, Operator, Plan};

use super::graph::{Effect, Vertex};

use crate::conceptual::vocabulary::{EXTRACT, operator_for};
use crate::picture::numbered_edges;

/// The most trace entries that one node inherits.
const MAX_ENTRIES: usize = 32;

/// Returns the vertex's own trace, without what it inherits.
pub fn trace_of(vertex: &Vertex) -> Vec<String> {
    let (step, annotation) = (&vertex.step, &vertex.annotation);
    let kind = step.kind.word();
    let task = (!step.name.is_empty() && kind != "event").then(|| format!("{kind}: {}", step.name));
    let written = annotation.op.as_deref().filter(|_| vertex.role == Effect::Written);
    let template = written.filter(|op| operator_for(op) != *op).map(|op| format!("template: {op}"));
    let has_event = annotation.about.trace.iter().any(|entry| entry.starts_with("event: "));
    let event =
        (vertex.op() == Some(EXTRACT) && !has_event).then(|| format!("event: {}", step.name));
    task.into_iter().chain(template).chain(annotation.about.trace.clone()).chain(event).collect()
}

/// An event reaches every node after it, and a rule every table.
pub fn propagate(plan: &mut Plan) {
    let mut next = vec![Vec::new(); plan.nodes.len()];
    numbered_edges(plan).into_iter().for_each(|(_, (from, to))| next[from].push(to));
    let tables: HashMap<_, _> = (plan.nodes.iter().enumerate())
        .filter_map(|(at, node)| match &node.operator {
            Operator::Apply(apply) => Some((apply.table.as_str(), at)),
            _ => None,
        })
        .collect();
    for (at, node) in plan.nodes.iter().enumerate() {
        if let Operator::Activity(activity) = &node.operator
            && activity.op == "warehouse"
            && let Some(&load) = activity.settings.text("table").and_then(|it| tables.get(it))
        {
            next[load].push(at);
        }
    }
    for kind in ["rule: ", "event: "] {
        let of_kind = |about: &About| {
            about
                .trace
                .iter()
                .filter(|entry| entry.starts_with(kind))
                .take(MAX_ENTRIES)
                .cloned()
                .collect_vec()
        };
        let mut known = plan.nodes.iter().map(|node| of_kind(&node.about)).collect_vec();
        let mut waiting = (0..known.len()).filter(|&at| !known[at].is_empty()).collect_vec();
        while let Some(at) = waiting.pop() {
            let entries = known[at].clone();
            waiting.extend(next[at].iter().filter(|&&to| add(&mut known[to], &entries)));
        }

        for (node, entries) in plan.nodes.iter_mut().zip(&known) {
            // A diff is part of its table, whose trace is the apply's.
            let is_table = matches!(node.operator, Operator::Apply(_));
            if is_table || kind == "event: " && !matches!(node.operator, Operator::Diff(_)) {
                add(&mut node.about.trace, entries);
            }
        }
    }
}

/// Adds the entries that `trace` lacks, and tells whether there were any.
fn add(trace: &mut Vec<String>, entries: &[String]) -> bool {
    let before = trace.len();
    for entry in entries.iter().take(MAX_ENTRIES) {
        if trace.len() < MAX_ENTRIES && !trace.contains(entry) {
            trace.push(entry.clone());
        }
    }
    trace.len() > before
}
