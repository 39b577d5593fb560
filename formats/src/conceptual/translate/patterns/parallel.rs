//! Parallelism: multi-instance steps, and branches that work on the same rows side by side.

use lockstep_plan::{Comparison, Metric, Objective};

use crate::conceptual::translate::graph::{Effect, ModelGraph};
use crate::conceptual::vocabulary::{adds_columns, takes_several};
use crate::conceptual::{Branching, Gateway, LinkType, NodeType, Repeat};

/// The rows are dealt out among the instances.
pub fn partition(graph: &mut ModelGraph) {
    for arrow in graph.arrows.iter_mut().filter(|arrow| arrow.link.kind == LinkType::Sequence) {
        let repeat = graph.vertices[arrow.link.to].step.repeat;
        if matches!(repeat, Repeat::Parallel(count) if count != Some(1)) {
            arrow.edge.partitioning.get_or_insert_with(|| "round_robin".to_owned());
        }
    }
}

pub fn count_instances(graph: &mut ModelGraph) {
    for vertex in graph.vertices.iter_mut().filter(|vertex| vertex.role != Effect::Outside) {
        if let Repeat::Parallel(Some(count)) = vertex.step.repeat {
            let (metric, comparison, value) =
                (Metric::Parallelism, Comparison::Equal, count.to_string());
            let objective = Objective { statistic: None, metric, comparison, value };
            vertex.annotation.about.objectives.push(objective);
        }
    }
}

/// Where each branch between a fork and a join only adds columns, the join means the row with all
/// of them. One branch after another gives that row, and the engine streams through them at once.
pub fn put_in_series(graph: &mut ModelGraph) {
    let (arriving, leaving) =
        (graph.arriving(Some(LinkType::Sequence)), graph.leaving(Some(LinkType::Sequence)));
    for join in 0..graph.vertices.len() {
        let combines = |&arrow: &usize| {
            let next = &graph.vertices[graph.arrows[arrow].link.to];
            next.is(takes_several) && !next.is(adds_columns)
        };
        let is_join = graph.vertices[join].step.kind == NodeType::Gateway(Gateway::Parallel);
        if !is_join || arriving[join].len() < 2 || leaving[join].iter().any(combines) {
            continue;
        }
        let branches = arriving[join].iter().map(|&last| branch(graph, &arriving, &leaving, last));
        let Some(branches) = branches.collect::<Option<Vec<_>>>() else { continue };
        let fork = graph.arrows[branches[0].0].link.from;
        let from_fork = |&(first, _): &(usize, usize)| graph.arrows[first].link.from == fork;
        if graph.vertices[fork].step.kind == NodeType::Gateway(Gateway::Exclusive)
            || !branches.iter().all(from_fork)
        {
            continue;
        }
        for pair in branches.windows(2) {
            let seam = graph.add(join, NodeType::Gateway(Gateway::Parallel), "", Effect::Through);
            graph.arrows[pair[0].1].link.to = seam;
            graph.arrows[pair[1].0].link.from = seam;
        }
    }
}

/// Returns the first and last arrow of the run of column-adding steps that ends in `last`.
fn branch(
    graph: &ModelGraph,
    arriving: &[Vec<usize>],
    leaving: &[Vec<usize>],
    last: usize,
) -> Option<(usize, usize)> {
    let mut first = last;
    // A run is no longer than the graph; a loop would be.
    for _ in 0..arriving.len() {
        let arrow = &graph.arrows[first];
        let from = arrow.link.from;
        if arrow.position.is_some()
            || arrow.edge.outlet.is_some()
            || arrow.link.guard != Branching::Always
        {
            return None;
        }
        match arriving.get(from).map(Vec::as_slice) {
            Some(&[before])
                if graph.vertices[from].is(adds_columns) && leaving[from].len() == 1 =>
            {
                first = before;
            }
            _ => return Some((first, last)),
        }
    }
    None
}
