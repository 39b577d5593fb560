//! Objectives, estimates and measures as clients see them.

use std::time::Duration;

use bytesize::ByteSize;
use lockstep_plan::{Comparison, Metric, Objective};
use lockstep_proto::v1::{self, ObjectiveState};

use super::{Forecast, Goal};

/// Formats a time as an objective may spell it, rounded up to about three digits.
pub fn time_text(seconds: f64) -> String {
    let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s")];
    let unit = units.into_iter().find(|(length, _)| seconds >= *length);
    let (length, word) = unit.unwrap_or((1e-3, "ms"));
    let scale = if seconds / length < 10.0 {
        100.0
    } else if unit.is_some() {
        10.0
    } else {
        1.0
    };
    format!("{}{word}", (seconds / length * scale - 1e-6).ceil().max(0.0) / scale)
}

pub fn size_text(bytes: f64) -> String {
    ByteSize(bytes as u64).to_string().replace(".0 ", "").replace(' ', "")
}

fn value_text(metric: Metric, value: f64) -> String {
    match metric {
        Metric::Memory => size_text(value),
        Metric::FailureProbability if value > 0.0 => format!("{value:.1e}"),
        Metric::FailureProbability | Metric::Cpus | Metric::ToleratedFailures => value.to_string(),
        _ => time_text(value),
    }
}

pub fn duration<T: TryFrom<Duration>>(seconds: f64) -> Option<T> {
    Duration::try_from_secs_f64(seconds).ok()?.try_into().ok()
}

pub fn choice(topic: &str, subject: &str, decision: String, reason: String) -> v1::PlanChoice {
    let (topic, subject) = (topic.to_owned(), subject.to_owned());
    v1::PlanChoice { topic, subject, decision, reason, estimate: None }
}

/// `failed` tells that the run ended without loading anything.
pub fn objective(
    goal: &Goal,
    forecast: Option<&Forecast>,
    measured: Option<f64>,
    failed: bool,
) -> v1::ObjectiveResult {
    let (metric, estimate) = (goal.metric(), forecast.and_then(|forecast| forecast.value));
    let text = |value: Option<f64>| value.map(|it| value_text(metric, it)).unwrap_or_default();
    let is_late = failed && matches!(metric, Metric::Freshness | Metric::ExecutionWindow);
    let state = match measured {
        _ if goal.amount.is_none() => ObjectiveState::NoMeasure,
        Some(value) if goal.holds(value) => ObjectiveState::Met,
        Some(_) => ObjectiveState::Missed,
        None if is_late => ObjectiveState::Missed,
        None => ObjectiveState::Unmeasured,
    };
    let nearest = estimate.filter(|&value| !goal.holds(value)).map(|value| {
        let is_short = goal.floor().is_some_and(|least| value < least);
        let comparison = if is_short { Comparison::AtLeast } else { Comparison::AtMost };
        Objective { comparison, value: text(Some(value)), ..goal.objective.clone() }.to_string()
    });
    let conflicts = forecast.iter().flat_map(|forecast| &forecast.conflicts);
    v1::ObjectiveResult {
        objective: goal.objective.to_string(),
        metric: metric.to_string(),
        scope: goal.scope.clone(),
        state: state.into(),
        target: goal.amount,
        estimate,
        measured,
        estimate_text: text(estimate),
        measured_text: if is_late { "the run failed".to_owned() } else { text(measured) },
        nearest: nearest.unwrap_or_default(),
        conflicts: conflicts.map(ToString::to_string).collect(),
        trace: goal.trace.clone(),
    }
}
