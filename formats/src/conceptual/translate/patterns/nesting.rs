//! Leads rows into a sub-process or a called process, and out of it again.

use itertools::Itertools;

use crate::conceptual::translate::graph::{Effect, ModelGraph};
use crate::conceptual::{Container, EventTrigger, EventType, Gateway, LinkType, NodeType};

/// Returns, for each vertex, whether rows were led into its body.
pub fn open(graph: &mut ModelGraph) -> Vec<bool> {
    let (arriving, leaving) = (graph.arriving(None), graph.leaving(None));
    let inside = graph.vertices.iter().enumerate().filter(|(_, it)| it.role != Effect::Outside);
    let members = inside.map(|(at, vertex)| (vertex.step.scope, at)).into_group_map();
    let bodies = graph.vertices.iter().enumerate().map(|(at, vertex)| match vertex.step.kind {
        NodeType::SubProcess => Some(Container { within: Some(at), ..vertex.step.scope }),
        NodeType::Call(Some(pool)) => Some(Container { pool, within: None }),
        _ => None,
    });
    let bodies: Vec<_> = bodies.collect();
    let uses = bodies.iter().flatten().counts();

    let mut opened = vec![false; bodies.len()];
    let mut exits: Vec<_> = (0..bodies.len()).collect();
    let mut last_steps = Vec::new();
    for (at, body) in bodies.iter().enumerate() {
        let Some(body) = body.filter(|body| uses[body] == 1) else { continue };
        let Some(members) = members.get(&body) else { continue };
        let outer = |pool: &usize| graph.callers.get(pool).map(|caller| caller.pool);
        let mut callers = std::iter::successors(Some(graph.vertices[at].step.scope.pool), outer);
        if body.within.is_none() && callers.contains(&body.pool) {
            continue;
        }
        if graph.vertices[at].role == Effect::Written {
            graph.vertices[at].make_placeholder("it has both an operator and steps of its own");
            continue;
        }
        opened[at] = true;
        let annotation = std::mem::take(&mut graph.vertices[at].annotation);
        graph.scopes.entry(body).or_default().merge(annotation);
        if body.within.is_none() {
            graph.callers.insert(body.pool, graph.vertices[at].step.scope);
        }
        // A parallel gateway, so that the rows of two ends are not taken for one stream.
        let exit = graph.add(at, NodeType::Gateway(Gateway::Parallel), "", Effect::Through);
        exits[at] = exit;
        leaving[at].iter().for_each(|&arrow| graph.arrows[arrow].link.from = exit);
        for &member in members {
            let link = |arrow: &usize| &graph.arrows[*arrow].link;
            let kind = |vertex: usize| &graph.vertices[vertex].step.kind;
            let in_sequence =
                |arrow| matches!(link(arrow).kind, LinkType::Sequence | LinkType::Boundary);
            let starts = !arriving[member].iter().any(in_sequence)
                && !matches!(
                    kind(member),
                    NodeType::Store | NodeType::Event(EventType::Start, EventTrigger::Message)
                );
            let splits = |at: usize| {
                *kind(at) == NodeType::Gateway(Gateway::Exclusive) && leaving[at].len() > 1
            };
            let (dropped, kept): (Vec<usize>, Vec<_>) =
                arriving[member].iter().partition(|arrow| splits(link(arrow).from));
            let is_end = *kind(member) == NodeType::END;
            let ends = match kind(member) {
                NodeType::Event(EventType::End, _) => is_end && !kept.is_empty(),
                other => *other != NodeType::Store && !leaving[member].iter().any(in_sequence),
            };
            // A branch that goes straight to an end drops its rows, even if others leave by that end.
            if is_end && !dropped.is_empty() {
                let drain = graph.add(member, NodeType::END, "", Effect::Through);
                dropped.iter().for_each(|&arrow| graph.arrows[arrow].link.to = drain);
            }
            if starts {
                graph.connect(at, member, LinkType::Sequence);
            }
            if ends {
                last_steps.push((member, exit));
            }
        }
    }
    last_steps
        .into_iter()
        .for_each(|(step, exit)| graph.connect(exits[step], exit, LinkType::Sequence));
    opened
}
