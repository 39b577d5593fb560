//! A plan that is drawn reads back as the same logic.

use lockstep_plan::{About, Edge, Flow, Node, Operator, Plan, Settings};

use super::{logic, written};
use crate::parse_file;
use crate::random_plan::random_plan;
use crate::sorted;

/// A diagram has a layout of its own, and adds each node's shape to its trace.
fn without_drawing(mut plan: Plan) -> Plan {
    let nodes = plan.nodes.iter_mut().map(|node| &mut node.about);
    let flows = plan.flows.iter_mut().map(|flow| &mut flow.about);
    for About { layout, trace, .. } in nodes.chain(flows).chain([&mut plan.about]) {
        layout.clear();
        trace.retain(|entry| {
            !["task: ", "gateway: ", "data store: "].iter().any(|it| entry.starts_with(it))
        });
    }
    sorted(plan)
}

fn survives(plan: &Plan, seed: u64) {
    for file in ["plan.bpmn", "plan.xpdl"] {
        let text = written(plan, file);
        let read = parse_file(file, &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let [read, plan] = [read, plan.clone()].map(without_drawing);
        assert_eq!(logic(&read), logic(&plan), "seed {seed}:\n{text}");
        assert_eq!(read, plan, "seed {seed}:\n{text}");
    }
}

/// The operators that are drawn in ways of their own, joined at random across two flows.
pub fn random_graph(seed: u64) -> Plan {
    let mut dice = fastrand::Rng::with_seed(seed);
    let flows = vec![Flow { name: "other".into(), ..Flow::default() }];
    let mut plan = Plan { name: "graph".into(), flows, ..Plan::default() };
    let first = if seed.is_multiple_of(4) { "in2" } else { "large" };
    let routes = Settings::default().with(first, "a > 1").with("small", "a < '${X}'");
    let kinds = [
        ("series", Settings::default(), 0, vec![]),
        ("filter", Settings::default().with("where", "a"), 1, vec!["rejected"]),
        ("router", Settings::default().with("routes", routes), 1, vec![first, "small", "small"]),
        ("function", Settings::default(), 1, vec![]),
        ("lookup", Settings::default(), 2, vec!["rejected"]),
        ("union", Settings::default(), 3, vec![]),
    ];
    let mut ports = Vec::new();
    for number in 0..dice.usize(2..14) {
        let (op, settings, inputs, outlets) = &kinds[dice.usize(..if number == 0 { 1 } else { 6 })];
        let mut node = Node::new(format!("n{number}"), Operator::activity(*op, settings.clone()));
        node.flow = (dice.u8(..4) == 0).then(|| "other".into());
        for _ in 0..*inputs {
            let from: &Edge = &ports[ports.len() - 1 - dice.usize(..ports.len().min(6))];
            plan.edges.push(Edge { to: node.name.clone(), ..from.clone() });
        }
        let port = |outlet: Option<&&str>| Edge {
            outlet: outlet.map(|it| it.to_string()),
            ..Edge::new(&node.name, "")
        };
        ports.extend(outlets.iter().map(Some).chain([None]).map(port));
        plan.nodes.push(node);
    }
    plan
}

#[test]
fn any_settings_and_names_survive() {
    (0..100).for_each(|seed| survives(&random_plan(seed), seed));
}

#[test]
fn any_graph_survives() {
    (0..100).for_each(|seed| survives(&random_graph(seed), seed));
}

#[test]
fn a_schedule_is_drawn_as_a_timer() {
    let plan =
        crate::parse("{schedule: 0 2 * * * Europe/Paris, source: in, tables: {city: {}}}").unwrap();
    assert!(written(&plan, "plan.bpmn").contains(">0 2 * * * Europe/Paris</timeCycle>"));
    survives(&plan, 0);
}
