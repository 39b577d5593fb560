//! The patterns of a process diagram, and the operators that they stand for.

mod choices;
mod nesting;
mod parallel;
mod timers;

use std::collections::HashMap;

use lockstep_plan::{Operator, Settings};

use super::graph::{Effect, ModelGraph};
use crate::conceptual::{EventTrigger, EventType, Gateway, LinkType, NodeType, Repeat};

/// Each pattern relies on those before it.
pub fn recognise(graph: &mut ModelGraph) {
    parallel::count_instances(graph);
    follow_link_events(graph);
    mark_boundaries(graph);
    let opened = nesting::open(graph);
    mark_steps(graph, &opened);
    parallel::partition(graph);
    timers::find_schedule(graph);
    parallel::put_in_series(graph);
    choices::split(graph);
    choices::merge(graph);
}

fn follow_link_events(graph: &mut ModelGraph) {
    let events = |event_type| {
        let named =
            graph.vertices.iter().enumerate().filter_map(move |(at, it)| match &it.step.kind {
                NodeType::Event(own, EventTrigger::Link(name))
                    if *own == event_type && it.role != Effect::Outside =>
                {
                    let name = if name.is_empty() { &it.step.name } else { name };
                    Some(((it.step.scope, name.clone()), at))
                }
                _ => None,
            });
        named.collect::<Vec<_>>()
    };
    let catches: HashMap<_, _> = events(EventType::Catch).into_iter().collect();
    for (name, throw) in events(EventType::Throw) {
        match catches.get(&name) {
            Some(&catch) => graph.connect(throw, catch, LinkType::Sequence),
            None => graph.vertices[throw].make_placeholder("no event catches this link"),
        }
    }
}

/// An error event on a task's border takes the rows that the task rejects.
fn mark_boundaries(graph: &mut ModelGraph) {
    for arrow in graph.arrows.iter_mut().filter(|arrow| arrow.link.kind == LinkType::Boundary) {
        let is_error = matches!(
            graph.vertices[arrow.link.to].step.kind,
            NodeType::Event(_, EventTrigger::Error)
        );
        if is_error && graph.vertices[arrow.link.from].role == Effect::Written {
            arrow.edge.outlet = Some("rejected".to_owned());
        } else {
            graph.vertices[arrow.link.to]
                .make_placeholder("this boundary event has no meaning for rows");
        }
    }
}

/// Marks the steps whose meaning does not depend on their neighbours.
fn mark_steps(graph: &mut ModelGraph, opened: &[bool]) {
    for (vertex, &opened) in graph.vertices.iter_mut().zip(opened) {
        if vertex.step.repeat == Repeat::Loop && (opened || vertex.role == Effect::Written) {
            vertex
                .make_placeholder("it repeats, and an operator runs once; remove its loop marker");
        }
        if opened || vertex.role != Effect::Through || vertex.annotation.op.is_some() {
            continue;
        }
        match &vertex.step.kind {
            NodeType::Task | NodeType::Receive | NodeType::SubProcess => {
                vertex.make_placeholder(
                    "it has no operator; add a line such as `op: filter` to its text",
                );
            }
            NodeType::Call(_) => vertex.make_placeholder(
                "the process that it calls is elsewhere, empty, or called more than once",
            ),
            NodeType::Gateway(Gateway::Other) => {
                vertex.make_placeholder("this kind of gateway has no meaning for rows")
            }
            NodeType::Event(EventType::Catch, EventTrigger::Other) => {
                vertex.make_placeholder("this kind of event has no meaning for rows");
            }
            // Any row that gets here fails the run.
            NodeType::Event(EventType::End, EventTrigger::Error) => {
                let reason = if vertex.step.name.is_empty() { "error" } else { &vertex.step.name };
                let rules =
                    Settings::default().with("rules", Settings::default().with(reason, "false"));
                vertex.role = Effect::made(Operator::activity("validate", rules));
            }
            _ => {}
        }
    }
}
