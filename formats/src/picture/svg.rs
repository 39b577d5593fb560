//! A plan as SVG, with a band for each flow.
//!
//! It holds no styles, scripts or ids, so a page may show it inline. Colours are presentation
//! attributes, which any CSS rule for the classes overrides.

use std::collections::HashSet;

use itertools::Itertools;
use lockstep_plan::{About, Edge, Node, Plan, Result};
use maud::{Markup, html};

use super::layout::{Drawing, Figure, HEADER, Hint, Point, Rect, check_size, wrap};
use super::{Look, bands, numbered_edges, printable};

const INK: &str = "#1f2933";
const LINE: &str = "#66727f";
const NODE_WIDTH: i32 = 124;
const LETTERS_A_LINE: usize = 17;
const LINE_HEIGHT: i32 = 14;
const MAX_LINES: usize = 4;

pub fn draw_svg(plan: &Plan) -> Result<String> {
    check_size(plan.nodes.len(), plan.edges.len())?;
    let (edges, links): (Vec<_>, Vec<_>) = numbered_edges(plan).into_iter().unzip();
    let bands = bands(plan);
    let inputs = edges.iter().into_group_map_by(|edge| &edge.to);
    let seconds: HashSet<_> = inputs.values().filter_map(|all| Some(&all.get(1)?.from)).collect();
    let shapes = plan.nodes.iter().map(|node| Figure {
        band: bands.iter().position(|flow| *flow == node.flow.as_ref()).unwrap_or(0),
        within: None,
        hint: if Look::of(node) == Look::Store && seconds.contains(&node.name) {
            Hint::Above
        } else {
            Hint::None
        },
        size: (NODE_WIDTH, 42 + LINE_HEIGHT * name_lines(node).len() as i32),
    });
    let drawing = Drawing::new(&vec![0; bands.len()], &shapes.collect::<Vec<_>>(), &links);
    let (width, height) = drawing.size;
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" class="diagram" width=(width) height=(height)
            viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(printable(&plan.name))
            font-family="system-ui, sans-serif" font-size="12" {
            @for (flow, rect) in bands.iter().zip(&drawing.bands) { (band(plan, *flow, rect)) }
            @for (edge, route) in edges.iter().zip(&drawing.routes) { (arrow(edge, route)) }
            @for (node, rect) in plan.nodes.iter().zip(&drawing.shapes) { (shape(node, rect)) }
        }
    };
    Ok(svg.into_string() + "\n")
}

fn band(plan: &Plan, name: Option<&String>, rect: &Rect) -> Markup {
    let flow = plan.flows.iter().find(|flow| Some(&flow.name) == name);
    let title = match flow.and_then(|flow| Some((flow.parent.as_ref()?, &flow.name))) {
        Some((parent, name)) => format!("{parent} / {name}"),
        None => name.unwrap_or(&plan.name).clone(),
    };
    let objectives = objectives(flow.map_or(&plan.about, |flow| &flow.about));
    html! {
        g class="flow" data-flow=[name.map(|name| printable(name))] {
            rect x=(rect.x) y=(rect.y) width=(rect.width) height=(rect.height) rx="6"
                fill="#f7f8fa" stroke="#d3d9e0" {}
            text x=(rect.x + HEADER / 2) y=(rect.y + 20) fill=(INK) font-weight="600" {
                (printable(&title))
            }
            text class="objective" x=(rect.right() - HEADER / 2) y=(rect.bottom() - 10)
                text-anchor="end" fill=(LINE) { (printable(&objectives)) }
        }
    }
}

fn objectives(about: &About) -> String {
    about.objectives.iter().join(", ")
}

