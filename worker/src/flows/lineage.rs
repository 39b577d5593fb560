//! Traces a table's columns back through a plan, to the columns of the streams that they copy.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use lockstep_plan::{Activity, Node, Operator, Plan, Setting, Settings, fold_name, same_name};

use super::operators::EVENTS;

/// Each stream whose events reach `node`, with the columns that become `columns` there. They are
/// `None` where one of those is computed, or comes from elsewhere.
pub fn stream_columns(
    plan: &Plan,
    node: &str,
    columns: &[String],
) -> Vec<(String, Option<Vec<String>>)> {
    let nodes: HashMap<_, _> =
        plan.nodes.iter().map(|node| (&*node.name, &node.operator)).collect();
    let edges = plan.edges.iter().filter(|edge| !edge.disabled);
    let inputs = edges.map(|edge| (&*edge.to, &*edge.from)).into_group_map();
    let (mut due, mut seen) = (vec![(node, Some(columns.to_vec()))], BTreeSet::new());
    let mut found = BTreeSet::new();
    while let Some((name, columns)) = due.pop() {
        let is_new = seen.insert((name, columns.clone()));
        let Some(Operator::Activity(activity)) = nodes.get(name).filter(|_| is_new) else {
            continue;
        };
        let trace = |input| {
            let columns = columns.as_ref()?.iter();
            columns.map(|column| source_column(activity, input, column)).collect()
        };
        if activity.op == EVENTS {
            let stream = fold_name(activity.settings.text("stream").unwrap_or_default());
            let is_declared =
                |column: &String| entry(&activity.settings, "columns", column).is_some();
            found.insert((stream, columns.clone().filter(|it| it.iter().all(is_declared))));
        }
        let own = inputs.get(name).into_iter().flatten().enumerate();
        due.extend(own.map(|(input, from)| (*from, trace(input))));
    }
    found.into_iter().collect()
}

/// Like [`stream_columns`], for the facts that look `table` up by its `columns`.
pub fn fact_stream_columns(
    plan: &Plan,
    table: &str,
    columns: &[String],
) -> Vec<(String, Option<Vec<String>>)> {
    let of_node = |node: &Node| {
        let Operator::Activity(Activity { settings, .. }) = &node.operator else { return None };
        let on = settings
            .get("on")
            .filter(|_| settings.text("table").is_some_and(|it| same_name(it, table)))?;
        let ours = |theirs: &String| match on {
            Setting::Map(map) => {
                let is_it =
                    |it: &&(_, Setting)| it.1.as_text().is_some_and(|it| same_name(it, theirs));
                map.0.iter().find(is_it).map(|(ours, _)| ours.clone())
            }
            _ => entry(settings, "on", theirs).map(str::to_owned),
        };
        let ours: Vec<_> = columns.iter().map(ours).collect::<Option<_>>()?;
        Some(stream_columns(plan, &node.name, &ours))
    };
    plan.nodes.iter().filter_map(of_node).flatten().collect()
}

/// What a map gives `column`. In a list, a name stands for itself.
fn entry<'a>(settings: &'a Settings, setting: &str, column: &str) -> Option<&'a str> {
    match settings.get(setting)? {
        Setting::Map(map) => map.0.iter().find(|(name, _)| same_name(name, column))?.1.as_text(),
        list => list.items().iter().filter_map(Setting::as_text).find(|it| same_name(it, column)),
    }
}

/// The column of the node's `input` whose values `column` has.
fn source_column(
    Activity { op, settings }: &Activity,
    input: usize,
    column: &str,
) -> Option<String> {
    // An expression that is more than a name then matches no column.
    let name = |expression: &str| expression.trim().trim_matches('"').to_owned();
    let given = |setting| entry(settings, setting, column);
    let is_made =
        ["column", "as"].iter().filter_map(|it| settings.text(it)).any(|it| same_name(it, column));
    match (op.as_str(), input, settings.get("set")) {
        _ if is_made || given("drop").is_some() => None,
        ("union" | "diff", ..) => Some(column.to_owned()),
        ("lookup", 1, _) if given("take").is_some() => given("take").map(name),
        (_, 1.., _) => given("on").map(name),
        ("lookup", ..) if given("take").is_some() => None,
        ("aggregate" | "rollup" | "pivot", ..) => given("by").map(name),
        ("project" | "slice", ..) if settings.get("columns").is_some() => {
            given("columns").map(name)
        }
        (_, _, Some(Setting::Map(set))) => {
            set.0.iter().rev().try_fold(column.to_owned(), |column, it| {
                if same_name(&it.0, &column) { it.1.as_text().map(name) } else { Some(column) }
            })
        }
        _ => Some(column.to_owned()),
    }
}
