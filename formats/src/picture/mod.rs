//! Pictures of a plan: SVG with a layout of our own, and DOT and Mermaid for other tools to lay out.

pub mod layout;
mod svg;
mod text;

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Activity, Edge, Levels, Node, Plan};

pub use svg::draw_svg;
pub use text::{draw_dot, draw_mermaid};

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Store,
    Activity,
    Choice,
    Placeholder,
}

impl Look {
    fn of(node: &Node) -> Self {
        match node.operator.word() {
            "read" | "apply" | "warehouse" | "events" => Self::Store,
            "filter" | "router" | "validate" => Self::Choice,
            Activity::PLACEHOLDER => Self::Placeholder,
            _ => Self::Activity,
        }
    }
}

/// Returns the edges whose two ends are nodes of the plan, with the numbers of those nodes.
pub fn numbered_edges(plan: &Plan) -> Vec<(&Edge, (usize, usize))> {
    let numbers: HashMap<_, _> = plan.nodes.iter().map(|node| &node.name).zip(0..).collect();
    let ends = |edge: &Edge| Some((*numbers.get(&edge.from)?, *numbers.get(&edge.to)?));
    plan.edges.iter().filter_map(|edge| Some((edge, ends(edge)?))).collect()
}

/// Returns the flows that have nodes, those that feed others first. `None` is the plan itself.
pub fn bands(plan: &Plan) -> Vec<Option<&String>> {
    let flows = plan.nodes.iter().map(|node| node.flow.as_ref()).unique().collect_vec();
    let numbers: HashMap<_, usize> = flows.iter().zip(0..).collect();
    let flow_of = |node: usize| numbers[&plan.nodes[node].flow.as_ref()];
    let edges =
        numbered_edges(plan).into_iter().map(|(_, (from, to))| (flow_of(from), flow_of(to)));
    let levels = Levels::new(flows.len(), &edges.collect_vec()).by_level();
    levels.into_iter().flatten().map(|flow| flows[flow]).collect()
}

/// Returns `text` on one line, without the characters that XML cannot hold.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
