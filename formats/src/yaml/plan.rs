//! The top of a plan: its sources, its warehouse and its list of tables.

use std::collections::HashMap;
use std::path::Path;

use lockstep_plan::{Error, MAX_TABLES, Objectives, Plan, Result, fold_name, too_many_tables};

use super::reader::{Fields, Reader};
use super::table::{self, Context};
use super::tree::{Node, fits, too_large};
use crate::Surroundings;

const SETTINGS: &[&str] =
    &["name", "source", "sources", "warehouse", "objectives", "defaults", "tables"];
const TABLES_EXAMPLE: &str = "tables: {city: {key: [id]}}";

pub fn parse_plan(file: &str, text: &str, around: Surroundings) -> Result<Plan> {
    Reader::read(file, text, around, |reader, root| {
        let fields = reader.fields(root, SETTINGS, TABLES_EXAMPLE);
        let name = fields.get("name").and_then(|node| reader.text(node));
        let stem = || Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into();
        let warehouse = around.warehouse.map(str::to_owned);
        let warehouse = warehouse.or_else(|| reader.location(fields.get("warehouse")?));
        let mut plan = Plan::from_tables(name.unwrap_or_else(stem), warehouse, Vec::new());
        plan.objectives =
            fields.get("objectives").map(|node| objectives(reader, node)).unwrap_or_default();
        add_tables(reader, root, &fields, &mut plan);
        plan
    })
}

fn objectives(reader: &mut Reader, node: &Node) -> Objectives {
    let fields = reader.fields(node, &["freshness", "mttr"], "{freshness: 15min}");
    let mut duration = |name| {
        let parse = |text: &str| humantime::parse_duration(text).ok();
        reader.value(fields.get(name)?, ("a length of time", "15min"), parse)
    };
    Objectives { freshness: duration("freshness"), mttr: duration("mttr") }
}

fn add_tables(reader: &mut Reader, root: &Node, fields: &Fields, plan: &mut Plan) {
    let node = fields.get("tables");
    let entries = node.map(|node| reader.entries(node, TABLES_EXAMPLE)).unwrap_or_default();
    if entries.len() > MAX_TABLES {
        return reader.refuse(entries[MAX_TABLES].0.place, too_many_tables());
    }
    if entries.is_empty() && !reader.has_mistakes_at(node.unwrap_or(root).place) {
        let error = Error::input("the plan has no tables");
        reader.refuse(node.unwrap_or(root).place, error.hint(format!("add {TABLES_EXAMPLE}")));
    }
    let mut repeated =
        ["defaults", "source", "sources"].into_iter().filter_map(|it| fields.get(it));
    if let Some(large) = repeated.find(|node| !fits(node, entries.len())) {
        return reader.refuse(large.place, too_large());
    }

    let mut context = Context::default();
    for (key, value) in fields
        .get("sources")
        .map_or(Vec::new(), |node| reader.entries(node, "sources: {crm: exports/crm}"))
    {
        let location = reader.location(&value).unwrap_or_default();
        context.sources.extend(reader.text(&key).map(|name| (name, location)));
    }
    context.source = fields.get("source").map(|node| context.source_named(reader, node));
    if let Some(node) = fields.get("defaults") {
        context.defaults = reader.fields(node, table::SETTINGS, "{history: all}");
    }

    let mut named = Vec::new();
    context.tables = HashMap::with_capacity(entries.len());
    for (key, value) in &entries {
        let Some(name) = reader.text(key) else { continue };
        if let Some(other) = context.tables.insert(fold_name(&name), name.clone()) {
            let error = Error::input(format!("`{name}` and `{other}` are the same table"));
            reader.refuse(key.place, error.hint("case does not count in names; remove one"));
        }
        named.push((name, key, value));
    }
    for (name, key, value) in named {
        plan.add_table(table::read(reader, &context, name, key, value));
    }
}
