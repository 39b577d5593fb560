//! Leads rows into a sub-process or a called process, and out of it again.

use itertools::Itertools;

use crate::conceptual::translate::graph::{Graph, Role};
use crate::conceptual::{Gate, Kind, Moment, Scope, Tie, Trigger};

/// Gives, for each vertex, whether it was opened.
pub fn open(graph: &mut Graph) -> Vec<bool> {
    let (arriving, leaving) = (graph.arriving(None), graph.leaving(None));
    let inside = graph.vertices.iter().enumerate().filter(|(_, it)| it.role != Role::Outside);
    let members = inside.map(|(at, vertex)| (vertex.step.scope, at)).into_group_map();
    let bodies = graph.vertices.iter().enumerate().map(|(at, vertex)| match vertex.step.kind {
        Kind::SubProcess => Some(Scope { within: Some(at), ..vertex.step.scope }),
        Kind::Call(Some(pool)) => Some(Scope { pool, within: None }),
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
        if graph.vertices[at].role == Role::Written {
            graph.vertices[at].give_up("it has both an operator and steps of its own");
            continue;
        }
        opened[at] = true;
        let annotation = std::mem::take(&mut graph.vertices[at].annotation);
        graph.scopes.entry(body).or_default().absorb(annotation);
        if body.within.is_none() {
            graph.callers.insert(body.pool, graph.vertices[at].step.scope);
        }
        // A parallel gateway, so that the rows of two ends are not taken for one stream.
        let exit = graph.add(at, Kind::Gateway(Gate::Parallel), "", Role::Through);
        exits[at] = exit;
        leaving[at].iter().for_each(|&arrow| graph.arrows[arrow].link.from = exit);
        for &member in members {
            let link = |arrow: &usize| &graph.arrows[*arrow].link;
            let kind = |vertex: usize| &graph.vertices[vertex].step.kind;
            let in_sequence = |arrow| matches!(link(arrow).kind, Tie::Sequence | Tie::Boundary);
            let starts = !arriving[member].iter().any(in_sequence)
                && !matches!(
                    kind(member),
                    Kind::Store | Kind::Event(Moment::Start, Trigger::Message)
                );
            let splits =
                |at: usize| *kind(at) == Kind::Gateway(Gate::Exclusive) && leaving[at].len() > 1;
            let (dropped, kept): (Vec<usize>, Vec<_>) =
                arriving[member].iter().partition(|arrow| splits(link(arrow).from));
            let is_end = *kind(member) == Kind::END;
            let ends = match kind(member) {
                Kind::Event(Moment::End, _) => is_end && !kept.is_empty(),
                other => *other != Kind::Store && !leaving[member].iter().any(in_sequence),
            };
            // A branch that goes straight to an end drops its rows, even if others leave by that end.
            if is_end && !dropped.is_empty() {
                let drain = graph.add(member, Kind::END, "", Role::Through);
                dropped.iter().for_each(|&arrow| graph.arrows[arrow].link.to = drain);
            }
            if starts {
                graph.connect(at, member, Tie::Sequence);
            }
            if ends {
                last_steps.push((member, exit));
            }
        }
    }
    last_steps.into_iter().for_each(|(step, exit)| graph.connect(exits[step], exit, Tie::Sequence));
    opened
}
