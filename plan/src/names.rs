//! How names that people type are matched to names in data.

use crate::Error;

use std::collections::HashMap;

/// Returns the form under which two names are the same: case and outer spaces do not count.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase()
}

pub fn same_name(a: &str, b: &str) -> bool {
    a == b || fold_name(a) == fold_name(b)
}

/// Finds names as [`same_name`] matches them, in a time that does not grow with their number.
#[derive(Clone, Debug, Default)]
pub struct NameIndex(HashMap<String, usize>);

impl NameIndex {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut positions = HashMap::new();
        for (position, name) in names.into_iter().enumerate() {
            positions.entry(fold_name(name.as_ref())).or_insert(position);
        }
        Self(positions)
    }

    /// Returns the position of the first name that matches.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.get(&fold_name(name)).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.position(name).is_some()
    }
}

/// Returns the candidate that `typed` is most likely a misspelling of.
pub fn closest_name<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = fold_name(typed);
    let allowed = typed.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, &fold_name(name)), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// Returns a hint that names the candidate which `typed` is most likely a misspelling of.
pub fn did_you_mean<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    closest_name(typed, candidates).map(|name| format!("did you mean `{name}`?"))
}

/// Refuses a name that is not among `known`, and suggests what to write instead.
pub fn unknown_name<'a>(
    message: String,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    let known: Vec<_> = known.into_iter().collect();
    let all = || match known.len() {
        0 => "remove it".to_owned(),
        count => format!("use one of: {}", known[..count.min(50)].join(", ")),
    };
    Error::input(message).hint(did_you_mean(typed, known.iter().copied()).unwrap_or_else(all))
}
