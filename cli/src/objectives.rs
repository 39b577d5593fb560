//! A run's objectives and the optimiser's choices, for people and as JSON.

use std::time::Duration;

use itertools::Itertools;
use lockstep_proto::v1::{ObjectiveResult, ObjectiveState, PlanChoice, Run};
use serde_json::{Map, Value, json};

use crate::terminal::{printable, table};

const LINK: &str = " <- ";

/// `RUN_ACTION_LOAD` as `load`.
pub fn word(constant: &str) -> String {
    constant.splitn(3, '_').last().unwrap_or_default().to_lowercase()
}

pub fn seconds(length: Option<prost_types::Duration>) -> Option<f64> {
    Some(Duration::try_from(length?).ok()?.as_secs_f64())
}

pub fn seconds_text(length: Option<prost_types::Duration>) -> String {
    seconds(length).map(|seconds| format!("{seconds:.2}")).unwrap_or_default()
}

pub fn objectives_json(run: &Run) -> Value {
    let object = |it: &ObjectiveResult| {
        json!({
            "objective": it.objective,
            "metric": it.metric,
            "scope": it.scope,
            "state": word(it.state().as_str_name()),
            "target": it.target,
            "estimate": it.estimate,
            "measured": it.measured,
            "nearest": Some(&it.nearest).filter(|nearest| !nearest.is_empty()),
            "conflicts": it.conflicts,
            "trace": it.trace,
        })
    };
    run.objectives.iter().map(object).collect()
}

pub fn choices_json(run: &Run) -> Value {
    let object = |PlanChoice { topic, subject, decision, reason, estimate }: &PlanChoice| {
        json!({
            "topic": topic,
            "subject": subject,
            "decision": decision,
            "reason": reason,
            "estimated_seconds": seconds(*estimate),
        })
    };
    run.choices.iter().map(object).collect()
}

pub fn traces_json(run: &Run) -> Value {
    run.traces.iter().map(|it| (it.node.clone(), json!(it.trace))).collect::<Map<_, _>>().into()
}

pub fn verdict(result: &ObjectiveResult) -> &'static str {
    match result.state() {
        ObjectiveState::Met => "met",
        ObjectiveState::Missed => "MISSED",
        ObjectiveState::NoMeasure => "has no measure",
        ObjectiveState::Unmeasured | ObjectiveState::Unspecified => "not measured",
    }
}

/// What a run measured. `None` if it has nothing to say.
pub fn measured_text(run: &Run) -> Option<String> {
    let row = |it: &ObjectiveResult| {
        vec![
            it.objective.clone(),
            it.scope.clone(),
            it.measured_text.clone(),
            verdict(it).to_owned(),
        ]
    };
    let header = ["objective", "of", "measured", "verdict"];
    (!run.objectives.is_empty() && !run.dry_run)
        .then(|| table(&header, run.objectives.iter().map(row)))
}

/// The choices, the forecast and the traces: a paragraph for each that there is.
pub fn explanation(run: &Run) -> Vec<String> {
    let mut parts = Vec::new();
    if !run.choices.is_empty() {
        let rows = run.choices.iter().cloned().map(|it| {
            vec![it.topic, it.subject, it.decision, seconds_text(it.estimate), it.reason]
        });
        parts.push(table(&["choice", "for", "decision", "~seconds", "because"], rows));
    }
    if !run.objectives.is_empty() {
        let rows = run.objectives.iter().map(|it| {
            vec![it.objective.clone(), it.scope.clone(), it.estimate_text.clone(), outlook(it)]
        });
        parts.push(table(&["objective", "of", "estimate", "outlook"], rows));
    }
    let objectives =
        run.objectives.iter().map(|it| (format!("{} ({})", it.objective, it.scope), &it.trace));
    let traced = objectives.chain(run.traces.iter().map(|it| (it.node.clone(), &it.trace)));
    let traced = traced.filter(|(_, trace)| !trace.is_empty());
    let lines =
        traced.map(|(subject, trace)| printable(&format!("{subject}{LINK}{}", trace.join(LINK))));
    parts.extend(Some(lines.collect_vec().join("\n")).filter(|lines| !lines.is_empty()));
    parts
}

fn outlook(result: &ObjectiveResult) -> String {
    let ObjectiveResult { nearest, conflicts, .. } = result;
    match result.estimate {
        _ if result.state() == ObjectiveState::NoMeasure => "has no measure".to_owned(),
        None => "binds no stage".to_owned(),
        Some(_) if nearest.is_empty() => "should hold".to_owned(),
        Some(_) if conflicts.is_empty() => {
            format!("cannot hold; the nearest that can is {nearest}")
        }
        Some(_) => format!(
            "cannot hold together with {}; the nearest that can is {nearest}",
            conflicts.join(" and ")
        ),
    }
}
