//! The names of index files, and when they become garbage.

use std::collections::HashSet;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::Entry;

/// Stands for a run in a name.
pub fn run_tag(run: &str) -> String {
    format!("{:016x}", xxh3_64(run.as_bytes()))
}

/// A name that no other attempt has, and that also suits a table in a database.
pub fn unique_name(kind: &str, entry: u64, run: &str) -> String {
    format!("{kind}_{entry}_{}_{:016x}", run_tag(run), uuid::Uuid::new_v4().as_u64_pair().1)
}

pub(super) fn new_name(entry: u64, run: &str) -> String {
    unique_name("index", entry, run)
}

/// Those of `names` that no table uses at `head`, and that no run can still commit. `run` has ended.
pub fn unused_index_files(mut names: Vec<String>, head: Option<&Entry>, run: &str) -> Vec<String> {
    let indexes = head.iter().flat_map(|head| head.tables.values()).flat_map(|it| &it.index);
    let used: HashSet<_> = indexes.flat_map(|index| index.file_names()).collect();
    let (newest, own) = (head.map_or(0, |head| head.number), run_tag(run));
    names.retain(|name| {
        let Some((_, entry, tag, _)) = name.split('_').collect_tuple() else { return false };
        !used.contains(name.as_str())
            && (tag == own || entry.parse().is_ok_and(|it: u64| it <= newest))
    });
    names
}
