//! A diff's result for people.

use std::cmp::Reverse;

use bytesize::ByteSize;
use console::{Alignment, Style, measure_text_width, pad_str, style};
use lockstep_output::{Example, Operation};
use lockstep_plan::Counts;

use super::summary::Summary;
use crate::terminal::{count, printable, spelled, table};

const COLUMNS_SHOWN: usize = 20;

pub fn describe(summary: &Summary, examples: &[Example]) -> String {
    let mut sections = vec![headline(summary)];
    if !summary.schema_changes.is_empty() {
        let lines = summary.schema_changes.iter().map(|change| printable(&change.to_string()));
        sections.push(section("Schema changes", lines));
    }
    if !summary.changes_per_column.is_empty() {
        sections.push(per_column(summary));
    }
    if !examples.is_empty() {
        let title = match (examples.len() as u64, summary.counts.changed()) {
            (shown, all) if shown < all => format!("Sample of {shown} changes"),
            _ => "Changes".to_owned(),
        };
        sections.push(section(&title, sample(&summary.key, examples)));
    }
    sections.join("\n\n")
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

fn look(operation: Operation) -> (char, Style) {
    match operation {
        Operation::Insert => ('+', Style::new().green()),
        Operation::Update => ('~', Style::new().yellow()),
        Operation::Delete => ('-', Style::new().red()),
    }
}

fn headline(summary: &Summary) -> String {
    let Counts { inserted, updated, deleted, unchanged } = summary.counts;
    let part = |rows, word, operation| {
        let colour = if rows > 0 { look(operation).1.bold() } else { Style::new() };
        colour.apply_to(format!("{} {word}", count(rows)))
    };
    let mut text = format!(
        "{}, {}, {}, {} unchanged",
        part(inserted, "inserted", Operation::Insert),
        part(updated, "updated", Operation::Update),
        part(deleted, "deleted", Operation::Delete),
        count(unchanged)
    );
    if summary.folded > 0 {
        text += &format!("\n{} gave way to a later one", counted(summary.folded, "repeated row"));
    }
    if !summary.exact {
        text += "\nA row that moved beyond the window counts as deleted and inserted";
    }
    let mut method = format!("Algorithm: {} ({})", summary.algorithm, summary.reason);
    if summary.bytes_spilled > 0 {
        method += &format!("; spilled {} to disk", ByteSize(summary.bytes_spilled));
    }
    format!("{text}\n{}", style(method).dim())
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let title = style(title).bold().to_string();
    lines.into_iter().fold(title, |text, line| format!("{text}\n  {}", line.trim_end()))
}

fn per_column(summary: &Summary) -> String {
    let mut columns: Vec<_> = summary.changes_per_column.iter().collect();
    columns.sort_by_key(|(_, rows)| Reverse(*rows));
    let rows = columns.iter().take(COLUMNS_SHOWN).map(|(name, rows)| {
        let share = *rows as f64 * 100.0 / summary.counts.updated as f64;
        vec![name.clone(), count(*rows), format!("{share:.1}%")]
    });
    let table = table(&["column", "changes", "of updates"], rows);
    let more = columns.len().saturating_sub(COLUMNS_SHOWN) as u64;
    let more =
        (more > 0).then(|| format!("and {}; --json lists all", counted(more, "more column")));
    section("Changes per column", table.lines().map(str::to_owned).chain(more))
}

/// A line for each insert and delete, and for each changed cell of an update.
fn sample(key: &[String], examples: &[Example]) -> Vec<String> {
    let heads: Vec<_> = examples.iter().map(|example| head(key, example)).collect();
    let head_width = heads.iter().map(|head| measure_text_width(head)).max().unwrap_or(0);
    let updates = examples.iter().filter(|example| example.operation == Operation::Update);
    let names = updates.flat_map(|example| &example.cells).map(|cell| printable(&cell.column));
    let name_width = names.map(|name| measure_text_width(&name)).max().unwrap_or(0);
    let pad = |text: &str, width| pad_str(text, width, Alignment::Left, None).into_owned();
    let mut lines = Vec::new();
    for (example, mut head) in examples.iter().zip(heads) {
        let cells = example.cells.iter().map(|cell| {
            let (name, old, new) = (printable(&cell.column), value(&cell.old), value(&cell.new));
            match example.operation {
                Operation::Insert => format!("{}{new}", style(name + "=").dim()),
                Operation::Delete => format!("{}{old}", style(name + "=").dim()),
                Operation::Update => {
                    let (old, new) = (style(old).red(), style(new).green());
                    format!("{}  {old} → {new}", pad(&name, name_width))
                }
            }
        });
        let more = (example.more > 0).then(|| style(format!("and {} more", example.more)).dim());
        let mut cells: Vec<_> = cells.chain(more.map(|more| more.to_string())).collect();
        if example.operation != Operation::Update || cells.is_empty() {
            cells = vec![cells.join("  ")];
        }
        for cell in cells {
            lines.push(format!("{}  {cell}", pad(&std::mem::take(&mut head), head_width)));
        }
    }
    lines
}

fn head(key: &[String], example: &Example) -> String {
    let (sign, colour) = look(example.operation);
    let parts = key.iter().zip(&example.key);
    let parts = parts.map(|(name, text)| format!(" {}={}", printable(name), value(text)));
    colour.apply_to(format!("{sign}{}", parts.collect::<String>())).to_string()
}

fn value(text: &Option<String>) -> String {
    text.as_deref().map_or("NULL".to_owned(), spelled)
}
