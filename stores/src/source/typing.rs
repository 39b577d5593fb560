//! Matches the columns of two snapshots by name, and gives each the type it is compared in.

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use lockstep_diff::values::{common_type, type_name};
use lockstep_plan::{ColumnType, Error, ReadOptions, Result, fold_name, same_name};
use serde::{Deserialize, Serialize};

use super::profiling::{Profiles, date_pattern};
use super::{Side, Source};
use crate::text::{Profile, Spelling, narrowest_type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PairColumn {
    pub name: String,
    /// Its index in the old and in the new source.
    pub places: [Option<usize>; 2],
    pub data_type: DataType,
    pub spellings: [Spelling; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum SchemaChange {
    Added { column: String },
    Removed { column: String },
    Retyped { column: String, from: String, to: String },
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added { column } => write!(f, "column `{column}` was added"),
            Self::Removed { column } => write!(f, "column `{column}` was removed"),
            Self::Retyped { column, from, to } => {
                write!(f, "column `{column}` went from {from} to {to}")
            }
        }
    }
}

/// All that types follow from.
pub(super) struct Evidence<'a> {
    pub sources: &'a [Source; 2],
    pub profiles: &'a [Profiles; 2],
    pub options: &'a ReadOptions,
}

impl Evidence<'_> {
    /// The new snapshot's columns, and then those of `carried` that only the old one has. A new
    /// snapshot that has no columns takes the old one's.
    pub fn columns(&self, carried: &[String]) -> Vec<PairColumn> {
        let [old, new] = self.sources;
        let mut old_places: HashMap<_, _> =
            old.columns.iter().map(|c| fold_name(&c.name)).zip(0..).collect();
        let mut columns: Vec<_> = (new.columns.iter().enumerate())
            .map(|(place, c)| {
                self.column(&c.name, [old_places.remove(&fold_name(&c.name)), Some(place)])
            })
            .collect();
        let stays =
            |name: &str| new.columns.is_empty() || carried.iter().any(|c| same_name(c, name));
        let only_old = old
            .columns
            .iter()
            .enumerate()
            .filter(|(_, c)| old_places.contains_key(&fold_name(&c.name)));
        columns.extend(
            only_old
                .filter(|(_, c)| stays(&c.name))
                .map(|(place, c)| self.column(&c.name, [Some(place), None])),
        );
        columns
    }

    fn typed(&self, side: usize, places: [Option<usize>; 2]) -> &DataType {
        places[side].map_or(&DataType::Null, |place| &self.sources[side].columns[place].typed)
    }

    fn profile(&self, side: usize, places: [Option<usize>; 2]) -> Option<&Profile> {
        self.profiles[side].columns[places[side]?].as_ref()
    }

    fn column(&self, name: &str, places: [Option<usize>; 2]) -> PairColumn {
        let declared = self.options.types.iter().find(|(column, _)| same_name(column, name));
        let typed = common_type(self.typed(0, places), self.typed(1, places));
        let profiles = [0, 1].map(|side| self.profile(side, places));
        let data_type = match declared {
            Some((_, declared)) => arrow_type(*declared),
            None if self.options.text && places[1].is_some() => DataType::Utf8,
            None => narrowest_type(&typed, &profiles.into_iter().flatten().collect::<Vec<_>>()),
        };
        let pattern = date_pattern(self.options);
        let spelling = |profile: Option<&Profile>| {
            let mut spelling = profile
                .unwrap_or(&Profile::default())
                .spelling(pattern.as_ref(), declared.is_some());
            // Declaring three decimals is how to say that `1,234` is no thousand.
            let three_decimals =
                matches!(declared, Some((_, ColumnType::Decimal { scale: 3.., .. })));
            spelling.decimal_comma |= three_decimals && profile.is_some_and(Profile::comma_is_open);
            spelling.flags |= typed == DataType::Boolean;
            if data_type == DataType::Utf8 { Spelling::default() } else { spelling }
        };
        PairColumn { name: name.to_owned(), places, spellings: profiles.map(spelling), data_type }
    }

    /// Whether more values could still show how `column`'s dates or commas are meant. An error if
    /// all were seen and some date could be misread.
    pub fn needs_every_value(&self, column: &PairColumn) -> Result<bool> {
        let is_date = column.data_type.is_temporal();
        for side in [0, 1] {
            let Some(profile) = self.profile(side, column.places) else { continue };
            let is_open = profile.comma_is_open() || is_date && profile.date_order_is_open();
            if is_open && !self.profiles[side].complete {
                return Ok(true);
            }
            if let Some(value) = profile.ambiguous_date().filter(|_| is_date) {
                let (source, name) = (&self.sources[side].name, &column.name);
                let message = format!(
                    "{source}: column `{name}`: the date {value} may have its day or its month first"
                );
                return Err(Error::input(message).hint(
                    "say which with --date-format, or `date_format:` in a plan, as in %d/%m/%Y or %m/%d/%Y",
                ));
            }
        }
        Ok(false)
    }

    pub fn schema_changes(&self, columns: &[PairColumn]) -> Vec<SchemaChange> {
        let [old, new] = self.sources;
        if old.columns.is_empty() || new.columns.is_empty() {
            return Vec::new();
        }
        let change = |column: &PairColumn| match column.places {
            [None, _] => Some(SchemaChange::Added { column: column.name.clone() }),
            [_, None] => None,
            _ => self.retyped(column),
        };
        let is_kept = |place: usize| {
            columns.iter().any(|column| column.places[Side::Old as usize] == Some(place))
        };
        let removed = old.columns.iter().enumerate().filter(|(place, _)| !is_kept(*place));
        let removed =
            removed.map(|(_, column)| SchemaChange::Removed { column: column.name.clone() });
        columns.iter().filter_map(change).chain(removed).collect()
    }

    fn retyped(&self, column: &PairColumn) -> Option<SchemaChange> {
        let [old, new] = [0, 1].map(|side| self.typed(side, column.places));
        let (from, to) = match (old, new) {
            // Text has no type of its own to change, but it matters when values stop being numbers.
            (DataType::Null, _) => {
                let own = |side| Some(self.profile(side, column.places)?.own_type());
                let (from, to) = (own(0)?, own(1).unwrap_or(new.clone()));
                let asked = self.options.text
                    || self.options.types.keys().any(|name| same_name(name, &column.name));
                (column.data_type == DataType::Utf8 && !asked).then_some((from, to))?
            }
            (_, DataType::Null) => (old.clone(), column.data_type.clone()),
            _ => (old.clone(), new.clone()),
        };
        let known = !from.is_null() && !to.is_null();
        let (from, to) = (type_name(&from), type_name(&to));
        (known && from != to).then(|| SchemaChange::Retyped {
            column: column.name.clone(),
            from,
            to,
        })
    }
}

pub fn arrow_type(declared: ColumnType) -> DataType {
    match declared {
        ColumnType::Text => DataType::Utf8,
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Integer => DataType::Int64,
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
        ColumnType::Float => DataType::Float64,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    }
}
