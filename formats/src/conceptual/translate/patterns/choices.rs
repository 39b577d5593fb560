//! Branches. An exclusive split from which one branch goes on is a filter, and else a router. Where
//! exclusive branches meet again, their rows form a union.

use itertools::Itertools;
use lockstep_plan::{Operator, Settings};

use crate::conceptual::translate::graph::{Arrow, Effect, ModelGraph};
use crate::conceptual::vocabulary::{takes_no_rows, takes_several};
use crate::conceptual::{Branching, Gateway, Link, LinkType, NodeType};
use crate::variables::expand;

/// The error says why a branch cannot be translated.
type Translated<T> = Result<T, String>;

pub fn split(graph: &mut ModelGraph) {
    let live = graph.live();
    for (at, arrows) in graph.leaving(Some(LinkType::Sequence)).iter().enumerate() {
        let guarded =
            arrows.iter().any(|&it| matches!(graph.arrows[it].link.guard, Branching::When(_)));
        let onward: Vec<_> =
            arrows.iter().copied().filter(|&it| live[graph.arrows[it].link.to]).collect();
        let vertex = &graph.vertices[at];
        let undecided = vertex.role == Effect::Through && vertex.annotation.op.is_none();
        if onward.is_empty() {
            continue;
        } else if undecided && vertex.step.kind == NodeType::Gateway(Gateway::Exclusive) {
            if guarded || arrows.len() > 1 {
                match exclusive(graph, arrows, &onward) {
                    Ok(operator) => graph.vertices[at].role = Effect::made(operator),
                    Err(reason) => make_placeholder(graph, at, arrows, reason),
                }
            }
        } else if guarded && (undecided || vertex.op().is_some()) {
            onward.iter().for_each(|&arrow| filter_branch(graph, arrows, arrow));
        }
    }
}

/// Makes the gateway a placeholder, and keeps its branches' labels and conditions for the designer.
fn make_placeholder(graph: &mut ModelGraph, gateway: usize, arrows: &[usize], reason: String) {
    graph.vertices[gateway].make_placeholder(reason);
    for &arrow in arrows {
        let Arrow { link, edge, .. } = &mut graph.arrows[arrow];
        edge.name = edge.name.take().or((!link.name.is_empty()).then(|| link.name.clone()));
        if let Branching::When(condition) = &link.guard {
            let note = format!("to {}: {}", graph.vertices[link.to].step.name, condition.trim());
            graph.vertices[gateway].annotation.about.notes.push(note);
        }
    }
}

/// Returns an arrow's condition as SQL. Some tools put `=` before every expression.
fn condition(graph: &ModelGraph, arrow: usize) -> Translated<Option<String>> {
    let Branching::When(text) = &graph.arrows[arrow].link.guard else { return Ok(None) };
    match expand(text.trim().trim_start_matches('=').trim(), graph.around.variables) {
        Ok(sql) if !sql.is_empty() => Ok(Some(sql)),
        Ok(_) => Err("a branch has a condition that is not SQL".to_owned()),
        Err(error) => Err(format!("the condition `{}` is not SQL: {}", text.trim(), error.message)),
    }
}

/// NULL is not true, so a row with no answer goes on to the next branch.
fn none_of<'a>(conditions: impl Iterator<Item = &'a String>) -> Vec<String> {
    conditions.map(|condition| format!("({condition}) is not true")).collect()
}

fn filter(condition: String) -> Operator {
    Operator::activity("filter", Settings::default().with("where", condition))
}

