//! Which of a source's columns are stored, and under which names.

use std::collections::HashMap;

use heck::ToSnakeCase;
use lockstep_plan::{NameIndex, NameStyle, ReadOptions, fold_name};

/// The settings `columns`, `exclude`, `rename` and `names` of one table.
#[derive(Clone, Debug, Default)]
pub struct ColumnSelection {
    /// `None` takes every column.
    only: Option<NameIndex>,
    excluded: NameIndex,
    renamed: HashMap<String, String>,
    style: NameStyle,
    /// Every name that the settings give, each of which the source must have.
    named: Vec<String>,
}

impl ColumnSelection {
    pub fn new(ReadOptions { columns, exclude, rename, names, .. }: &ReadOptions) -> Self {
        Self {
            only: (!columns.is_empty()).then(|| NameIndex::new(columns)),
            excluded: NameIndex::new(exclude),
            renamed: rename.iter().map(|(from, to)| (fold_name(from), to.clone())).collect(),
            style: *names,
            named: columns.iter().chain(exclude).chain(rename.keys()).cloned().collect(),
        }
    }

    /// The name under which a column of the source is stored, if it is.
    pub fn stored_name(&self, name: &str) -> String {
        let styled = self.styled(name);
        let renamed = [name, &styled].into_iter().find_map(|it| self.renamed.get(&fold_name(it)));
        renamed.cloned().unwrap_or(styled)
    }

    fn styled(&self, name: &str) -> String {
        let styled = (self.style == NameStyle::SnakeCase).then(|| name.to_snake_case());
        // A name of symbols alone, such as `%`, has no snake case.
        styled.filter(|it| !it.is_empty()).unwrap_or_else(|| name.to_owned())
    }

    /// Whether a column of the source is stored. A setting may give either of its names.
    pub fn takes(&self, name: &str) -> bool {
        let stored = self.stored_name(name);
        let is_in = |names: &NameIndex| names.contains(name) || names.contains(&stored);
        self.only.as_ref().is_none_or(is_in) && !is_in(&self.excluded)
    }

    pub fn takes_all(&self) -> bool {
        self.only.is_none() && self.excluded.is_empty()
    }

    /// The names that the settings give, and that none of the source's columns has.
    pub(crate) fn unknown(&self, source: &[String]) -> Vec<String> {
        let spellings = |name: &String| [name.clone(), self.styled(name), self.stored_name(name)];
        let known = NameIndex::new(source.iter().flat_map(spellings));
        self.named.iter().filter(|name| !known.contains(name)).cloned().collect()
    }
}

/// Whether some of the source's values must not be shown, so that no message may quote a row.
pub(crate) fn hides_values(options: &ReadOptions) -> bool {
    !(options.columns.is_empty() && options.exclude.is_empty() && options.mask.is_empty())
}
