//! Writes every node and edge of a plan as xLM. Reading the text back gives the same plan.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use itertools::Itertools;
use lockstep_plan::{About, DeclaredColumn, Edge, Node, Plan, Result, Setting, Settings};

use super::{LISTS, MAPS};
use crate::xml::Element;
use crate::yaml::document::PlanWriter;
use crate::yaml::options::escape;

const DATA_STORES: [&str; 5] = ["read", "apply", "warehouse", "events", "values"];

/// Paths in `folder`, where the plan is to lie, are written relative to it.
pub fn write_xlm(plan: &Plan, folder: &Path) -> Result<String> {
    plan.check_flows()?;
    let document = PlanWriter::of(plan, folder);
    let head = document.head(plan).0.into_iter().map(|(name, it)| setting(&name, &it));
    let root = Element::new("design").children(head).children(about(&plan.about));
    root.children(members(plan, &document, None)).to_document()
}

fn members(plan: &Plan, document: &PlanWriter, flow: Option<&str>) -> Vec<Element> {
    let own: HashSet<_> = plan.nodes_in(flow).map(|node| &node.name).collect();
    let nodes = group("nodes", plan.nodes_in(flow).map(|it| node(document, it)));
    let edges = group("edges", plan.edges.iter().filter(|it| own.contains(&it.to)).map(edge));
    let designs = plan.flows_in(flow).map(|inner| {
        (Element::new("design").child(text("name", &inner.name)))
            .children(about(&inner.about))
            .children(members(plan, document, Some(&inner.name)))
    });
    nodes.into_iter().chain(edges).chain(designs).collect()
}

fn node(document: &PlanWriter, node: &Node) -> Element {
    let (op, declared) = (node.operator.word(), &node.schemata);
    let inputs = declared.inputs.iter().map(|it| Element::new("input").children(columns(it)));
    let settings = document.operator(&node.name, &node.operator);
    let schemata = inputs
        .chain(group("output", columns(&declared.output)))
        .chain(group("parameter", parameters(&settings)));
    let kind = if DATA_STORES.contains(&op) { "datastore" } else { "activity" };
    Element::new("node")
        .children([text("name", &node.name), text("type", kind), text("optype", op)])
        .children(group("schemata", schemata))
        .children(about(&node.about))
}

fn edge(Edge { from, to, outlet, disabled, partitioning, name }: &Edge) -> Element {
    let parts = [
        ("name", name.as_deref()),
        ("from", Some(&**from)),
        ("to", Some(&**to)),
        ("outlet", outlet.as_deref()),
        ("enabled", disabled.then_some("false")),
        ("partitioning", partitioning.as_deref()),
    ];
    Element::new("edge").children(parts.into_iter().filter_map(|(name, it)| Some(text(name, it?))))
}

fn columns(columns: &[DeclaredColumn]) -> impl Iterator<Item = Element> {
    columns.iter().map(|DeclaredColumn { name, kind }| match kind {
        Some(kind) => text("attr", name).attribute("type", kind),
        None => text("attr", name),
    })
}

fn parameters(Settings(entries): &Settings) -> impl Iterator<Item = Element> {
    entries.iter().map(|(name, value)| setting("param", value).attribute("name", name))
}

fn setting(name: &str, value: &Setting) -> Element {
    let (kind, children) = match value {
        Setting::Text(text) => return exact(name, text),
        Setting::Null => ("null", Vec::new()),
        Setting::List(items) => ("list", items.iter().map(|it| setting("item", it)).collect()),
        Setting::Map(entries) => ("map", parameters(entries).collect()),
    };
    group(name, children).unwrap_or_else(|| Element::new(name).attribute("kind", kind))
}

fn about(About { objectives, resources, layout, notes, trace }: &About) -> Vec<Element> {
    let objectives = objectives.iter().map(ToString::to_string).collect_vec();
    let lists = LISTS.iter().zip([&objectives, notes, trace]);
    let lists =
        lists.map(|((_, name, item), all)| group(name, all.iter().map(|it| text(item, it))));
    let maps = MAPS.iter().zip([resources, layout]).map(|((_, name), it)| group(name, pairs(it)));
    lists.chain(maps).flatten().collect()
}

fn pairs(pairs: &BTreeMap<String, String>) -> impl Iterator<Item = Element> {
    pairs.iter().map(|(name, value)| {
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        if is_word {
            text(name, value)
        } else {
            text("entry", value).attribute("name", escape(name))
        }
    })
}

fn group(name: &str, children: impl IntoIterator<Item = Element>) -> Option<Element> {
    Some(Element::new(name).children(children)).filter(|group| !group.children.is_empty())
}

fn text(name: &str, text: &str) -> Element {
    exact(name, &escape(text))
}

fn exact(name: &str, text: &str) -> Element {
    let element = Element::text(name, text);
    if text.trim() == text { element } else { element.attribute("xml:space", "preserve") }
}
