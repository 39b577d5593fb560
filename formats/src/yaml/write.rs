//! Lays a plan out as YAML. Reading the text back gives the same plan.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use lockstep_plan::{Plan, ReadOptions, Result, Setting, Settings};

use super::document::{PlanWriter, about};
use super::node::is_cut_at_comma;
use super::options::{escape, given};

const WIDTH: usize = 100;

/// Paths in `folder`, where the plan is to lie, are written relative to it. References to tables
/// outside the plan are left out.
pub fn write_yaml(plan: &Plan, folder: &Path) -> Result<String> {
    write_yaml_with_findings(plan, folder, &BTreeMap::new())
}

/// As [`write_yaml`], with more settings for some tables as comments.
pub fn write_yaml_with_findings(plan: &Plan, folder: &Path, found: &Findings) -> Result<String> {
    plan.check_flows()?;
    let document = PlanWriter::of(plan, folder);
    let head = block(&document.head(plan), 0) + &block(&about(&plan.about), 0);
    Ok(head + &design(plan, &document, found, None, 0))
}

/// How each table's data was found to be read, by the table's name.
type Findings = BTreeMap<String, ReadOptions>;

fn comment(found: &ReadOptions, margin: &str) -> String {
    let lines = block(&given(found), 0);
    let lines = lines.lines().map(|line| format!("{margin}    # {line}\n")).join("");
    if lines.is_empty() {
        lines
    } else {
        format!("{margin}    ## Found in the data. Remove a line's `# ` to pin it.\n{lines}")
    }
}

fn design<'a>(
    plan: &'a Plan,
    document: &PlanWriter<'a>,
    found: &Findings,
    flow: Option<&str>,
    indent: usize,
) -> String {
    let (nodes, tables) = document.entries(&plan.nodes_in(flow).collect_vec());
    let bodies = |Settings(entries)| {
        let body = |(name, body)| match body {
            Setting::Map(body) => (name, block(&body, indent + 4)),
            _ => (name, String::new()),
        };
        entries.into_iter().map(body).collect_vec()
    };
    let flows = plan.flows_in(flow).map(|inner| {
        let own = block(&about(&inner.about), indent + 4);
        (escape(&inner.name), own + &design(plan, document, found, Some(&inner.name), indent + 4))
    });
    let sections =
        [("nodes", bodies(nodes)), ("flows", flows.collect()), ("tables", bodies(tables))];
    let (mut yaml, margin) = (String::new(), " ".repeat(indent));
    for (section, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        yaml += &format!("{margin}{section}:\n");
        for (name, body) in entries {
            let empty = if body.is_empty() { " {}" } else { "" };
            yaml += &format!("{margin}  {}:{empty}\n{body}", scalar(&name, ""));
            yaml.extend(found.get(&name).map(|found| comment(found, &margin)));
        }
    }
    yaml
}

/// Writes one setting to a line, or to several lines where it is long.
pub fn block(Settings(entries): &Settings, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let entry = |(name, value): &(String, Setting)| {
        let name = format!("{margin}{}:", scalar(name, ""));
        let line = format!("{name} {}\n", alone(value));
        match value {
            Setting::Map(inner) if line.len() > WIDTH && !inner.0.is_empty() => {
                format!("{name}\n{}", block(inner, indent + 2))
            }
            Setting::List(items) if line.len() > WIDTH && !items.is_empty() => {
                let items = items.iter().map(|item| format!("{margin}  - {}\n", alone(item)));
                format!("{name}\n{}", items.format(""))
            }
            _ => line,
        }
    };
    entries.iter().map(entry).collect()
}

/// Writes a value that has its line to itself, where commas and brackets are harmless.
fn alone(value: &Setting) -> String {
    match value {
        Setting::Text(text) if !is_cut_at_comma(text) => scalar(text, ",()'\"<>=!+*%|"),
        _ => inline(value),
    }
}

pub fn inline(value: &Setting) -> String {
    match value {
        Setting::Null => "null".to_owned(),
        Setting::Text(text) => scalar(text, ""),
        Setting::List(items) => format!("[{}]", items.iter().map(inline).join(", ")),
        Setting::Map(Settings(entries)) => {
            let entry = |(name, it): &(String, _)| format!("{}: {}", scalar(name, ""), inline(it));
            format!("{{{}}}", entries.iter().map(entry).join(", "))
        }
    }
}

/// Writes text bare where that is safe, and else as a JSON string, which is YAML too.
fn scalar(text: &str, also_safe: &str) -> String {
    let reserved = ["null", "yes", "no", "on", "off"];
    let bare = text.starts_with(|c: char| c.is_alphanumeric() || "_/.".contains(c))
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "_/.- ".contains(c) || also_safe.contains(c))
        && !text.ends_with(' ')
        && !reserved.contains(&text.to_lowercase().as_str());
    if bare { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
