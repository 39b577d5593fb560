//! Divides a plan into transformations, and puts them in order.
//!
//! A transformation's steps all run at once. So a flow is one transformation, unless it must wait
//! halfway: for another flow, or for a table to be loaded.

use std::collections::{HashMap, HashSet};

use lockstep_plan::{Error, Flow, Metric, Node, Operator, Plan, Result, fold_name};
use petgraph::Direction::Incoming;
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

const MAX_COPIES: u32 = 256;

pub struct Transformation<'a> {
    pub flow: Option<&'a Flow>,
    /// Each node comes after its inputs.
    pub nodes: Vec<&'a Node>,
}

/// With `by_flow` false, only tables divide the plan.
pub fn split(plan: &Plan, by_flow: bool) -> Result<Vec<Transformation<'_>>> {
    let graph = waits(plan);
    let mut left = toposort(petgraph::visit::Reversed(&graph), None).map_err(|cycle| {
        let error =
            Error::input("Kettle loads tables one after another, and this waits for itself");
        plan.nodes[cycle.node_id()].blame(error.hint("take out a reference of the cycle"))
    })?;
    left.reverse();
    let mut flows: Vec<_> =
        plan.nodes.iter().map(|it| it.flow.as_deref().filter(|_| by_flow)).collect();
    // A table in no flow is loaded where its rows are made.
    for &at in &left {
        if matches!(plan.nodes[at].operator, Operator::Diff(_) | Operator::Apply(_)) {
            let input = graph.edges_directed(at, Incoming).find(|(.., is_table)| !**is_table);
            flows[at] = flows[at].or(input.and_then(|(from, ..)| flows[from]));
        }
    }
    let flow_of = |at: usize| flows[at];
    let (mut done, mut parts) = (HashSet::new(), Vec::new());
    while !left.is_empty() {
        // What each flow could do next, and whether that is all of it.
        let (mut ready, mut can_run) =
            (Vec::<(Option<&str>, Vec<usize>, bool)>::new(), HashSet::new());
        for &at in &left {
            let is_ready = graph.edges_directed(at, Incoming).all(|(from, _, &is_table)| {
                done.contains(&from)
                    || !is_table && can_run.contains(&from) && flow_of(from) == flow_of(at)
            });
            let place = ready.iter().position(|it| it.0 == flow_of(at)).unwrap_or_else(|| {
                ready.push((flow_of(at), Vec::new(), true));
                ready.len() - 1
            });
            ready[place].2 &= is_ready;
            if is_ready {
                can_run.insert(at);
                ready[place].1.push(at);
            }
        }
        let best =
            ready.into_iter().filter(|it| !it.1.is_empty()).min_by_key(|(.., is_all)| !is_all);
        let (flow, nodes, _) = best.ok_or_else(|| Error::bug("no flow can run"))?;
        done.extend(nodes.iter().copied());
        left.retain(|at| !done.contains(at));
        parts.push(Transformation {
            flow: plan.flows.iter().find(|it| Some(&*it.name) == flow),
            nodes: nodes.into_iter().map(|at| &plan.nodes[at]).collect(),
        });
    }
    Ok(parts)
}

/// Returns what each node waits for, and whether it waits for a whole table rather than for rows.
fn waits(plan: &Plan) -> DiGraphMap<usize, bool> {
    let places: HashMap<_, _> =
        plan.nodes.iter().enumerate().map(|(at, it)| (&*it.name, at)).collect();
    let mut graph = DiGraphMap::new();
    (0..plan.nodes.len()).for_each(|at| _ = graph.add_node(at));
    let mut writers = HashMap::<String, Vec<usize>>::new();
    for (at, node) in plan.nodes.iter().enumerate() {
        match &node.operator {
            Operator::Apply(apply) => {
                writers.entry(fold_name(&apply.table)).or_default().insert(0, at)
            }
            Operator::Activity(it) if it.op == "id_resolve" => {
                writers
                    .entry(fold_name(it.settings.text("table").unwrap_or_default()))
                    .or_default()
                    .push(at);
            }
            _ => {}
        }
    }
    let mut diffs = HashMap::new();
    for edge in plan.edges.iter().filter(|edge| !edge.disabled) {
        graph.add_edge(places[&*edge.from], places[&*edge.to], false);
        diffs.insert(places[&*edge.to], places[&*edge.from]);
    }
    for (at, node) in plan.nodes.iter().enumerate() {
        let (tables, waiter): (Vec<&str>, _) = match &node.operator {
            // The diff waits, so that it stays with its apply.
            Operator::Apply(apply) => {
                (apply.references.iter().map(|it| &*it.parent).collect(), diffs[&at])
            }
            Operator::Activity(it) => (it.settings.text("table").into_iter().collect(), at),
            _ => continue,
        };
        for writers in tables.into_iter().filter_map(|table| writers.get(&fold_name(table))) {
            for &writer in writers.iter().take_while(|&&writer| writer != at) {
                graph.add_edge(writer, waiter, true);
            }
        }
    }
    graph
}

/// How many copies of a node's steps to start: its `parallelism` or `cpus`, or else its flow's.
/// Copies shuffle rows, so a plan that minds their order gets none.
pub fn copies(plan: &Plan, node: &Node) -> u32 {
    let flow = |name: &Option<String>| plan.flows.iter().find(|it| Some(&it.name) == name.as_ref());
    let flows = std::iter::successors(flow(&node.flow), |it| flow(&it.parent)).map(|it| &it.about);
    let mut abouts = std::iter::once(&node.about).chain(flows).chain([&plan.about]);
    let cpus = abouts.find_map(|about| {
        let objective = about.objectives.iter().find(|it| it.metric == Metric::Parallelism);
        objective.map(|it| &it.value).or(about.resources.get("cpus"))?.parse().ok()
    });
    cpus.filter(|cpus| (2..=MAX_COPIES).contains(cpus) && !minds_order(plan)).unwrap_or(1)
}

fn minds_order(plan: &Plan) -> bool {
    plan.nodes.iter().any(|node| match &node.operator {
        Operator::Activity(it) => {
            ["sort", "number", "distinct", "append_file"].contains(&&*it.op)
                || it.settings.get("duplicates").is_some()
        }
        _ => false,
    })
}
