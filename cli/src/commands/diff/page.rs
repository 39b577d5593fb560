//! A diff's result as a report.

use std::cmp::Reverse;

use itertools::Itertools;
use lockstep_output::{Example, Operation};
use maud::{Markup, html};

use super::summary::Summary;
use super::text::counted;
use crate::report::{Page, figures, operations, panel, percent, prose, table, value};
use crate::terminal::count;

/// How many inserts, updates and deletes a report shows, unless `--sample` asks for more.
pub const ROWS: usize = 100;

pub fn page(title: String, summary: &Summary, examples: &[Example]) -> Page {
    let [inserted, updated, deleted] = operations(summary.counts);
    let kinds =
        [(Operation::Update, updated), (Operation::Insert, inserted), (Operation::Delete, deleted)];
    let method = html! { "Compared by " (summary.algorithm) ": " (summary.reason) };
    let body = html! {
        div.heading {
            div { h1 { (title) } p.about { span { "Key " code { (summary.key.join(", ")) } } } }
        }
        (figures(summary.counts, method))
        @if summary.folded > 0 {
            p.note { (counted(summary.folded, "repeated row")) " gave way to a later one" }
        }
        @if !summary.exact {
            p.note { "A row that moved beyond the window counts as deleted and inserted" }
        }
        @for change in &summary.schema_changes { p.note { "The " (prose(&change.to_string())) } }
        @if !summary.changes_per_column.is_empty() { (per_column(summary)) }
        @for (operation, (all, title, _)) in kinds {
            @let shown = examples.iter().filter(|it| it.operation == operation).collect_vec();
            @let part = ((shown.len() as u64) < all).then(|| format!("{} of ", shown.len()));
            @let size = part.unwrap_or_default() + &counted(all, "row");
            @let list = if operation == Operation::Update { cells } else { whole_rows };
            @if !shown.is_empty() {
                (panel(title, &size, list(&summary.key, &shown)))
            }
        }
    };
    Page { title, body }
}

fn per_column(summary: &Summary) -> Markup {
    let columns = summary.changes_per_column.iter().sorted_by_key(|(_, rows)| Reverse(*rows));
    let bars = html! {
        dl.columns {
            @for (name, rows) in columns {
                @let share = percent(*rows as f64, summary.counts.updated as f64);
                dt { (name) }
                dd.number { (count(*rows)) }
                dd title={ (share) " of updates" } {
                    span.bar { i.update style={ "width: " (share) } {} }
                }
            }
        }
    };
    panel("Changed cells per column", "", bars)
}

/// A line for each changed cell.
fn cells(key: &[String], examples: &[&Example]) -> Markup {
    let headings =
        html! { @for name in key { th { (name) } } th { "Column" } th { "Before" } th { "After" } };
    let rows = html! {
        @for example in examples {
            @let lines = example.cells.len() + usize::from(example.more > 0);
            @for (index, cell) in example.cells.iter().enumerate() {
                tr.continued[index > 0] {
                    @if index == 0 {
                        @for text in &example.key { td.key rowspan=(lines) { (value(text)) } }
                    }
                    td.muted { (cell.column) }
                    td { del { (value(&cell.old)) } }
                    td.wide { ins { (value(&cell.new)) } }
                }
            }
            @if example.more > 0 {
                tr.continued { td.muted colspan="3" { "and " (example.more) " more" } }
            }
        }
    };
    table(headings, rows)
}

/// An example leaves out its NULL cells, and those past its first few.
fn whole_rows(key: &[String], examples: &[&Example]) -> Markup {
    let fullest_first = examples.iter().sorted_by_key(|example| Reverse(example.cells.len()));
    let columns = fullest_first.flat_map(|it| &it.cells).map(|cell| &cell.column).unique();
    let columns = columns.collect_vec();
    let has_more = examples.iter().any(|example| example.more > 0);
    let headings = html! {
        @for name in key.iter().chain(columns.iter().copied()) { th { (name) } }
        @if has_more { th {} }
    };
    let rows = html! {
        @for example in examples {
            tr {
                @for text in &example.key { td.key { (value(text)) } }
                @for name in &columns {
                    td {
                        @if let Some(cell) = example.cells.iter().find(|it| it.column == **name) {
                            (value(if cell.new.is_some() { &cell.new } else { &cell.old }))
                        } @else if example.more == 0 {
                            (value(&None))
                        }
                    }
                }
                @if has_more { td.muted { @if example.more > 0 { "and " (example.more) " more" } } }
            }
        }
    };
    table(headings, rows)
}
