//! What was found out about a snapshot, as the settings that would pin it.

use itertools::Itertools;
use lockstep_diff::values::type_name;
use lockstep_plan::{NameIndex, ReadOptions, SpecialCharacter};

use super::Pair;
use super::typing::PairColumn;
use crate::text::DateOrder;

impl Pair {
    /// The settings that the new snapshot was read by, other than those that were given.
    pub fn findings(&self) -> ReadOptions {
        let (source, given, resolver) = (self.new_side(), &self.read, self.resolver());
        let mut found = source.first_csv().map(|csv| (*csv.found).clone()).unwrap_or_default();
        found.header = found.header.filter(|_| given.header.is_none() && given.widths.0.is_empty());
        found.delimiter = found.delimiter.filter(|_| given.delimiter.is_none());
        found.quote = found.quote.filter(|_| given.quote.is_none() && given.widths.0.is_empty());
        found.footer = found.footer.filter(|_| given.footer.is_none());
        let is_inferred =
            |it: &&PairColumn| it.places[1].is_some_and(|at| source.columns[at].untyped.is_some());
        let columns = self.columns.iter().filter(is_inferred).collect_vec();
        let declared = NameIndex::new(given.types.keys());
        let typed = columns.iter().filter(|it| !declared.contains(&it.name));
        found.types = typed
            .filter_map(|it| Some((it.name.clone(), type_name(&it.data_type).parse().ok()?)))
            .collect();

        let numbers = || columns.iter().filter(|it| it.data_type.is_numeric());
        let marks =
            numbers().filter_map(|it| resolver.profile(&it.name, 1, it.places)?.mark_in_use());
        let mark = marks.dedup().exactly_one().ok();
        let has_thousands =
            numbers().any(|it| it.spellings[1].thousands) && given.thousands.is_none();
        found.decimal = mark.filter(|_| given.decimal.is_none());
        found.thousands =
            mark.filter(|_| has_thousands).map(|it| SpecialCharacter(Some(it.other().byte())));
        let dates = columns.iter().filter(|it| it.data_type.is_temporal());
        let patterns = dates.filter_map(|it| match it.spellings[1].date_order {
            DateOrder::DayFirst => Some("%d/%m/%Y"),
            DateOrder::MonthFirst => Some("%m/%d/%Y"),
            DateOrder::Plain | DateOrder::Pattern(_) => None,
        });
        found.date_format = patterns.dedup().exactly_one().ok().map(str::to_owned);
        found
    }
}
