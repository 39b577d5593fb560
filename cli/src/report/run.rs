//! The report of a run, whether it succeeded or not.

use lockstep_plan::Counts;
use lockstep_proto::instant;
use lockstep_proto::v1::{ObjectiveState, Run, RunError, RunState, Stage, StageState, TableResult};
use maud::{Markup, html};

use super::{Page, figures, operations, panel, percent, prose, table, value};
use crate::summary::{seconds, stage_seconds, verdict};
use crate::terminal::count;

pub fn run_page(run: &Run) -> Page {
    let state = run.state().word();
    let body = html! {
        div.heading {
            div {
                div.line { h1 { (run.plan) } (badge(state, state)) }
                p.about {
                    span.id { (run.id) }
                    @if let Some(time) = run.as_of.and_then(instant) {
                        span { "As of " (time.format("%F %T UTC")) }
                    }
                    span { (run.warehouse) }
                }
            }
        }
        @if let Some(error) = &run.error {
            (failure(error))
        } @else {
            (figures(run.total.as_ref().map(counts).unwrap_or_default(), html! { (verdict(run)) }))
        }
        @if !run.objectives.is_empty() { (objectives(run)) }
        @if !run.tables.is_empty() { (tables(run)) }
        (timeline(run))
    };
    Page { title: format!("{}: {state}", run.plan), body }
}

fn badge(class: &str, text: &str) -> Markup {
    html! { span.badge.(class) { span.mark {} (text) } }
}

fn counts(&TableResult { inserted, updated, deleted, unchanged, .. }: &TableResult) -> Counts {
    Counts { inserted, updated, deleted, unchanged }
}

fn failure(error: &RunError) -> Markup {
    let headings = html! { @for column in &error.offending_columns { th { (column) } } };
    let rows = html! {
        @for row in &error.offending_rows {
            tr { @for cell in &row.cells { td { (value(&cell.text)) } } }
        }
    };
    html! {
        section.failure {
            p.message { (prose(&error.message)) }
            p.hint { (prose(&error.hint)) }
            @if !error.offending_rows.is_empty() { (table(headings, rows)) }
        }
    }
}

fn objectives(run: &Run) -> Markup {
    let headings = html! {
        th { "State" } th { "Objective" } th { "Of" }
        th.number { "Expected" } th.number { "Measured" }
    };
    let rows = html! {
        @for result in &run.objectives {
            tr {
                td {
                    @match result.state() {
                        ObjectiveState::Met => (badge("met", "met")),
                        ObjectiveState::Missed => (badge("missed", "missed")),
                        _ => (badge("unmeasured", "not measured")),
                    }
                }
                td.strong { (result.objective) }
                td { (result.scope) }
                td.number.muted { (result.estimate_text) }
                td.number { (result.measured_text) }
            }
        }
    };
    panel("Objectives", "", table(headings, rows))
}

fn tables(run: &Run) -> Markup {
    let most = run.tables.iter().map(|result| counts(result).changed()).max().unwrap_or(0) as f64;
    let headings = html! {
        th { "Table" }
        @for title in ["Level", "Inserted", "Updated", "Deleted", "Unchanged"] {
            th.number { (title) }
        }
        th {}
    };
    let rows = html! {
        @for result in &run.tables {
            @let changes = operations(counts(result));
            tr {
                td.prose.strong {
                    (result.table)
                    @for note in &result.notes { small { (prose(note)) } }
                }
                td.number.muted { (result.level) }
                @for (rows, _, class) in changes {
                    td.number.(if rows > 0 { class } else { "muted" }) { (count(rows)) }
                }
                td.number { (count(result.unchanged)) }
                td.wide {
                    span.bar {
                        @for (rows, _, class) in changes.into_iter().filter(|it| it.0 > 0) {
                            i.(class) style={ "width: " (percent(rows as f64, most)) } {}
                        }
                    }
                }
            }
        }
    };
    let aside =
        if run.state() == RunState::Succeeded { "" } else { "Found before the run stopped" };
    panel("Tables", aside, table(headings, rows))
}

fn timeline(run: &Run) -> Markup {
    let whole = seconds(run).unwrap_or_default();
    let start = |stage: &Stage| {
        Some((instant(stage.start_time?)? - instant(run.start_time?)?).as_seconds_f64())
    };
    let mut started: Vec<_> = run.stages.iter().filter_map(|it| Some((start(it)?, it))).collect();
    started.sort_by(|a, b| a.0.total_cmp(&b.0));
    let headings = html! {
        th { "Stage" } th { "Algorithm" } th { "Worker" }
        th.number { "Attempts" } th.number { "Time" }
        th.axis { div { span { "0" } span { (format!("{whole:.2} s")) } } }
    };
    let rows = html! {
        @for (start, stage) in started {
            @let took = stage_seconds(stage);
            @let state = match stage.state() {
                StageState::Done => "done",
                _ if stage.last_error.is_some() => "failed",
                _ => "stopped",
            };
            tr {
                td.name { span.mark.(state) title=(state) {} " " (stage.name) }
                td.muted title=[stage.diff.as_ref().map(|diff| &diff.reason)] {
                    @if let Some(diff) = &stage.diff { (diff.algorithm) }
                }
                td.muted { (stage.worker) }
                td.number.muted { (stage.attempts) }
                td.number { @if let Some(took) = took { (format!("{took:.2} s")) } }
                td.lane {
                    @let left = percent(start, whole);
                    @let width = percent(took.unwrap_or(0.0), whole);
                    div { i.(state).(stage.kind) style={ "left: " (left) "; width: " (width) } {} }
                }
            }
        }
    };
    panel("Timeline", "", html! { div.timeline { (table(headings, rows)) } })
}
