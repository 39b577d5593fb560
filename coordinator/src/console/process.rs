//! A plan as the business view draws it: each table is one shape, after its parents.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use lockstep_plan::{Edge, Node, Operator, Plan, Result, fold_name};

pub fn diagram(plan: &Plan) -> Result<String> {
    let targets = plan.targets()?;
    let readers = plan.edges.iter().counts_by(|edge| &edge.from);
    let own_reads: HashSet<_> = (targets.iter())
        .filter(|it| it.from.name == format!("{}.read", it.apply.table))
        .filter_map(|it| (readers[&it.from.name] == 1).then_some(&it.from.name))
        .collect();
    let is_shown = |node: &&Node| {
        !matches!(node.operator, Operator::Diff(_)) && !own_reads.contains(&node.name)
    };
    let mut nodes = plan.nodes.iter().filter(is_shown).cloned().collect_vec();
    let mut edges = plan.edges.clone();

    let taken: HashSet<_> = nodes.iter().map(|node| node.name.clone()).collect();
    let mut shapes = HashMap::new();
    for node in &mut nodes {
        if let Operator::Apply(apply) = &node.operator {
            if node.name == format!("{}.apply", apply.table) && !taken.contains(&apply.table) {
                node.name.clone_from(&apply.table);
            }
            shapes.insert(fold_name(&apply.table), node.name.clone());
        }
    }
    // Edges to the nodes that were left out are not drawn.
    for target in &targets {
        let shape = &shapes[&fold_name(&target.apply.table)];
        let outlet = target.input.outlet.clone();
        edges.push(Edge { outlet, ..Edge::new(&target.input.node, shape) });
        let parents =
            target.apply.references.iter().filter_map(|it| shapes.get(&fold_name(&it.parent)));
        let parents = parents.filter(|parent| *parent != shape).unique();
        edges.extend(parents.map(|parent| Edge { disabled: true, ..Edge::new(parent, shape) }));
    }
    lockstep_formats::draw_svg(&Plan { nodes, edges, ..plan.clone() })
}
