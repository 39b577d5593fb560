//! Levels and cycles, against their definitions.

use lockstep_plan::{Levels, find_cycle};

fn random_graph(seed: u64) -> (usize, Vec<(usize, usize)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(1..14);
    let edges =
        (0..random.usize(..2 * count)).map(|_| (random.usize(..count), random.usize(..count)));
    (count, edges.collect())
}

/// `[a][b]`: whether a path of one edge or more leads from `a` to `b`.
fn paths(count: usize, edges: &[(usize, usize)]) -> Vec<Vec<bool>> {
    let mut leads = vec![vec![false; count]; count];
    edges.iter().for_each(|&(parent, child)| leads[parent][child] = true);
    for via in 0..count {
        for (from, to) in (0..count * count).map(|pair| (pair / count, pair % count)) {
            leads[from][to] |= leads[from][via] && leads[via][to];
        }
    }
    leads
}

#[test]
fn each_node_is_one_above_its_highest_ancestor_outside_its_cycle() {
    for seed in 0..500 {
        let (count, edges) = random_graph(seed);
        let (leads, levels) = (paths(count, &edges), Levels::new(count, &edges));
        for (node, reached) in leads.iter().enumerate() {
            let above = (0..count).filter(|&other| leads[other][node] && !reached[other]);
            let expected = above.map(|other| levels.level_of[other] + 1).max().unwrap_or(0);
            assert_eq!(levels.level_of[node], expected, "seed {seed}");
            let in_cycle =
                (0..count).any(|other| other != node && reached[other] && leads[other][node]);
            assert_eq!(levels.cycles.concat().contains(&node), in_cycle, "seed {seed}");
        }
    }
}

#[test]
fn a_cycle_is_found_exactly_when_there_is_one() {
    for seed in 0..500 {
        let (count, edges) = random_graph(seed);
        let leads = paths(count, &edges);
        let cycle = find_cycle(count, &edges).unwrap_or_default();
        assert_eq!(cycle.is_empty(), (0..count).all(|node| !leads[node][node]), "seed {seed}");
        for (at, &node) in cycle.iter().enumerate() {
            assert!(edges.contains(&(node, cycle[(at + 1) % cycle.len()])), "seed {seed}");
        }
    }
}

#[test]
fn a_long_chain_overflows_no_stack() {
    const COUNT: usize = 200_000;
    let mut edges: Vec<_> = (1..COUNT).map(|node| (node - 1, node)).collect();
    assert_eq!(Levels::new(COUNT, &edges).by_level().len(), COUNT);
    edges.push((COUNT - 1, 0));
    assert_eq!(Levels::new(COUNT, &edges).by_level().len(), 1);
    assert_eq!(find_cycle(COUNT, &edges).unwrap().len(), COUNT);
}
