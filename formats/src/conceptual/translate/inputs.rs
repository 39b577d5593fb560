//! Finds each node's inputs, by walking back through all that rows only pass, and puts them in order.

use std::collections::HashSet;

use itertools::Itertools;
use lockstep_plan::{Edge, Error, Result};

use super::graph::{Effect, ModelGraph};
use crate::conceptual::LinkType;
use crate::conceptual::vocabulary::{gathers, gives_no_rows, takes_no_rows, takes_several};

/// Gateways can join every task to every other with few lines.
const MAX_EDGES: usize = 50_000;

#[derive(Clone)]
pub struct Input {
    pub from: usize,
    pub edge: Edge,
    position: Option<usize>,
    /// The type of the link by which the input arrives at the node.
    link_type: LinkType,
}

/// Returns the inputs of each vertex.
pub fn resolve(graph: &mut ModelGraph) -> Result<Vec<Vec<Input>>> {
    let (arriving, mut all, mut count) = (graph.arriving(None), Vec::new(), 0);
    for at in 0..graph.vertices.len() {
        let is_node = graph.vertices[at].op().is_some();
        let inputs = if is_node { walk_back(graph, &arriving, at) } else { Vec::new() };
        count += inputs.len();
        if count > MAX_EDGES {
            return Err(Error::input(format!("{} means more than {MAX_EDGES} edges", graph.file))
                .hint("split the model"));
        }
        all.push(inputs);
    }
    for (vertex, inputs) in graph.vertices.iter_mut().zip(&mut all) {
        let clear = inputs.iter().map(|it| it.position.ok_or(it.link_type)).all_unique();
        if !clear && !vertex.is(gathers) {
            vertex.make_placeholder(match vertex.is(takes_several) {
                true => "its inputs have no order; label their flows `in1` and `in2`",
                false => {
                    "several streams reach it; combine them first with a join, a union or a merge"
                }
            });
        }
        put_in_order(inputs);
    }
    Ok(all)
}

fn walk_back(graph: &ModelGraph, arriving: &[Vec<usize>], node: usize) -> Vec<Input> {
    let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
    let start = |&arrow: &usize| {
        let link_type = graph.arrows[arrow].link.kind;
        (arrow, Input { from: node, edge: Edge::default(), position: None, link_type })
    };
    let mut waiting: Vec<_> = arriving[node].iter().rev().map(start).collect();
    while let Some((arrow, later)) = waiting.pop() {
        let arrow = &graph.arrows[arrow];
        let (from, own) = (arrow.link.from, arrow.edge.clone());
        let edge = Edge {
            outlet: own.outlet.or(later.edge.outlet),
            disabled: own.disabled || later.edge.disabled,
            partitioning: later.edge.partitioning.or(own.partitioning),
            name: own.name.or(later.edge.name),
            ..own
        };
        let input = Input { from, edge, position: later.position.or(arrow.position), ..later };
        let only_orders =
            graph.vertices[from].is(gives_no_rows) || graph.vertices[node].is(takes_no_rows);
        if graph.vertices[from].role != Effect::Through {
            inputs.extend((input.position.is_some() || !only_orders).then_some(input));
        } else if seen.insert((from, input.position, input.link_type)) {
            waiting.extend(arriving[from].iter().rev().map(|&arrow| (arrow, input.clone())));
        }
    }
    inputs
}

/// The numbered inputs take their places, and the others fill the gaps.
fn put_in_order(inputs: &mut Vec<Input>) {
    inputs.sort_by_key(|input| (input.position, input.link_type));
    let numbered = inputs.split_off(inputs.partition_point(|input| input.position.is_none()));
    for input in numbered {
        inputs.insert(input.position.map_or(0, |number| number - 1).min(inputs.len()), input);
    }
}
