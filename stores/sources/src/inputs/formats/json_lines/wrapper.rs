//! Records that are wrapped in an object, as an API gives them: `{"count": 2, "results": [{}, {}]}`.

use std::io::BufRead;

use itertools::Itertools;
use lockstep_plan::{Error, NameIndex, Result, same_name};

use super::members::JsonMembers;
use super::pieces::{Member, Pieces};
use crate::limits::MAX_COLUMNS;
use crate::shape::Clues;

/// As `record`, this says that each outermost object is a record.
const OUTERMOST: &str = ".";
/// The members that tell how many records there are, without their `_`.
const COUNTS: [&str; 7] =
    ["count", "total", "totalcount", "totalresults", "totalrecords", "totalsize", "totalitems"];

/// What the members of an object show, as far as they have been read.
#[derive(Default)]
pub(super) struct Outline {
    /// The paths of the members that are no arrays, with their JSON.
    scalars: Vec<(String, String)>,
    /// The paths of the arrays of objects, with the members of their first. An empty array has none.
    arrays: Vec<(String, Option<Vec<String>>)>,
}

impl Outline {
    /// Reads members up to the array at `path`, and tells whether there is one.
    fn read_to(&mut self, pieces: &mut Pieces<impl BufRead>, path: Option<&str>) -> Result<bool> {
        while let Some((own, member)) = pieces.member()? {
            match member {
                Member::Scalar(json) => self.scalars.push((own, json)),
                Member::Array if path.is_some_and(|path| same_name(path, &own)) => return Ok(true),
                Member::Array => {
                    let first = pieces.item()?.unwrap_or_default();
                    let names = member_names(&first);
                    if names.is_some() || first.trim_ascii().is_empty() {
                        self.arrays.push((own, names));
                    }
                    while pieces.item()?.is_some() {}
                }
            }
            // The object's own members matter only by their names and counts, which are few.
            self.scalars.truncate(MAX_COLUMNS);
            self.arrays.truncate(MAX_COLUMNS);
        }
        Ok(false)
    }

    /// The arrays that may be the table: those that hold the key, else all with objects, else all.
    fn candidates(&self, clues: &Clues) -> Vec<&str> {
        let among = |test: &dyn Fn(&Option<Vec<String>>) -> bool| {
            let passing = self.arrays.iter().filter(|(_, names)| test(names));
            Some(passing.map(|(path, _)| path.as_str()).collect_vec()).filter(|it| !it.is_empty())
        };
        among(&|names| names.as_ref().is_some_and(|names| holds_key(names, clues)))
            .or_else(|| among(&Option::is_some))
            .or_else(|| among(&|_| true))
            .unwrap_or_default()
    }
}

pub(super) fn member_names(object: &[u8]) -> Option<Vec<String>> {
    let JsonMembers(members) = serde_json::from_slice(object).ok()?;
    Some(members.into_iter().map(|(name, _)| name.0.into_owned()).collect())
}

/// Without a key, `id` stands in for one.
fn holds_key(names: &[String], clues: &Clues) -> bool {
    let stored = NameIndex::new(names.iter().map(|name| clues.selection.stored_name(name)));
    match clues.expected.key {
        [] => stored.contains("id"),
        key => key.iter().all(|name| stored.contains(name)),
    }
}

fn ambiguous(label: &str, paths: &[&str]) -> Error {
    let named = paths
        .iter()
        .map(|it| if *it == OUTERMOST { "its outermost object".into() } else { format!("`{it}`") });
    let flags = paths.iter().map(|path| format!("--record {path}")).join(" or ");
    Error::input(format!("in {label}, the records could be {}", { named }.join(" or ")))
        .hint(format!("say which, with {flags}"))
}

/// The path of the array of records, or `None` if the file's own lines or items are the records.
/// `head` is the file's start.
pub(super) fn find_path(head: &[u8], label: &str, clues: &Clues) -> Result<Option<String>> {
    if let Some(path) = &clues.options.record {
        let path = path.trim_start_matches('$').trim_end_matches("[*]").trim_matches(['.', '/']);
        return Ok(Some(path.replace('/', ".")).filter(|path| !path.is_empty()));
    }
    let says_lines = [".jsonl", ".ndjson"].iter().any(|it| label.to_lowercase().contains(it));
    let (mut pieces, mut outline) = (Pieces::new(head, label)?, Outline::default());
    if says_lines || !pieces.enter_object()? {
        return Ok(None);
    }
    // The head ends anywhere. Real faults are reported by the full read.
    if outline.read_to(&mut pieces, None).is_ok() && !pieces.is_at_end()? {
        return Ok(None);
    }
    let own = outline.scalars.iter().map(|(path, _)| path.clone()).collect_vec();
    let was_column = |path: &&str| clues.expected.columns.iter().any(|it| same_name(it, path));
    let inner_key = outline.arrays.iter().flat_map(|it| &it.1).any(|it| holds_key(it, clues));
    match &outline.candidates(clues)[..] {
        paths if paths.is_empty() || paths.iter().any(was_column) => Ok(None),
        _ if holds_key(&own, clues) && !inner_key => Ok(None),
        paths if holds_key(&own, clues) => Err(ambiguous(label, &[paths, &[OUTERMOST]].concat())),
        [only] => Ok(Some((*only).to_owned())),
        paths => Err(ambiguous(label, paths)),
    }
}

/// An object that is being read, and its array of records.
pub(super) struct Wrapper {
    path: String,
    outline: Outline,
}

impl Wrapper {
    /// Moves `pieces` to the first record.
    pub fn enter(pieces: &mut Pieces<impl BufRead>, path: String, label: &str) -> Result<Self> {
        let mut outline = Outline::default();
        if pieces.enter_object()? && outline.read_to(pieces, Some(&path))? {
            return Ok(Self { path, outline });
        }
        let known = outline.arrays.first().map_or(OUTERMOST, |(path, _)| path);
        Err(Error::input(format!("{label} has no array `{path}`"))
            .hint(format!("name the path of its records, as in --record {known}")))
    }

    /// Reads what follows the records. Unless `record` named them, nothing may speak against them.
    /// Gives a note.
    pub fn finish(
        mut self,
        pieces: &mut Pieces<impl BufRead>,
        label: &str,
        clues: &Clues,
        (first, records): (Option<Vec<String>>, u64),
    ) -> Result<Option<String>> {
        self.outline.arrays.push((self.path.clone(), first));
        self.outline.read_to(pieces, None)?;
        if !pieces.is_at_end()? {
            return Err(Error::input(format!("{label}: more text follows its first object"))
                .hint(format!("if each object is a record, say --record {OUTERMOST}")));
        }
        if clues.options.record.is_some() {
            return Ok(None);
        }
        let paths = self.outline.candidates(clues);
        if paths != [&self.path] {
            return Err(ambiguous(
                label,
                &paths.into_iter().chain([&*self.path]).unique().collect_vec(),
            ));
        }
        for (path, json) in &self.outline.scalars {
            let name = path.rsplit('.').next().unwrap_or(path).replace('_', "").to_lowercase();
            if COUNTS.contains(&&*name) && json.parse().is_ok_and(|count: u64| count > records) {
                let problem = format!("{label} has {records} records, but its `{path}` is {json}");
                return Err(Error::input(problem).hint(format!(
                    "it may be one page of a longer list; if it is whole, say --record {}",
                    self.path
                )));
            }
        }
        Ok(Some(format!("its records are the items of `{}`", self.path)))
    }
}