fn exclusive(graph: &mut ModelGraph, arrows: &[usize], onward: &[usize]) -> Translated<Operator> {
    let conditions: Vec<_> = arrows.iter().map(|&arrow| condition(graph, arrow)).try_collect()?;
    if conditions.iter().filter(|condition| condition.is_none()).count() > 1 {
        return Err(
            "more than one branch has no condition; give each but the default one".to_owned()
        );
    }
    if let [only] = onward {
        let at = arrows.iter().position(|arrow| arrow == only).unwrap_or_default();
        let before = if conditions[at].is_some() { &conditions[..at] } else { &conditions };
        let mut parts = none_of(before.iter().flatten());
        let own = |own: &String| if parts.is_empty() { own.clone() } else { format!("({own})") };
        parts.extend(conditions[at].as_ref().map(own));
        return Ok(filter(parts.join(" and ")));
    }
    let mut routes = Settings::default();
    for ((&arrow, condition), number) in arrows.iter().zip(conditions).zip(1..) {
        let Some(condition) = condition else { continue };
        let Arrow { link, edge, .. } = &mut graph.arrows[arrow];
        let mut name =
            if link.name.is_empty() { format!("route {number}") } else { link.name.clone() };
        while routes.get(&name).is_some() {
            name += &format!(" {number}");
        }
        routes.0.push((name.clone(), condition.into()));
        edge.outlet = Some(name);
    }
    Ok(Operator::activity("router", Settings::default().with("routes", routes)))
}

/// From any step but an exclusive gateway, a row takes every branch whose condition it meets.
fn filter_branch(graph: &mut ModelGraph, arrows: &[usize], arrow: usize) {
    let link = graph.arrows[arrow].link.clone();
    let is_default = |other: &&usize| graph.arrows[**other].link.guard == Branching::Otherwise;
    let is_first_default = || arrows.iter().find(is_default) == Some(&arrow);
    let sql = match link.guard {
        Branching::Always => return,
        Branching::When(_) => condition(graph, arrow).map(Option::unwrap_or_default),
        Branching::Otherwise if !is_first_default() => {
            Err("there is another default flow".to_owned())
        }
        Branching::Otherwise => {
            let others: Translated<Vec<_>> =
                arrows.iter().map(|&it| condition(graph, it)).collect();
            others.map(|others| none_of(others.iter().flatten()).join(" and "))
        }
    };
    let role = Effect::made(sql.map_or_else(Operator::placeholder, filter));
    let name = format!("To {}", graph.vertices[link.to].step.name);
    let gate = graph.add(link.from, NodeType::Gateway(Gateway::Exclusive), name.trim(), role);
    let position = graph.arrows[arrow].position.take();
    graph.arrows[arrow].link.to = gate;
    let link = Link { ranks: link.ranks, ..Link::new(gate, link.to, LinkType::Sequence) };
    graph.arrows.push(Arrow { link, position, ..Arrow::default() });
}

/// Flows that meet anywhere but at a parallel or inclusive gateway are alternatives.
pub fn merge(graph: &mut ModelGraph) {
    let (live, carrying) = (graph.live(), graph.carrying());
    for (at, arrows) in graph.arriving(Some(LinkType::Sequence)).into_iter().enumerate() {
        let brings_rows = |&arrow: &usize| {
            carrying[graph.arrows[arrow].link.from] && graph.arrows[arrow].position.is_none()
        };
        let arrows: Vec<_> = arrows.into_iter().filter(brings_rows).collect();
        let vertex = &graph.vertices[at];
        let waits =
            matches!(vertex.step.kind, NodeType::Gateway(Gateway::Parallel | Gateway::Inclusive));
        if arrows.len() < 2
            || !live[at]
            || waits
            || vertex.is(takes_several)
            || vertex.is(takes_no_rows)
        {
            continue;
        }
        let union = Effect::made(Operator::activity("union", Settings::default()));
        if vertex.role == Effect::Through
            && vertex.step.kind == NodeType::Gateway(Gateway::Exclusive)
        {
            graph.vertices[at].role = union;
        } else {
            let gate = graph.add(at, NodeType::Gateway(Gateway::Exclusive), "", union);
            arrows.iter().for_each(|&arrow| graph.arrows[arrow].link.to = gate);
            graph.connect(gate, at, LinkType::Sequence);
        }
    }
}