fn arrow(edge: &Edge, route: &[Point]) -> Markup {
    let line = route.iter().map(|(x, y)| format!("{x} {y}")).join(" L");
    let (before, (x, y)) = (route[route.len() - 2], route[route.len() - 1]);
    let (dx, dy) = ((x - before.0).signum(), (y - before.1).signum());
    let wing = |side: i32| format!("{} {}", x - 8 * dx + side * dy, y - 8 * dy + side * dx);
    let (label_x, label_y) = match (route[0], route[1]) {
        (start, next) if next.1 > start.1 => (start.0 + 5, start.1 + 16),
        (start, _) => (start.0 + 5, start.1 - 6),
    };
    html! {
        g .edge .disabled[edge.disabled] data-from=(printable(&edge.from)) data-to=(printable(&edge.to)) {
            path class="line" d={ "M" (line) } fill="none" stroke=(LINE) stroke-width="1.3"
                stroke-dasharray=[edge.disabled.then_some("4 4")] {}
            path class="head" d={ "M" (x) " " (y) " L" (wing(4)) " L" (wing(-4)) " Z" } fill=(LINE) {}
            @if let Some(outlet) = &edge.outlet {
                text x=(label_x) y=(label_y) font-size="10" fill=(LINE) { (printable(outlet)) }
            }
        }
    }
}

fn name_lines(node: &Node) -> Vec<String> {
    let mut lines = wrap(&printable(&node.name), LETTERS_A_LINE);
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines[MAX_LINES - 1].push('…');
    }
    lines
}

fn shape(node: &Node, rect: &Rect) -> Markup {
    let look = Look::of(node);
    let (class, fill, stroke) = match look {
        Look::Store => ("store", "#e8f1fb", "#3f76b5"),
        Look::Activity => ("activity", "#ffffff", LINE),
        Look::Choice => ("choice", "#fff7e3", "#b98516"),
        Look::Placeholder => ("placeholder", "#fdeeee", "#c53b3b"),
    };
    let (op, lines) = (printable(node.operator.word()), name_lines(node));
    let details = [node.name.clone(), objectives(&node.about)];
    let details = details.iter().chain(&node.about.trace).filter(|line| !line.is_empty());
    let (x, top) = (rect.middle().0, rect.y + if look == Look::Store { 29 } else { 25 });
    html! {
        g class={ "node " (class) } data-node=(printable(&node.name)) data-op=(op) text-anchor="middle" {
            title { (details.map(|line| printable(line)).join("\n")) }
            path class="shape" d=(outline(look, rect)) fill=(fill) stroke=(stroke) stroke-width="1.3"
                stroke-dasharray=[(look == Look::Placeholder).then_some("5 3")] {}
            @for (line, at) in lines.iter().zip(0..) {
                text class="name" x=(x) y=(top + LINE_HEIGHT * at) fill=(INK) { (line) }
            }
            text class="op" x=(x) y=(top + LINE_HEIGHT * lines.len() as i32 + 1) font-size="10" fill=(LINE) { (op) }
        }
    }
}

fn outline(look: Look, &Rect { x, y, width, height }: &Rect) -> String {
    match look {
        Look::Store => {
            let (side, radius) = (height - 14, width / 2);
            let arc = |sweep: u8, dx: i32| format!("a{radius} 7 0 0 {sweep} {dx} 0");
            let (bottom, lid) = (arc(0, width), arc(0, -width));
            format!("M{x} {} v{side} {bottom} v-{side} {lid} {bottom}", y + 7)
        }
        Look::Choice => {
            let (top, half) = (width - 24, height / 2);
            format!("M{} {y} h{top} l12 {half} l-12 {half} h-{top} l-12 -{half} Z", x + 12)
        }
        Look::Activity | Look::Placeholder => {
            let (top, side) = (width - 16, height - 16);
            let corner = |dx: i32, dy: i32| format!("a8 8 0 0 1 {dx} {dy}");
            let [a, b, c, d] = [corner(8, 8), corner(-8, 8), corner(-8, -8), corner(8, -8)];
            format!("M{} {y} h{top} {a} v{side} {b} h-{top} {c} v-{side} {d} Z", x + 8)
        }
    }
}
