//! Kahn's algorithm with levels, in time linear in nodes and edges, and without recursion.
//!
//! Nodes are the numbers below `count`, and an edge runs from a parent to a child.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Reference, fold_name};

/// Each node's earliest level: one above its highest parent. The nodes of a cycle are one group
/// on one level, and a node's reference to itself is ignored.
#[derive(Clone, Debug, PartialEq)]
pub struct Levels {
    pub level_of: Vec<u32>,
    /// The groups of more than one node.
    pub cycles: Vec<Vec<usize>>,
}

impl Levels {
    pub fn new(count: usize, edges: &[(usize, usize)]) -> Self {
        let groups = groups(count, edges);
        let mut group_of = vec![0; count];
        for (group, members) in groups.iter().enumerate() {
            members.iter().for_each(|&node| group_of[node] = group);
        }
        let between = edges.iter().map(|&(parent, child)| (group_of[parent], group_of[child]));
        let levels = kahn(groups.len(), between.filter(|(parent, child)| parent != child));
        let mut cycles: Vec<_> = groups.into_iter().filter(|group| group.len() > 1).collect();
        cycles.sort();
        Self { level_of: group_of.iter().map(|&g| levels[g].unwrap_or_default()).collect(), cycles }
    }

    /// Returns the nodes of each level, in their given order.
    pub fn by_level(&self) -> Vec<Vec<usize>> {
        let depth = self.level_of.iter().max().map_or(0, |&top| top as usize + 1);
        let mut levels = vec![Vec::new(); depth];
        for (node, &level) in self.level_of.iter().enumerate() {
            levels[level as usize].push(node);
        }
        levels
    }
}

/// Returns one cycle, if there is any: each node is a parent of the next, and the last of the first.
pub fn find_cycle(count: usize, edges: &[(usize, usize)]) -> Option<Vec<usize>> {
    // Every node that Kahn's algorithm leaves has a parent that it leaves, so walking up repeats.
    let levels = kahn(count, edges.iter().copied());
    let mut stuck_parent = vec![None; count];
    for &(parent, child) in edges.iter().filter(|(parent, _)| levels[*parent].is_none()) {
        stuck_parent[child] = Some(parent);
    }
    let mut node = levels.iter().position(Option::is_none)?;
    let (mut path, mut seen_at) = (Vec::new(), vec![None; count]);
    while seen_at[node].is_none() {
        seen_at[node] = Some(path.len());
        path.push(node);
        node = stuck_parent[node]?;
    }
    let mut cycle = path.split_off(seen_at[node]?);
    cycle[1..].reverse();
    Some(cycle)
}

/// Returns each node's level, or `None` for a node in or below a cycle.
fn kahn(count: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<Option<u32>> {
    let (mut children, mut parents_left) = (vec![Vec::new(); count], vec![0usize; count]);
    for (parent, child) in edges {
        children[parent].push(child);
        parents_left[child] += 1;
    }
    let mut levels = vec![None; count];
    let mut ready: Vec<_> = (0..count).filter(|&node| parents_left[node] == 0).collect();
    let mut level = 0;
    while !ready.is_empty() {
        for node in std::mem::take(&mut ready) {
            levels[node] = Some(level);
            for &child in &children[node] {
                parents_left[child] -= 1;
                if parents_left[child] == 0 {
                    ready.push(child);
                }
            }
        }
        level += 1;
    }
    levels
}

/// Returns the strongly connected components. Of petgraph's two algorithms, this one does not recurse.
fn groups(count: usize, edges: &[(usize, usize)]) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), (), usize>::with_capacity(count, edges.len());
    for _ in 0..count {
        graph.add_node(());
    }
    graph.extend_with_edges(edges);
    let sorted = |group: Vec<NodeIndex<usize>>| {
        let mut nodes: Vec<_> = group.into_iter().map(NodeIndex::index).collect();
        nodes.sort_unstable();
        nodes
    };
    kosaraju_scc(&graph).into_iter().map(sorted).collect()
}

/// Tables, and their foreign keys as edges from parent to child.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableGraph {
    pub tables: Vec<String>,
    pub edges: Vec<(usize, usize)>,
}

impl TableGraph {
    /// References to tables that are not listed are left out: they put no load before another.
    pub fn new<'a>(tables: impl IntoIterator<Item = (&'a str, &'a [Reference])>) -> Self {
        let tables: Vec<_> = tables.into_iter().collect();
        let names = || tables.iter().map(|(name, _)| *name).zip(0..);
        let exact: HashMap<_, usize> = names().collect();
        let folded: HashMap<_, usize> = names().map(|(name, at)| (fold_name(name), at)).collect();
        let mut edges = Vec::new();
        for (child, (_, references)) in tables.iter().enumerate() {
            let parents = references.iter().filter_map(|Reference { parent, .. }| {
                exact.get(parent.as_str()).or_else(|| folded.get(&fold_name(parent)))
            });
            edges.extend(parents.map(|&parent| (parent, child)));
        }
        Self { tables: names().map(|(name, _)| name.to_owned()).collect(), edges }
    }

    pub fn levels(&self) -> Levels {
        Levels::new(self.tables.len(), &self.edges)
    }
}
