//! Cuts an annotation's text into entries, whatever the tool that saved it did to its form.

use itertools::Itertools;
use quick_xml::escape::{resolve_xml_entity, unescape_with};

/// A line at the margin, with the indented lines under it.
pub struct Entry {
    /// The line's number in the text, from one.
    pub line: usize,
    pub text: String,
}

pub enum SchemaSide {
    /// The input's number, from zero.
    Input(usize),
    Output,
}

impl SchemaSide {
    pub fn of(word: &str) -> Option<Self> {
        match word {
            "out" | "out1" => Some(Self::Output),
            "in" => Some(Self::Input(0)),
            _ => Some(Self::Input(
                word.strip_prefix("in")?.parse::<u8>().ok()?.checked_sub(1)?.into(),
            )),
        }
    }
}

impl Entry {
    /// Returns the word before a colon, and what follows.
    pub fn keyed(&self) -> Option<(&str, &str)> {
        let (key, value) = self.text.split_once(':')?;
        let key = key.trim_end();
        let is_word =
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-\"".contains(c));
        is_word.then(|| (key, value.trim()))
    }

    pub fn op(&self) -> Option<&str> {
        self.keyed().filter(|(key, _)| key.eq_ignore_ascii_case("op")).map(|(_, op)| op)
    }

    /// Rewrites `in2 [a, b]` as the YAML `in2: {a, b}`.
    pub fn schema(&self) -> Option<Self> {
        let (head, columns) = self.text.trim_end().strip_suffix(']')?.split_once('[')?;
        let head = head.trim_end().trim_end_matches(':').replace(' ', "").to_lowercase();
        SchemaSide::of(&head)
            .map(|_| Self { line: self.line, text: format!("{head}: {{{columns}}}") })
    }
}

/// Returns the word after `op:` in one of these texts.
pub fn op_of(texts: &[String]) -> Option<String> {
    let mut entries = texts.iter().flat_map(|text| entries(text));
    entries.find_map(|entry| Some(entry.op()?.trim_matches(['"', '\'']).to_owned()))
}

pub fn entries(text: &str) -> Vec<Entry> {
    let text = without_markup(text);
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = text.lines().find(|line| !line.trim().is_empty()).map_or(0, indent);
    let mut entries = Vec::<Entry>::new();
    for (own, line) in text.lines().zip(1..) {
        let own = &own[indent(own).min(margin)..];
        let continues =
            own.trim().is_empty() || indent(own) > 0 || own.starts_with(['-', ']', '}']);
        match entries.last_mut() {
            Some(entry) if continues => entry.text.extend(["\n", own]),
            _ if own.trim().is_empty() => {}
            _ => entries.push(Entry { line, text: own.to_owned() }),
        }
    }
    entries
}

/// Some tools keep a description as HTML, with a paragraph for each line.
fn without_markup(text: &str) -> String {
    if !["<p", "<div", "<span", "<html"].iter().any(|tag| text.trim_start().starts_with(tag)) {
        return text.to_owned();
    }
    let text = text.lines().join("");
    let pieces = text.split('<').skip(1).map(|piece| {
        let (tag, after) = piece.split_once('>').unwrap_or(("", piece));
        let breaks = ["/p", "/div", "/li"].contains(&tag) || tag.starts_with("br");
        format!("{}{after}", if breaks { "\n" } else { "" })
    });
    let plain = pieces.collect::<String>();
    let entity = |name: &str| if name == "nbsp" { Some(" ") } else { resolve_xml_entity(name) };
    unescape_with(&plain, entity).unwrap_or(plain.as_str().into()).replace('\u{a0}', " ")
}
