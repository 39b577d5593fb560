//! Writes the lines of an annotation.

use itertools::Itertools;
use lockstep_plan::{About, DeclaredColumn, Schemata, Setting, Settings};

use super::TRACED;
use crate::yaml::document::about;
use crate::yaml::options::text;
use crate::yaml::write::{block, inline};

/// Tells whether the text survives being written as a label, or at the end of a line.
pub fn is_plain(text: &str) -> bool {
    let printable = !text.contains(|c: char| c.is_control());
    printable && !text.is_empty() && text.split_whitespace().join(" ") == text
}

pub fn setting_text(name: &str, value: &str) -> String {
    block(&Settings::default().with(name, text(value)), 0)
}

pub fn objectives_text(about: &About) -> String {
    about.objectives.iter().map(|objective| format!("{objective}\n")).collect()
}

/// Writes all but the objectives and the layout.
pub fn about_text(About { resources, notes, trace, .. }: &About) -> String {
    let mut rest = About { resources: resources.clone(), ..About::default() };
    let mut lines = String::new();
    let is_line = |entry: &String| {
        is_plain(entry) && entry.split_once(": ").is_some_and(|(kind, _)| TRACED.contains(&kind))
    };
    match trace.iter().all(is_line) {
        true => lines.extend(trace.iter().map(|entry| format!("{entry}\n"))),
        false => rest.trace.clone_from(trace),
    }
    match notes.iter().all(|note| is_plain(note)) {
        true => lines.extend(notes.iter().map(|note| format!("note: {note}\n"))),
        false => rest.notes.clone_from(notes),
    }
    block(&about(&rest), 0) + &lines
}

pub fn schemata_text(Schemata { inputs, output }: &Schemata) -> String {
    let column = |DeclaredColumn { name, kind }: &DeclaredColumn| {
        let kind = kind.map(|kind| format!(": {}", inline(&Setting::Text(kind.to_string()))));
        inline(&text(name)) + &kind.unwrap_or_default()
    };
    let line = |side: String, columns: &[DeclaredColumn]| {
        format!("{side} [{}]\n", columns.iter().map(column).join(", "))
    };
    let inputs =
        inputs.iter().zip(1..).map(|(columns, number)| line(format!("in{number}"), columns));
    inputs.chain((!output.is_empty()).then(|| line("out".to_owned(), output))).collect()
}
