//! The nodes, tables and nested flows of a plan. All names are gathered first, since any entry may
//! name any other.

use std::collections::HashSet;

use lockstep_plan::{self as plan, Error, FileLine, Flow, History, Plan, fold_name};

use super::reader::{Fields, Reader};
use super::table::{self, PlanNames};
use super::tree::{Node, Value};
use super::{about, node};

pub const SETTINGS: &[&str] = &["nodes", "tables", "flows"];
pub const TABLES_EXAMPLE: &str = "tables: {city: {key: [id]}}";
/// Under `nodes:`, these stand for an entry of `tables:`.
pub const TABLE_OPS: [&str; 4] = ["table", "scd1", "scd2", "scd3"];

pub struct Entry {
    pub key: Node,
    name: String,
    flow: Option<String>,
    op: String,
    common: Fields,
    own: Node,
}

/// Adds the flows in `fields` to the plan, and their nodes and tables to `entries`.
pub fn gather(
    reader: &mut Reader,
    fields: &Fields,
    flow: Option<&str>,
    plan: &mut Plan,
    entries: &mut Vec<Entry>,
) {
    let under = |reader: &mut Reader, section, example| {
        let entries = fields.get(section).map(|node| reader.entries(node, example));
        let named = |(key, body): (Node, Node)| Some((reader.text(&key)?, key, body));
        entries.unwrap_or_default().into_iter().filter_map(named).collect::<Vec<_>>()
    };
    let nodes = ("nodes", "nodes: {orders: {op: read}}", node::EXAMPLE);
    for (section, example, one) in [nodes, ("tables", TABLES_EXAMPLE, "{key: [id]}")] {
        for (name, key, body) in under(reader, section, example) {
            let (common, own) = node::split(reader, &body, one);
            let op = match common.get("op") {
                Some(op) => reader.text(op).unwrap_or_default(),
                None if section == "tables" => TABLE_OPS[0].to_owned(),
                None => {
                    let error = Error::input(format!("node `{name}` has no `op`"));
                    reader.refuse(key.place, error.hint(format!("for example: {}", node::EXAMPLE)));
                    String::new()
                }
            };
            entries.push(Entry { key, name, flow: flow.map(str::to_owned), op, common, own });
        }
    }
    for (name, key, body) in under(reader, "flows", "flows: {extract: {nodes: …}}") {
        if plan.flows.iter().any(|other| other.name == name) {
            let error = Error::input(format!("two flows are named `{name}`"));
            reader.refuse(key.place, error.hint("give each flow its own name"));
        }
        let fields = reader.fields(&body, &[SETTINGS, about::SETTINGS].concat(), "{nodes: …}");
        let (parent, about) = (flow.map(str::to_owned), about::read(reader, &fields));
        plan.flows.push(Flow { name: name.clone(), parent, about });
        gather(reader, &fields, Some(&name), plan, entries);
    }
}

/// Tells `context` every node's and table's name.
pub fn declare(reader: &mut Reader, entries: &[Entry], context: &mut PlanNames) {
    let mut repeated = HashSet::new();
    for entry @ Entry { key, name, op, common, .. } in entries {
        let mut nodes = vec![name.clone()];
        if entry.is_table() || op == "apply" {
            let table = entry.table(reader);
            if let Some(other) = context.tables.insert(fold_name(&table), table.clone()) {
                let error = Error::input(format!("`{table}` and `{other}` are the same table"));
                reader.refuse(key.place, error.hint("case does not count in names; remove one"));
                repeated.insert(key.place);
            }
            if entry.is_table() {
                let steps = ["read", "diff", "apply"].into_iter();
                let steps = steps.skip(common.get("input").is_some().into());
                nodes = steps.map(|step| format!("{table}.{step}")).collect();
            }
        }
        for node in nodes {
            if !context.nodes.insert(node.clone()) && repeated.insert(key.place) {
                let error = Error::input(format!("two nodes are named `{node}`"));
                reader.refuse(key.place, error.hint("names are shared by all flows; change one"));
            }
        }
    }
}

impl Entry {
    fn is_table(&self) -> bool {
        TABLE_OPS.contains(&&*self.op)
    }

    fn table(&self, reader: &mut Reader) -> String {
        let Value::Map(own) = &*self.own.value else { return self.name.clone() };
        let named = own.iter().find(|(key, _)| key.as_text() == Some("table"));
        named.and_then(|(_, name)| reader.text(name)).unwrap_or_else(|| self.name.clone())
    }

    pub fn add_to(self, plan: &mut Plan, reader: &mut Reader, context: &PlanNames) {
        let first = plan.nodes.len();
        let input = self.common.get("input");
        let edges = input.map(|node| node::inputs(reader, context, &self.name, node));
        if self.is_table() {
            self.add_table(plan, reader, context, edges);
        } else {
            let (named, op) = ((&*self.name, &self.key), self.op.clone());
            let operator = node::operator(reader, context, named, op, &self.own);
            plan.nodes.push(plan::Node::new(&self.name, operator));
            plan.edges.extend(edges.unwrap_or_default());
        }
        for node in &mut plan.nodes[first..] {
            node.flow.clone_from(&self.flow);
            node.file_line =
                FileLine { file: reader.file.to_owned(), line: self.key.place.line as u32 };
        }
        if let Some(last) = plan.nodes[first..].last_mut() {
            last.about = about::read(reader, &self.common);
            let schemata = self.common.get("schemata").map(|it| about::schemata(reader, it));
            last.schemata = schemata.unwrap_or_default();
        }
    }

    fn add_table(
        &self,
        plan: &mut Plan,
        reader: &mut Reader,
        context: &PlanNames,
        inputs: Option<Vec<plan::Edge>>,
    ) {
        let known = [&table::settings()[..], &["table"], node::SETTINGS, about::SETTINGS].concat();
        let own = reader.fields(&self.own, &known, "{key: [id]}");
        let (name, fields) = (self.table(reader), own.clone().or(&context.defaults));
        let mut table = table::read(reader, context, name, &self.key, &fields, inputs.is_none());
        if self.op == "scd2" && table.apply.history == History::None {
            table.apply.history = History::All;
        }
        if self.op == "scd3" && table.apply.previous.is_empty() {
            let error = Error::input("`scd3` needs the columns whose last value it keeps");
            reader.refuse(self.key.place, error.hint("add `previous: [COLUMN]`"));
        }
        let Some(mut inputs) = inputs else { return plan.add_table(table) };
        for node in table::read_settings().iter().filter_map(|setting| own.get(setting)) {
            let error = Error::input("a table with an `input` reads no source of its own");
            reader.refuse(node.place, error.hint("move this setting to the node that reads"));
        }
        if inputs.len() != 1 && !reader.has_mistakes() {
            let error = Error::input("a table takes one input");
            reader.refuse(self.key.place, error.hint("gather its rows with a `union` node"));
        }
        plan.add_target(inputs.pop().unwrap_or_default(), table.compare, table.apply);
    }
}
