//! Pools and sub-processes become flows. What is said of a step that is no node, such as a start
//! event, is said of its flow.

use std::collections::{HashMap, HashSet};

use lockstep_plan::{About, Error, Flow, Levels, Plan, Result};

use super::graph::{Effect, ModelGraph};
use super::nodes::NodeNames;
use crate::conceptual::annotation::merge;
use crate::conceptual::{Container, NodeType};

/// Returns the flow of each pool and sub-process. One that has no flow is the plan itself.
pub fn add_flows(graph: &ModelGraph, plan: &mut Plan) -> Result<HashMap<Container, String>> {
    let model = graph.model;
    let around = |scope: &Container| match scope.within {
        Some(step) => Some(model.steps[step].scope),
        None => graph.callers.get(&scope.pool).copied(),
    };
    let field = |scope: &Container, name| graph.scopes.get(scope)?.fields.get(name);
    let nodes = graph.vertices.iter().filter(|vertex| vertex.op().is_some());
    let named = graph.scopes.keys().filter(|scope| field(scope, "flow").is_some());
    let mut filled = HashSet::new();
    for scope in nodes.map(|vertex| vertex.step.scope).chain(named.copied()) {
        std::iter::successors(Some(scope), around).find(|&scope| !filled.insert(scope));
    }
    let mut scopes: Vec<_> = graph.scopes.keys().chain(&filled).copied().collect();
    scopes.sort_by_key(|scope| (scope.pool, scope.within));
    scopes.dedup();

    let mut names = NodeNames::default();
    scopes.iter().filter_map(|scope| field(scope, "flow")).for_each(|name| names.reserve(name));
    let (mut flows, mut abouts) = (HashMap::new(), HashMap::<_, About>::new());
    for scope in scopes.iter().filter(|scope| filled.contains(scope)) {
        let label = scope.within.map_or(&model.pools[scope.pool].name, |it| &model.steps[it].name);
        let is_plan = scope.within.is_none() && (label.is_empty() || *label == plan.name);
        let own =
            || names.fresh(if label.is_empty() { NodeType::SubProcess.word() } else { label });
        let name = field(scope, "flow").cloned().or_else(|| (!is_plan).then(own));
        flows.extend(name.map(|name| (*scope, name)));
    }
    let owner = |scope| {
        let outwards = std::iter::successors(Some(scope), around);
        outwards.take(graph.scopes.len() + 1).find_map(|scope| flows.get(&scope))
    };
    let of_scopes = scopes.iter().filter_map(|scope| Some((*scope, graph.scopes.get(scope)?)));
    let passed = graph
        .vertices
        .iter()
        .filter(|it| it.role == Effect::Through || it.step.kind == NodeType::Note);
    for (scope, annotation) in of_scopes.chain(passed.map(|it| (it.step.scope, &it.annotation))) {
        let about = match owner(scope) {
            Some(flow) => abouts.entry(flow).or_default(),
            None => &mut plan.about,
        };
        merge(about, annotation.about.clone());
    }
    for scope in &scopes {
        let Some(name) = flows.get(scope) else { continue };
        let parent = field(scope, "within").or_else(|| owner(around(scope)?)).cloned();
        let about = abouts.remove(name).unwrap_or_default();
        plan.flows.push(Flow { name: name.clone(), parent, about });
    }
    put_parents_first(&mut plan.flows);
    let hint = "after `within:`, name another pool that has tasks or a line `flow: NAME`";
    plan.check_flows().map_err(|error: Error| error.within(graph.file).hint(hint))?;
    Ok(flows)
}

fn put_parents_first(flows: &mut Vec<Flow>) {
    let numbers: HashMap<_, _> = flows.iter().map(|flow| &flow.name).zip(0..).collect();
    let parent = |(at, flow): (usize, &Flow)| Some((*numbers.get(flow.parent.as_ref()?)?, at));
    let edges: Vec<_> = flows.iter().enumerate().filter_map(parent).collect();
    let order = Levels::new(flows.len(), &edges).by_level().concat();
    *flows = order.into_iter().map(|at| flows[at].clone()).collect();
}
