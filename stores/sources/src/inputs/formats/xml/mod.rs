//! Reads XML in which one kind of element is a record.
//!
//! A record's attributes and children are its columns; deeper ones are named by their path, as in
//! `address.city`. A child that repeats becomes a JSON list. Namespaces do not count.

mod events;

use std::collections::BTreeMap;
use std::io::{BufRead, Cursor, Read};

use encoding_rs::Encoding;
use itertools::Itertools;
use lockstep_plan::{Error, NameIndex, Result, same_name};
use serde_json::{Map, Value};

use self::events::{RecordElement, XmlEvent, XmlReader};
use super::{Content, FileFormat, Prepared, Staging};
use crate::inputs::staging::RecordWriter;
use crate::scan::{Inference, ParquetInput};
use crate::shape::Clues;

/// The record element is searched for in this many bytes at the file's start.
const SEARCHED_BYTES: u64 = 1 << 20;

pub struct XmlFormat;

impl FileFormat for XmlFormat {
    fn resembles(&self, start: &[u8]) -> bool {
        start.starts_with(b"<")
    }

    fn omits_nulls(&self) -> bool {
        true
    }

    fn prepare(&self, content: Content, staging: &Staging) -> Result<Prepared> {
        let declared = declared_encoding(&content.head);
        let input = content.not_empty()?.in_utf8(staging.options, declared)?.into_reader();
        stage(input, staging).map(Prepared::Parquet)
    }
}

fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    match quick_xml::Reader::from_reader(head).read_event() {
        // A declaration that reads as ASCII is not in the UTF-16 that it may claim.
        Ok(quick_xml::events::Event::Decl(declaration)) => {
            declaration.encoder().filter(|encoding| encoding.is_ascii_compatible())
        }
        _ => None,
    }
}

fn stage(mut input: impl BufRead, staging: &Staging) -> Result<Vec<ParquetInput>> {
    let Staging { clues, options, part, .. } = staging;
    let (label, mut records) = (part.label.as_str(), RecordWriter::new(staging, 0));
    let mut head = Vec::new();
    let read = input.by_ref().take(SEARCHED_BYTES).read_to_end(&mut head);
    read.map_err(|error| Error::io(label, &error))?;
    let record = match &options.record {
        Some(name) => name.rsplit(':').next().map(str::to_owned),
        None => record_element(&head, label, clues)?,
    };
    let mut events = XmlReader::new(Cursor::new(head).chain(input), label);
    let (mut found, mut other) = (false, None);
    while let Some(event) = events.next()? {
        match event {
            XmlEvent::Open(start) if record.as_ref().is_some_and(|r| same_name(r, &start.name)) => {
                records.begin(events.line());
                let element = events.complete(start)?;
                found = true;
                if !element.is_blank() {
                    write(&element, None, &mut records)?;
                    records.end()?;
                }
            }
            XmlEvent::Open(start) if events.depth() > 1 => _ = other.get_or_insert(start.name),
            _ => {}
        }
        events.restart_size_limit();
    }
    match other.filter(|_| !found) {
        None => records.finish(),
        Some(other) => {
            let sought = record.map_or("record".to_owned(), |name| format!("<{name}>"));
            Err(Error::input(format!("{label} has no {sought} element"))
                .hint(format!("name the element of one record, as in --record {other}")))
        }
    }
}

#[derive(Default)]
struct ElementStats {
    times: usize,
    fields: Vec<String>,
}

