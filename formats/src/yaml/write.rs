//! Writes a plan as a person would: one source at the top, and no setting that has its default.
//!
//! Reading the text back gives the same plan. Only in a location does `${NAME}` stay a variable.

use std::collections::HashSet;
use std::path::Path;

use lockstep_plan::{
    Algorithm, DeleteLimit, Deletes, Duplicates, History, Origin, Plan, ReadOptions, Reference,
    Result, TableLoad, fold_name,
};

use crate::locations::relative;

type Settings = Vec<(&'static str, Option<String>)>;

/// Paths in `folder`, where the plan is to lie, are written relative to it. References to tables
/// outside the plan are left out.
pub fn write_yaml(plan: &Plan, folder: &Path) -> Result<String> {
    let tables = plan.tables()?;
    let location = |location: &str| scalar(&relative(location, folder));
    let source = tables.iter().find_map(|table| match &table.read.origin {
        Origin::Named { source, .. } | Origin::Query { source, .. } => Some(source),
        Origin::Files(_) => None,
    });
    let objectives = [("freshness", plan.objectives.freshness), ("mttr", plan.objectives.mttr)];
    let objectives = objectives.into_iter().filter_map(|(name, length)| {
        Some(format!("{name}: {}", humantime::format_duration(length?)))
    });
    let mut yaml = lines(
        "",
        vec![
            ("name", Some(text(&plan.name))),
            ("source", source.map(|source| location(source))),
            ("warehouse", plan.warehouse.as_deref().map(location)),
            ("objectives", enclose('{', objectives, '}')),
        ],
    );
    yaml += "tables:\n";
    let names: HashSet<_> = tables.iter().map(|table| fold_name(&table.apply.table)).collect();
    for table in &tables {
        let own_source = |own: &String| (Some(own) != source).then(|| location(own));
        let mut settings = match &table.read.origin {
            Origin::Files(path) => {
                let path = relative(path, folder);
                let path = if path.contains('/') { path } else { format!("./{path}") };
                vec![("from", Some(scalar(&path)))]
            }
            Origin::Named { source, name } => {
                let from = (*name != table.apply.table).then(|| text(name));
                vec![("source", own_source(source)), ("from", from)]
            }
            Origin::Query { source, sql } => {
                vec![("source", own_source(source)), ("query", Some(text(sql)))]
            }
        };
        settings.extend(load_settings(table, &names));
        settings.extend(read_settings(&table.read.options));
        let body = lines("    ", settings);
        let empty = if body.is_empty() { " {}" } else { "" };
        yaml += &format!("  {}:{empty}\n{body}", text(&table.apply.table));
    }
    Ok(yaml)
}

fn load_settings(
    TableLoad { compare, apply, .. }: &TableLoad,
    tables: &HashSet<String>,
) -> Settings {
    let inside = |reference: &&Reference| tables.contains(&fold_name(&reference.parent));
    let history = match &apply.history {
        History::None => None,
        History::All => Some("all".to_owned()),
        History::Columns(columns) => list(columns),
    };
    let max_deletes = apply.max_deletes.map(|limit| match limit {
        DeleteLimit::Rows(rows) => rows.to_string(),
        DeleteLimit::Percent(share) => format!("{share}%"),
    });
    let folds = compare.duplicates != Duplicates::Refuse;
    vec![
        ("key", list(&compare.key)),
        ("references", references(&apply.references.iter().filter(inside).collect::<Vec<_>>())),
        ("where", apply.covers.as_deref().map(text)),
        ("history", history),
        ("previous", list(&apply.previous)),
        ("surrogate_key", apply.surrogate_key.as_deref().map(text)),
        ("deletes", (apply.deletes != Deletes::Hard).then(|| apply.deletes.to_string())),
        ("max_deletes", max_deletes),
        ("allow_missing_columns", apply.allow_missing_columns.then(|| "true".to_owned())),
        ("duplicates", folds.then(|| text(&compare.duplicates.to_string()))),
        ("ignore", list(&compare.ignore)),
        ("tolerance", compare.tolerance.map(|tolerance| tolerance.to_string())),
        (
            "algorithm",
            (compare.algorithm != Algorithm::Auto).then(|| compare.algorithm.to_string()),
        ),
    ]
}

fn read_settings(options: &ReadOptions) -> Settings {
    let types = options.types.iter();
    let types =
        types.map(|(column, kind)| format!("{}: {}", text(column), text(&kind.to_string())));
    vec![
        ("types", enclose('{', types, '}')),
        ("text", options.text.then(|| "true".to_owned())),
        ("format", options.format.map(|format| format.to_string())),
        ("delimiter", options.delimiter.map(|delimiter| text(&delimiter.to_string()))),
        ("encoding", options.encoding.as_deref().map(text)),
        ("null", options.null.as_deref().map(text)),
        ("date_format", options.date_format.as_deref().map(text)),
        ("sheet", options.sheet.as_deref().map(text)),
        ("record", options.record.as_deref().map(text)),
        ("version", options.version.map(|version| version.to_string())),
    ]
}

fn references(references: &[&Reference]) -> Option<String> {
    let mut seen = HashSet::new();
    let short = references.iter().map(|reference| match &reference.columns[..] {
        [column] if reference.parent_columns.is_empty() && seen.insert(column) => {
            Some(format!("{}: {}", text(column), text(&reference.parent)))
        }
        _ => None,
    });
    if let Some(short) = short.collect::<Option<Vec<_>>>() {
        return enclose('{', short.into_iter(), '}');
    }
    let long = references.iter().filter_map(|reference| {
        let parts = [
            list(&reference.columns).map(|columns| format!("columns: {columns}")),
            Some(format!("parent: {}", text(&reference.parent))),
            list(&reference.parent_columns).map(|columns| format!("parent_columns: {columns}")),
        ];
        enclose('{', parts.into_iter().flatten(), '}')
    });
    Some(long.map(|reference| format!("\n      - {reference}")).collect())
}

fn lines(indent: &str, settings: Settings) -> String {
    let line = |(name, value): (&str, Option<String>)| {
        let value = value?;
        let space = if value.starts_with('\n') { "" } else { " " };
        Some(format!("{indent}{name}:{space}{value}\n"))
    };
    settings.into_iter().filter_map(line).collect()
}

fn list(names: &[String]) -> Option<String> {
    enclose('[', names.iter().map(|name| text(name)), ']')
}

fn enclose(open: char, items: impl Iterator<Item = String>, close: char) -> Option<String> {
    let items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| format!("{open}{}{close}", items.join(", ")))
}

fn text(text: &str) -> String {
    scalar(&text.replace("${", "$${"))
}

/// Bare where any YAML reader takes it for this text, and else a JSON string, which is YAML too.
fn scalar(text: &str) -> String {
    let reserved = ["null", "true", "false", "yes", "no", "on", "off"];
    let bare = text.starts_with(|c: char| c.is_alphabetic() || "_/.".contains(c))
        && text.chars().all(|c| c.is_alphanumeric() || "_/.-".contains(c))
        && !reserved.contains(&text.to_lowercase().as_str());
    if bare { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
