//! Objectives, schedules and business views, through the binary.

mod choices;
mod random;
mod schedules;
mod views;

use serde_json::Value;

use crate::support::Sandbox;

/// Each choice of a topic in a run's or an explanation's report, as `SUBJECT: DECISION`.
fn choices(report: &Value, topic: &str) -> Vec<String> {
    let all = report["choices"].as_array().unwrap().iter();
    let text = |it: &Value, name: &str| it[name].as_str().unwrap().to_owned();
    let line = |it: &Value| format!("{}: {}", text(it, "subject"), text(it, "decision"));
    all.filter(|it| it["topic"] == topic).map(line).collect()
}

fn rows(sandbox: &Sandbox, warehouse: &str, sql: &str) -> Value {
    sandbox.json(&["query", warehouse, sql])["rows"].take()
}
