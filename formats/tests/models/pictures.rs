//! Pictures of plans, and the layout that they share with diagrams.

use std::collections::HashMap;

use insta::assert_snapshot;
use itertools::Itertools;
use lockstep_formats::xml::{Tag, Xml, child, children};
use lockstep_formats::{draw_dot, draw_mermaid, draw_svg};
use lockstep_plan::{Node, Operator, Plan};

use super::round_trip::random_graph;
use super::written;
use crate::parse;
use crate::random_plan::random_plan;

/// Left, top, right and bottom.
type Area = [i32; 4];

fn overlap(a: Area, b: Area) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}

fn number(tag: Tag, name: &str) -> i32 {
    tag.attribute(name).unwrap().parse().unwrap()
}

#[test]
fn no_shape_covers_another_and_no_line_runs_through_one() {
    for (seed, make) in (0..60).cartesian_product([random_graph, random_plan]) {
        let text = written(&make(seed), "plan.bpmn");
        let xml = Xml::parse("plan.bpmn", &text).unwrap();
        let all = || xml.root().descendants();
        let areas: HashMap<_, _> = all()
            .filter_map(|tag| Some((tag.attribute("bpmnElement")?, child(tag, "Bounds")?)))
            .filter(|(id, _)| id.starts_with("Step"))
            .map(|(id, it)| (id, ["x", "y", "width", "height"].map(|side| number(it, side))))
            .map(|(id, [x, y, width, height])| (id, [x, y, x + width, y + height]))
            .collect();
        for (a, b) in areas.iter().tuple_combinations() {
            assert!(!overlap(*a.1, *b.1), "seed {seed}: {a:?} covers {b:?}");
        }
        for edge in all().filter(|tag| tag.tag_name().name() == "BPMNEdge") {
            let points = children(edge, "waypoint").map(|it| (number(it, "x"), number(it, "y")));
            let lines = points.tuple_windows().collect_vec();
            assert!(!lines.is_empty());
            for ((ax, ay), (bx, by)) in lines {
                assert!((ax == bx) != (ay == by), "seed {seed}: {edge:?} is aslant");
                let line = [ax.min(bx), ay.min(by), ax.max(bx), ay.max(by)];
                let cut = areas.iter().find(|(_, area)| overlap(line, **area));
                assert_eq!(cut, None, "seed {seed}: {edge:?}");
            }
        }
    }
}

#[test]
fn an_svg_is_well_formed_and_marks_every_node() {
    for (seed, make) in (0..60).cartesian_product([random_graph, random_plan]) {
        let plan = make(seed);
        let text = draw_svg(&plan).unwrap();
        let xml = Xml::parse("plan.svg", &text).unwrap();
        let marked = |name| xml.root().descendants().filter(|tag| tag.has_attribute(name)).count();
        assert_eq!(
            ["data-node", "data-from", "style"].map(marked),
            [plan.nodes.len(), plan.edges.len(), 0]
        );
    }
}

#[test]
fn names_stay_text() {
    let plan = parse(
        r#"nodes: {'<b>"a"\': {op: series}}
flows:
  end: {flows: {inner: {nodes: {'x"] --> y': {op: filter, input: '<b>"a"\.rejected'}}}}}"#,
    );
    let plan = plan.unwrap();
    assert_snapshot!(draw_dot(&plan) + &draw_mermaid(&plan), @r##"
    digraph "plan" {
      rankdir=LR
      node [fontname=sans]
      n0 [label="<b>\"a\"\\\nseries", shape=box, style=rounded]
      subgraph cluster_0 { label="end"
        subgraph cluster_1 { label="inner"
          n1 [label="x\"] --> y\nfilter", shape=hexagon]
        }
      }
      n0 -> n1 [label="rejected"]
    }
    flowchart LR
      n0("#60;b#62;#34;a#34;#92;<br>series")
      subgraph f0["end"]
        subgraph f1["inner"]
          n1{{"x#34;#93; --#62; y<br>filter"}}
        end
      end
      n0 -->|"rejected"| n1
    "##);
    assert!(draw_svg(&plan).unwrap().contains(r#"data-node="&lt;b&gt;&quot;a&quot;\""#));
}

#[test]
fn too_large_a_plan_is_refused() {
    let nodes = (0..2001).map(|at| Node::new(at.to_string(), Operator::placeholder(""))).collect();
    let error = draw_svg(&Plan { nodes, ..Plan::default() }).unwrap_err();
    assert_eq!(error.message, "a diagram may show 2000 nodes and 4000 edges at most");
}
