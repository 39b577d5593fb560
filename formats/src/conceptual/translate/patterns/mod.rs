//! The patterns of a process diagram, and the operators that they stand for.

mod choices;
mod nesting;
mod parallel;
mod timers;

use std::collections::HashMap;

use lockstep_plan::{Operator, Settings};

use super::graph::{Graph, Role};
use crate::conceptual::{Gate, Kind, Moment, Repeat, Tie, Trigger};

/// Each pattern relies on those before it.
pub fn recognise(graph: &mut Graph) {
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

fn follow_link_events(graph: &mut Graph) {
    let events = |moment| {
        let named =
            graph.vertices.iter().enumerate().filter_map(move |(at, it)| match &it.step.kind {
                Kind::Event(own, Trigger::Link(name))
                    if *own == moment && it.role != Role::Outside =>
                {
                    let name = if name.is_empty() { &it.step.name } else { name };
                    Some(((it.step.scope, name.clone()), at))
                }
                _ => None,
            });
        named.collect::<Vec<_>>()
    };
    let catches: HashMap<_, _> = events(Moment::Catch).into_iter().collect();
    for (name, throw) in events(Moment::Throw) {
        match catches.get(&name) {
            Some(&catch) => graph.connect(throw, catch, Tie::Sequence),
            None => graph.vertices[throw].give_up("no event catches this link"),
        }
    }
}

/// An error event on a task's border takes the rows that the task rejects.
fn mark_boundaries(graph: &mut Graph) {
    for arrow in graph.arrows.iter_mut().filter(|arrow| arrow.link.kind == Tie::Boundary) {
        let is_error =
            matches!(graph.vertices[arrow.link.to].step.kind, Kind::Event(_, Trigger::Error));
        if is_error && graph.vertices[arrow.link.from].role == Role::Written {
            arrow.edge.outlet = Some("rejected".to_owned());
        } else {
            graph.vertices[arrow.link.to].give_up("this boundary event has no meaning for rows");
        }
    }
}

/// The steps whose meaning does not depend on their neighbours.
fn mark_steps(graph: &mut Graph, opened: &[bool]) {
    for (vertex, &opened) in graph.vertices.iter_mut().zip(opened) {
        if vertex.step.repeat == Repeat::Loop && (opened || vertex.role == Role::Written) {
            vertex.give_up("it repeats, and an operator runs once; remove its loop marker");
        }
        if opened || vertex.role != Role::Through || vertex.annotation.op.is_some() {
            continue;
        }
        match &vertex.step.kind {
            Kind::Task | Kind::Receive | Kind::SubProcess => {
                vertex.give_up("it has no operator; add a line such as `op: filter` to its text");
            }
            Kind::Call(_) => vertex
                .give_up("the process that it calls is elsewhere, empty, or called more than once"),
            Kind::Gateway(Gate::Other) => {
                vertex.give_up("this kind of gateway has no meaning for rows")
            }
            Kind::Event(Moment::Catch, Trigger::Other) => {
                vertex.give_up("this kind of event has no meaning for rows");
            }
            // Any row that gets here fails the run.
            Kind::Event(Moment::End, Trigger::Error) => {
                let reason = if vertex.step.name.is_empty() { "error" } else { &vertex.step.name };
                let rules =
                    Settings::default().with("rules", Settings::default().with(reason, "false"));
                vertex.role = Role::made(Operator::activity("validate", rules));
            }
            _ => {}
        }
    }
}