/// The outermost element below the root that holds the key, or else that repeats and has fields.
fn record_element(head: &[u8], label: &str, clues: &Clues) -> Result<Option<String>> {
    let key = clues.expected.key;
    let is_column =
        |column: &str, name: &str| same_name(column, &clues.selection.stored_name(name));
    let mut seen = BTreeMap::<(usize, String), ElementStats>::new();
    let (mut events, mut path) = (XmlReader::new(head, label), Vec::<String>::new());
    let mut note = |depth: usize, element: &str, field: Option<&str>| {
        let entry = seen.entry((depth, element.to_owned())).or_default();
        entry.times += usize::from(field.is_none());
        // Past the key's columns, one name is enough to show that there are fields.
        let matters = |name| entry.fields.is_empty() || key.iter().any(|k| is_column(k, name));
        if let Some(name) = field.filter(|name| matters(*name))
            && !entry.fields.iter().any(|known| known == name)
        {
            entry.fields.push(name.to_owned());
        }
    };
    // The head ends anywhere. Real faults are reported by the full read.
    while let Ok(Some(event)) = events.next() {
        match event {
            XmlEvent::Open(start) => {
                if let Some(parent) = path.last() {
                    note(path.len() - 1, parent, Some(&start.name));
                }
                note(path.len(), &start.name, None);
                for (name, _) in &start.attributes {
                    note(path.len(), &start.name, Some(name));
                }
                path.push(start.name);
            }
            XmlEvent::Close => _ = path.pop(),
            XmlEvent::Text(_) => {}
        }
    }
    seen.retain(|(depth, _), seen| *depth > 0 && !seen.fields.is_empty());
    let holds_key = |seen: &ElementStats| {
        !key.is_empty() && key.iter().all(|k| seen.fields.iter().any(|name| is_column(k, name)))
    };
    let tests: [&dyn Fn(&ElementStats) -> bool; 4] =
        [&|seen| holds_key(seen) && seen.times > 1, &holds_key, &|seen| seen.times > 1, &|_| true];
    // An outer element with the key wins over inner ones, however often those repeat.
    let keyed_depth = seen.iter().find(|(_, seen)| holds_key(seen)).map(|((depth, _), _)| *depth);
    for test in tests {
        let passing = seen.iter().filter(|((depth, _), seen)| {
            keyed_depth.is_none_or(|keyed| keyed == *depth) && test(seen)
        });
        match passing.map(|(place, _)| place).min_set_by_key(|(depth, _)| *depth).as_slice() {
            [] => {}
            [(_, name)] => return Ok(Some(name.clone())),
            several => {
                let names = several.iter().map(|(_, name)| format!("<{name}>")).join(" or ");
                return Err(Error::input(format!("in {label}, a record could be {names}"))
                    .hint("name one with --record"));
            }
        }
    }
    Ok(None)
}

fn write(element: &RecordElement, path: Option<&str>, records: &mut RecordWriter) -> Result<()> {
    let below = |name: &str| path.map_or(name.to_owned(), |path| format!("{path}.{name}"));
    let mut set = |name: &str, text: &str| {
        records.set(name, (!text.is_empty()).then_some((text, Inference::AnyType)))
    };
    if !element.attributes.is_empty() {
        let children = NameIndex::new(element.children.iter().map(|child| &child.name));
        for (name, value) in &element.attributes {
            set(
                &if children.contains(name) { below(&format!("@{name}")) } else { below(name) },
                value,
            )?;
        }
    }
    let bare = element.children.is_empty() && element.attributes.is_empty();
    if bare || !element.text.trim().is_empty() {
        set(path.unwrap_or(&element.name), &element.text)?;
    }
    for group in element.groups() {
        let name = below(&group[0].name);
        if let [only] = group[..] {
            write(only, Some(&name), records)?;
        } else {
            records.set(&name, Some((&list(&group).to_string(), Inference::JsonNested)))?;
        }
    }
    Ok(())
}

fn list(elements: &[&RecordElement]) -> Value {
    elements.iter().map(|element| json(element)).collect()
}

fn json(element: &RecordElement) -> Value {
    if element.children.is_empty() && element.attributes.is_empty() {
        return element.text.as_str().into();
    }
    let mut members = Map::new();
    if !element.text.trim().is_empty() {
        members.insert("#text".to_owned(), element.text.as_str().into());
    }
    for (name, value) in &element.attributes {
        members.insert(format!("@{name}"), value.as_str().into());
    }
    for group in element.groups() {
        let value = if let [only] = group[..] { json(only) } else { list(&group) };
        members.insert(group[0].name.clone(), value);
    }
    members.sort_keys();
    members.into()
}
