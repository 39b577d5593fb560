//! A plan in the languages of Graphviz and Mermaid. Nodes go by number, so a name is only ever a label.

use std::collections::HashMap;

use lockstep_plan::{Edge, Node, Plan};

use super::{Look, numbered_edges, printable};

pub fn draw_dot(plan: &Plan) -> String {
    let head = format!("digraph \"{}\" {{", dot_text(&plan.name));
    let mut lines = vec![head, "  rankdir=LR".to_owned(), "  node [fontname=sans]".to_owned()];
    lines.extend(outline(plan).into_iter().map(|(depth, item)| {
        let line = match item {
            Item::Open(at, name) => {
                format!("subgraph cluster_{at} {{ label=\"{}\"", dot_text(name))
            }
            Item::Close => "}".to_owned(),
            Item::Node(at, node) => {
                let shape = match Look::of(node) {
                    Look::Store => "cylinder",
                    Look::Activity => "box, style=rounded",
                    Look::Choice => "hexagon",
                    Look::Placeholder => "box, style=dashed, color=red",
                };
                let (name, op) = (dot_text(&node.name), dot_text(node.operator.word()));
                format!("n{at} [label=\"{name}\\n{op}\", shape={shape}]")
            }
            Item::Edge(edge, (from, to)) => {
                let label = edge.outlet.as_ref().map(|it| format!(" [label=\"{}\"]", dot_text(it)));
                let style = if edge.disabled { " [style=dashed]" } else { "" };
                format!("n{from} -> n{to}{}{style}", label.unwrap_or_default())
            }
        };
        "  ".repeat(depth) + &line
    }));
    lines.join("\n") + "\n}\n"
}

fn dot_text(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

pub fn draw_mermaid(plan: &Plan) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    lines.extend(outline(plan).into_iter().map(|(depth, item)| {
        let line = match item {
            Item::Open(at, name) => format!("subgraph f{at}[\"{}\"]", mermaid_text(name)),
            Item::Close => "end".to_owned(),
            Item::Node(at, node) => {
                let (open, close) = match Look::of(node) {
                    Look::Store => ("[(", ")]"),
                    Look::Activity => ("(", ")"),
                    Look::Choice => ("{{", "}}"),
                    Look::Placeholder => ("[/", "/]"),
                };
                let (name, op) = (mermaid_text(&node.name), mermaid_text(node.operator.word()));
                format!("n{at}{open}\"{name}<br>{op}\"{close}")
            }
            Item::Edge(edge, (from, to)) => {
                let label = edge.outlet.as_ref().map(|it| format!("|\"{}\"|", mermaid_text(it)));
                let arrow = if edge.disabled { "-.->" } else { "-->" };
                format!("n{from} {arrow}{} n{to}", label.unwrap_or_default())
            }
        };
        "  ".repeat(depth) + &line
    }));
    lines.join("\n") + "\n"
}

/// Mermaid reads HTML and Markdown in a label, so all punctuation but the plainest goes by its code.
fn mermaid_text(text: &str) -> String {
    let escape = |c: char| match c.is_ascii_punctuation() && !"_.,-".contains(c) {
        true => format!("#{};", u32::from(c)),
        false => c.to_string(),
    };
    printable(text).chars().map(escape).collect()
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Open(usize, &'a str),
    Close,
    Node(usize, &'a Node),
    Edge(&'a Edge, (usize, usize)),
}

/// Returns the nodes within their flows, and then the edges, each with its depth.
fn outline(plan: &Plan) -> Vec<(usize, Item<'_>)> {
    let nodes = plan.nodes.iter().enumerate();
    let nodes = nodes.map(|(at, node)| (node.flow.as_deref(), Item::Node(at, node)));
    let flows = plan.flows.iter().enumerate();
    let flows = flows.map(|(at, flow)| (flow.parent.as_deref(), Item::Open(at, &flow.name)));
    let mut members = HashMap::<_, Vec<_>>::new();
    nodes.chain(flows).for_each(|(flow, item)| members.entry(flow).or_default().push(item));

    let mut inside = |flow, depth: usize| {
        members.remove(&flow).into_iter().flatten().rev().map(move |item| (depth, item))
    };
    let (mut items, mut waiting) = (Vec::new(), Vec::from_iter(inside(None, 1)));
    while let Some((depth, item)) = waiting.pop() {
        items.push((depth, item));
        if let Item::Open(_, name) = item {
            waiting.push((depth, Item::Close));
            waiting.extend(inside(Some(name), depth + 1));
        }
    }
    items.extend(numbered_edges(plan).into_iter().map(|(edge, ends)| (1, Item::Edge(edge, ends))));
    items
}
