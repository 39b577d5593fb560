//! A graph as two text files: a name to a line, and a parent and a child to a line.

use std::collections::HashMap;
use std::path::Path;

use bytesize::ByteSize;
use lockstep_plan::{Error, Result, TableGraph, did_you_mean, fold_name};

use crate::text::read_text;

const MAX_BYTES: ByteSize = ByteSize::mib(256);

pub fn read_edge_list(nodes: &Path, edges: &Path) -> Result<TableGraph> {
    let mut graph = TableGraph::default();
    let mut exact = HashMap::new();
    // `None` where several names differ only by case.
    let mut folded = HashMap::new();
    let names = read_text(nodes, MAX_BYTES)?;
    for (_, name) in lines(&names) {
        exact.entry(name).or_insert_with(|| {
            let index = graph.tables.len();
            graph.tables.push(name.to_owned());
            folded.entry(fold_name(name)).and_modify(|other| *other = None).or_insert(Some(index));
            index
        });
    }
    for (number, line) in lines(&read_text(edges, MAX_BYTES)?) {
        let place = || format!("{}, line {number}", edges.display());
        let fields: Vec<_> = if line.contains('\t') {
            line.split('\t').map(str::trim).filter(|field| !field.is_empty()).collect()
        } else {
            line.split_whitespace().collect()
        };
        let [parent, child] = fields[..] else {
            return Err(Error::input(format!("{}: `{line}` is not a parent and a child", place()))
                .hint("give two names, split by a tab if they hold spaces"));
        };
        let find = |name: &str| {
            exact.get(name).copied().or_else(|| *folded.get(&fold_name(name))?).ok_or_else(|| {
                let missing = format!("{}: `{name}` is not in {}", place(), nodes.display());
                let hint = did_you_mean(name, graph.tables.iter().map(String::as_str));
                Error::input(missing).hint(hint.unwrap_or("add it there".to_owned()))
            })
        };
        let edge = (find(parent)?, find(child)?);
        graph.edges.push(edge);
    }
    Ok(graph)
}

/// Returns numbered lines without comments or blanks. A `#` inside a word belongs to the word.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines).filter_map(|(number, line)| {
        let starts_word = |at: &usize| *at == 0 || line[..*at].ends_with(char::is_whitespace);
        let comment = line.match_indices('#').map(|(at, _)| at).find(starts_word);
        let line = line[..comment.unwrap_or(line.len())].trim();
        (!line.is_empty()).then_some((number, line))
    })
}
