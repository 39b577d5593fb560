//! One entry under `nodes:`: its operator, and the edges that lead to it.

use lockstep_plan::{
    Activity, CompareOptions, Edge, Error, MAX_SETTING_DEPTH, Operator, Read, Setting, Settings,
    TableSettings, closest_name,
};

use super::about;
use super::reader::{Fields, Reader};
use super::table::{self, PlanNames};
use super::tree::{Node, Value};

/// What every node may have, beside the settings of its operator and those about itself.
pub const SETTINGS: &[&str] = &["op", "input", "schemata"];
pub const EXAMPLE: &str = "{op: filter, input: orders, where: total > 0}";

/// Splits a node's body into the settings that every node may have, and its operator's own.
pub fn split(reader: &mut Reader, body: &Node, example: &str) -> (Fields, Node) {
    let known = [SETTINGS, about::SETTINGS].concat();
    let (common, own) = (reader.entries(body, example).into_iter())
        .partition(|(key, _)| key.as_text().is_some_and(|name| known.contains(&name)));
    let common = reader.fields(&Node::new(body.place, Value::Map(common)), &known, EXAMPLE);
    (common, Node::new(body.place, Value::Map(own)))
}

pub fn operator(
    reader: &mut Reader,
    context: &PlanNames,
    (name, key): (&str, &Node),
    op: String,
    own: &Node,
) -> Operator {
    match op.as_str() {
        "read" => {
            let fields = reader.fields(own, &table::read_settings(), EXAMPLE).or(&context.defaults);
            let origin = table::origin(reader, context, name, key, &fields);
            Operator::Read(Read { origin, options: reader.settings(&fields) })
        }
        "compare" => {
            let fields = reader.fields(own, &CompareOptions::names(), EXAMPLE);
            Operator::Diff(reader.settings(&fields))
        }
        "apply" => {
            let known = [vec!["table"], table::apply_settings()].concat();
            let fields = reader.fields(own, &known, EXAMPLE);
            let table = fields.get("table").and_then(|node| reader.text(node));
            Operator::Apply(table::apply(reader, context, table.unwrap_or(name.into()), &fields))
        }
        _ => Operator::activity(op, settings(reader, own, 0)),
    }
}

fn settings(reader: &mut Reader, node: &Node, depth: usize) -> Settings {
    let mut settings = Vec::new();
    for (key, value) in reader.entries(node, EXAMPLE) {
        let Some(name) = reader.text(&key) else { continue };
        let value = match depth {
            0 if name.starts_with("x-") => continue,
            0 if Activity::LOCATIONS.contains(&&*name) => reader.location(&value).into(),
            _ => setting(reader, &value, depth + 1),
        };
        settings.push((name, value));
    }
    Settings(settings)
}

pub fn setting(reader: &mut Reader, node: &Node, depth: usize) -> Setting {
    if depth > MAX_SETTING_DEPTH {
        reader.refuse(node.place, lockstep_plan::settings_too_deep());
        return Setting::Null;
    }
    match &*node.value {
        _ if node.is_null() => Setting::Null,
        Value::List(items) => {
            Setting::List(items.iter().map(|item| setting(reader, item, depth + 1)).collect())
        }
        Value::Map(_) => Setting::Map(settings(reader, node, depth)),
        Value::Text(text) if node.bare && is_cut_at_comma(text) => {
            let error = Error::input(format!("`{text}` opens a bracket that it does not close"));
            let hint = "between braces, a comma ends a value: put the whole of it in quotes";
            reader.refuse(node.place, error.hint(hint));
            Setting::Null
        }
        _ => reader.text(node).into(),
    }
}

pub fn is_cut_at_comma(text: &str) -> bool {
    let outside_quotes: String = text.split('\'').step_by(2).collect();
    outside_quotes.matches('(').count() > outside_quotes.matches(')').count()
}

/// Reads one input or a list of them. Each is `NODE`, `NODE.OUTLET`, or a mapping.
pub fn inputs(reader: &mut Reader, context: &PlanNames, to: &str, node: &Node) -> Vec<Edge> {
    let items = match &*node.value {
        Value::List(items) => items.as_slice(),
        _ => std::slice::from_ref(node),
    };
    items.iter().filter_map(|item| input(reader, context, to, item)).collect()
}

fn input(reader: &mut Reader, context: &PlanNames, to: &str, item: &Node) -> Option<Edge> {
    if item.is_text() {
        let text = reader.text(item)?;
        let (from, outlet) = match text.rsplit_once('.') {
            Some((from, outlet)) if !context.nodes.contains(&text) => (from, Some(outlet.into())),
            _ => (&*text, None),
        };
        return Some(Edge { outlet, ..Edge::new(node_named(reader, context, item, from)?, to) });
    }
    let example = "{node: checked, outlet: rejected}";
    let known = ["node", "outlet", "disabled", "partitioning", "name"];
    let fields = reader.fields(item, &known, example);
    let [from, outlet, partitioning, name] =
        ["node", "outlet", "partitioning", "name"].map(|name| reader.text(fields.get(name)?));
    let Some(from) = from else { return reader.expected(item, "an input with a `node`", example) };
    let from = node_named(reader, context, item, &from)?;
    let disabled = fields.get("disabled").and_then(|node| reader.flag(node)).unwrap_or_default();
    Some(Edge { from, to: to.to_owned(), outlet, disabled, partitioning, name })
}

fn node_named(reader: &mut Reader, context: &PlanNames, at: &Node, name: &str) -> Option<String> {
    if context.nodes.contains(name) {
        return Some(name.to_owned());
    }
    if !reader.has_given_up() {
        let hint = match closest_name(name, context.nodes.iter().map(String::as_str)) {
            _ if context.nodes.contains(&format!("{name}.apply")) => {
                format!("read that table with a node such as {{op: warehouse, table: {name}}}")
            }
            Some(node) => format!("did you mean `{node}`?"),
            None => "add it under `nodes`".to_owned(),
        };
        let error = Error::input(format!("the input `{name}` is no node of this plan"));
        reader.refuse(at.place, error.hint(hint));
    }
    None
}
