//! Matches a key's repaired versions with its stored ones. Both lists are in the order of time.

use std::ops::Range;

use super::key_rows::{OPEN, Version};

/// For each repaired version, the stored one that it is matched with. None is matched twice.
pub type Matches = Vec<Option<usize>>;

fn overlapping(versions: &[Version], version: &Version) -> Range<usize> {
    let first = versions.partition_point(|it| it.to <= version.from);
    first..versions.partition_point(|it| it.from < version.to)
}

/// Gives each unmatched version, latest first, the free one that `choose` picks of those it overlaps.
fn claim(
    matches: &mut Matches,
    stored: &[Version],
    repaired: &[Version],
    choose: impl Fn(&Version, &mut dyn Iterator<Item = usize>) -> Option<usize>,
) {
    let mut is_taken = vec![false; stored.len()];
    matches.iter().flatten().for_each(|&at| is_taken[at] = true);
    for (version, found) in repaired.iter().zip(matches).rev().filter(|(_, it)| it.is_none()) {
        *found = choose(version, &mut overlapping(stored, version).filter(|&at| !is_taken[at]));
        found.inspect(|&at| is_taken[at] = true);
    }
}

/// Finds whose surrogate key each version keeps. The latest piece of a split version keeps its key,
/// and merged versions keep that of the latest. So does a version that is replaced in its place.
pub fn survivors(
    stored: &[Version],
    repaired: &[Version],
    is_one_version: impl Fn(&Version, &Version) -> bool,
) -> Matches {
    let mut matches = vec![None; repaired.len()];
    claim(&mut matches, stored, repaired, |version, free| {
        free.filter(|&at| is_one_version(&stored[at], version)).last()
    });
    claim(&mut matches, stored, repaired, |version, free| {
        free.filter(|&at| stored[at].from == version.from).last()
    });
    matches
}

/// Finds the stored row that can become each version by a change of its times and surrogate key.
/// Of several, the one is kept whose `removal_cost` is highest.
pub fn reusable_rows(
    stored: &[Version],
    repaired: &[Version],
    can_become: impl Fn(&Version, &Version) -> bool,
    removal_cost: impl Fn(&Version) -> u64,
) -> Matches {
    let mut matches = vec![None; repaired.len()];
    claim(&mut matches, stored, repaired, |version, free| {
        free.filter(|&at| can_become(&stored[at], version))
            .max_by_key(|&at| removal_cost(&stored[at]))
    });
    matches
}

/// The repaired versions that share the time of the stored one at `at`, as a fact sees time: the
/// first version reaches back for ever, and each lasts until the next.
pub fn successors<'a>(stored: &[Version], at: usize, repaired: &'a [Version]) -> &'a [Version] {
    let started = |time: i64| repaired.partition_point(|it| it.from <= time).saturating_sub(1);
    let first = if at == 0 { 0 } else { started(stored[at].from) };
    let last = started(stored.get(at + 1).map_or(OPEN, |next| next.from - 1));
    repaired.get(first..=last).unwrap_or_default()
}
