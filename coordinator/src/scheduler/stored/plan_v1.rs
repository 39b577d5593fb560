//! Reads the JSON of a plan in format 1 as the public API's message. It never changes.
#![allow(clippy::needless_update, reason = "the messages may gain fields that format 1 lacks")]

use lockstep_plan::Result;
use lockstep_proto::v1::apply::MaxDeletes;
use lockstep_proto::v1::read::Selection;
use lockstep_proto::v1::{self, node, setting};
use serde_json::Value;

use super::json::{Stored, list, map, member, unexpected, variant};

/// A message whose first fields have the names of their JSON members. The rest have values.
macro_rules! message {
    ($($type:ident)::+, $json:expr, [$($same:ident),*] $(, $field:ident: $value:expr)*) => {
        Ok(v1::$($type)::+ {
            $($same: member($json, stringify!($same))?,)*
            $($field: $value,)*
            ..Default::default()
        })
    };
}

pub fn plan(json: &Value) -> Result<v1::Plan> {
    let flow = |json: &Value| message!(Flow, json, [name, parent], about: about(json)?);
    let edge = |json: &Value| {
        message!(Edge, json, [outlet, disabled, partitioning, name],
            from_node: member(json, "from")?, to_node: member(json, "to")?)
    };
    message!(Plan, json, [name, warehouse, schedule], about: about(json)?,
        flows: list(&json["flows"], flow)?, nodes: list(&json["nodes"], node)?,
        edges: list(&json["edges"], edge)?)
}

fn about(owner: &Value) -> Result<Option<v1::About>> {
    let objective = |json: &Value| {
        let text = |name| member::<String>(json, name);
        let metric = match member::<Option<String>>(json, "statistic")? {
            Some(statistic) => format!("{statistic}({})", text("metric")?),
            None => text("metric")?,
        };
        Ok(format!("{metric} {} {}", text("comparison")?, text("value")?))
    };
    let json = &owner["about"];
    message!(About, json, [resources, layout, notes, trace],
        objectives: list(&json["objectives"], objective)?)
    .map(Some)
}

fn node(json: &Value) -> Result<v1::Node> {
    let operator = match variant(&json["operator"]) {
        ("read", json) => read(json).map(node::Operator::Read),
        ("diff", json) => message!(Diff, json, [key, ignore, tolerance, algorithm],
            latest_by: member(&json["duplicates"], "latest_by")?)
        .map(node::Operator::Diff),
        ("apply", json) => apply(json).map(node::Operator::Apply),
        ("activity", json) => {
            message!(Activity, json, [op], settings: Some(settings(&json["settings"])?))
                .map(node::Operator::Activity)
        }
        _ => Err(unexpected(&json["operator"])),
    };
    let column = |json: &Value| {
        let kind = Some(&json["kind"]).filter(|kind| !kind.is_null());
        message!(schema::Column, json, [name], r#type: kind.map(column_type).transpose()?)
    };
    let schema = |json: &Value| Ok(v1::Schema { columns: list(json, column)? });
    message!(Node, json, [name, flow], operator: Some(operator?), about: about(json)?,
        input_schemata: list(&json["schemata"]["inputs"], schema)?,
        output_schema: Some(schema(&json["schemata"]["output"])?),
        file: member(&json["spot"], "file")?, line: member(&json["spot"], "line")?)
}

fn read(json: &Value) -> Result<v1::Read> {
    let (location, selection) = match variant(&json["origin"]) {
        ("named", it) => (&it["source"], Some(Selection::Name(member(it, "name")?))),
        ("query", it) => (&it["source"], Some(Selection::Query(member(it, "sql")?))),
        (_, files) => (files, None),
    };
    let json = &json["options"];
    message!(Read, json, [format, delimiter, encoding, date_format, text, sheet, record, version],
        location: String::from_json(location)?, selection: selection,
        null_text: member(json, "null")?, types: map(&json["types"], column_type)?)
}

fn column_type(json: &Value) -> Result<String> {
    match variant(json) {
        ("decimal", size) => Ok(format!("decimal({},{})", size["precision"], size["scale"])),
        _ => String::from_json(json),
    }
}

fn apply(json: &Value) -> Result<v1::Apply> {
    let reference =
        |json: &Value| message!(Reference, json, [columns, parent, parent_columns, unchecked]);
    let rows = json["max_deletes"]["rows"].as_u64().map(MaxDeletes::MaxDeletedRows);
    let percent = json["max_deletes"]["percent"].as_f64().map(MaxDeletes::MaxDeletedPercent);
    message!(Apply, json, [table, previous, surrogate_key, covers, allow_missing_columns],
        references: list(&json["references"], reference)?, history_all: json["history"] == "all",
        history_columns: member(&json["history"], "columns")?,
        soft_deletes: json["deletes"] == "soft", max_deletes: rows.or(percent))
}

fn settings(json: &Value) -> Result<v1::Settings> {
    let entry = |pair: &Value| {
        Ok(v1::settings::Entry {
            name: String::from_json(&pair[0])?,
            value: Some(value(&pair[1])?),
        })
    };
    Ok(v1::Settings { entries: list(json, entry)? })
}

fn value(json: &Value) -> Result<v1::Setting> {
    let value = match variant(json) {
        ("text", text) => Some(setting::Value::Text(String::from_json(text)?)),
        ("list", items) => Some(setting::Value::List(setting::List { items: list(items, value)? })),
        ("map", entries) => Some(setting::Value::Map(settings(entries)?)),
        _ => None,
    };
    Ok(v1::Setting { value })
}
