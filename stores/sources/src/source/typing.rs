//! Matches the columns of two snapshots by name, and gives each the type it is compared in.

use std::collections::{HashMap, HashSet};
use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use lockstep_diff::values::{common_type, type_name};
use lockstep_plan::{DecimalMark, Error, NameIndex, ReadOptions, Result, fold_name};
use serde::{Deserialize, Serialize};

use super::Source;
use super::lasting_settings::LastingSettings;
use super::learned::{LearnedColumn, LearnedFormat, PriorLoad, StoredTypes};
use super::mismatch::TypeMismatch;
use super::profiling::{Profiles, date_pattern};
use super::retyping::{Retyping, arrow_type, type_named};
use crate::text::{DateOrder, NumberFormat, NumberHints, Profile, Spelling, narrowest_type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PairColumn {
    pub name: String,
    /// The column's index in the old and in the new source.
    pub places: [Option<usize>; 2],
    pub data_type: DataType,
    pub spellings: [Spelling; 2],
    /// What must become of the stored column before the two snapshots can be compared.
    pub retyping: Option<Retyping>,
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

/// What a type would lose of values that it can read.
#[derive(Clone, Copy)]
enum Loss {
    KeyZeros,
    SecondDigits,
}

impl Loss {
    /// The problem, and the way to accept it.
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::KeyZeros => (
                "keys such as 1.1 and 1.10 would be one number",
                "declare it as a decimal if they are",
            ),
            Self::SecondDigits => (
                "its times have more than the six digits of a second that a warehouse keeps",
                "declare it as a timestamp to cut them",
            ),
        }
    }
}

/// Decides the types of a pair's columns from its profiles, its settings and the last load.
pub(super) struct TypeResolver<'a> {
    sources: &'a [Source; 2],
    profiles: &'a [Profiles; 2],
    options: &'a ReadOptions,
    /// `None` in a diff, which stores nothing.
    prior_load: Option<&'a PriorLoad>,
    /// The declared types, by folded column name.
    declared: HashMap<String, DataType>,
    /// The decimal marks that each snapshot's columns prove.
    proven: [Vec<DecimalMark>; 2],
    has_quoted_fractions: [bool; 2],
    key: NameIndex,
}

impl<'a> TypeResolver<'a> {
    pub fn new(
        sources: &'a [Source; 2],
        profiles: &'a [Profiles; 2],
        options: &'a ReadOptions,
        prior_load: Option<&'a PriorLoad>,
        key: &[String],
    ) -> Self {
        let proven = profiles.each_ref().map(|profiles| {
            let is_proven = |mark: &DecimalMark| {
                profiles.columns.iter().flatten().any(|it| it.proven_mark() == Some(*mark))
            };
            [DecimalMark::Point, DecimalMark::Comma].into_iter().filter(is_proven).collect()
        });
        let declared = options.types.iter().map(|(name, it)| (fold_name(name), arrow_type(*it)));
        let has_quoted_fractions = profiles
            .each_ref()
            .map(|it| it.columns.iter().flatten().any(Profile::has_quoted_fraction));
        let (declared, key) = (declared.collect(), NameIndex::new(key));
        Self { sources, profiles, options, prior_load, declared, proven, has_quoted_fractions, key }
    }

    /// The new snapshot's columns, and then those of `carried` that only the old one has. A new
    /// snapshot that has no columns takes the old one's.
    pub fn columns(&self, carried: &[String]) -> Vec<PairColumn> {
        let [old, new] = self.sources;
        let (old_names, new_names) = (old.name_index(), new.name_index());
        let carried = NameIndex::new(carried);
        let supplied = (new.columns.iter().enumerate())
            .map(|(at, it)| self.column(&it.name, [old_names.position(&it.name), Some(at)]));
        let stays = |name: &str| {
            !new_names.contains(name) && (new.columns.is_empty() || carried.contains(name))
        };
        let kept = old.columns.iter().enumerate().filter(|(_, it)| stays(&it.name));
        supplied.chain(kept.map(|(at, it)| self.column(&it.name, [Some(at), None]))).collect()
    }

    fn typed(&self, side: usize, places: [Option<usize>; 2]) -> &DataType {
        places[side].map_or(&DataType::Null, |place| &self.sources[side].columns[place].typed)
    }

    fn known(&self, name: &str) -> Option<&LearnedColumn> {
        self.prior_load?.reading.column(name)
    }

    fn declared(&self, name: &str) -> Option<DataType> {
        self.declared.get(&fold_name(name)).cloned()
    }

    /// The type that the column has in the old snapshot, or else that it was last read as.
    fn stored(&self, name: &str, places: [Option<usize>; 2]) -> DataType {
        let is_remembered = places[0].is_none() && self.typed(1, places).is_null();
        let read_as = self.known(name).and_then(|known| known.read_as.as_deref());
        let remembered = read_as.filter(|_| is_remembered).and_then(type_named);
        remembered.unwrap_or_else(|| self.typed(0, places).clone())
    }

    /// The hints, from outside a column's own values, about how its numbers and dates are spelled.
    pub fn hints(
        &self,
        name: &str,
        side: usize,
        places: [Option<usize>; 2],
    ) -> (NumberHints, Option<DateOrder>) {
        // The last load says nothing about how the stored rows are spelled.
        let reading = self.prior_load.map(|it| &it.reading).filter(|_| side == 1);
        let (known, declared) = (reading.and_then(|it| it.column(name)), self.declared(name));
        let typed = || common_type(&self.stored(name, places), self.typed(1, places));
        let hints = NumberHints {
            given: self.sources[side].marks,
            file_has_quoted_fractions: self.has_quoted_fractions[side],
            was_loose: known.is_some_and(|known| known.loose),
            file: self.proven[side].iter().copied().exactly_one().ok(),
            file_is_mixed: self.proven[side].len() > 1,
            last_file: reading.and_then(LearnedFormat::mark),
            last_column: known.and_then(LearnedColumn::mark),
            is_declared: declared.is_some(),
            scale: match declared.unwrap_or_else(typed) {
                DataType::Decimal128(_, scale) => Some(scale.max(0) as u32),
                other if other.is_integer() => Some(0),
                other => other.is_floating().then_some(1),
            },
        };
        (hints, known.and_then(LearnedColumn::date_order))
    }

    pub fn profile(&self, name: &str, side: usize, places: [Option<usize>; 2]) -> Option<Profile> {
        let mut profile = self.profiles[side].columns[places[side]?].clone()?;
        let (hints, usual_order) = self.hints(name, side, places);
        profile.resolve(&hints, usual_order.as_ref());
        Some(profile)
    }

    fn retyping(
        &self,
        name: &str,
        places: [Option<usize>; 2],
        declared: Option<&DataType>,
    ) -> Option<Retyping> {
        self.prior_load.filter(|it| it.stored_types == StoredTypes::Convertible)?;
        let (stored, arriving) = (self.typed(0, places), self.typed(1, places));
        let by_source = |stays_text| {
            let last = self.known(name).and_then(|known| known.source_type.as_deref());
            places[1].and_then(|_| Retyping::by_source(stored, arriving, last, stays_text))
        };
        match declared {
            Some(DataType::Utf8) if *stored == DataType::Utf8 => by_source(true),
            Some(declared) => Retyping::declared(stored, declared),
            None => by_source(false),
        }
    }

    fn column(&self, name: &str, places: [Option<usize>; 2]) -> PairColumn {
        let as_text = (self.options.text && places[1].is_some()).then_some(DataType::Utf8);
        let declared = self.declared(name).or(as_text);
        let retyping = self.retyping(name, places, declared.as_ref());
        let (stored, arriving) = (self.stored(name, places), self.typed(1, places));
        let profiles = [0, 1].map(|side| self.profile(name, side, places));
        let is_load = self.prior_load.is_some();
        let typed = match &retyping {
            Some(retyping) => retyping.to.clone(),
            // Widening a float would give every stored value more digits.
            None if is_load && stored.is_floating() && arriving.is_integer() => stored.clone(),
            None => common_type(&stored, arriving),
        };
        let narrowest = || {
            let profiles = profiles.iter().flatten().collect_vec();
            let narrowest = narrowest_type(&typed, &profiles);
            let is_lossy =
                |profile: &&Profile| self.loss(name, &typed, &narrowest, profile).is_some();
            if profiles.iter().any(is_lossy) { DataType::Utf8 } else { narrowest }
        };
        let data_type = declared.clone().unwrap_or_else(narrowest);
        let pattern = date_pattern(self.options);
        let spelling = |side: usize| {
            let profile = profiles[side].clone().unwrap_or_default();
            let mut spelling = profile.spelling(pattern.as_ref(), declared.is_some());
            spelling.flags |= typed == DataType::Boolean;
            spelling.exact_floats = is_load && declared.is_none();
            spelling.null = places[side]
                .map(|at| self.sources[side].columns[at].null.clone())
                .unwrap_or_default();
            if data_type == DataType::Utf8 { Spelling::default() } else { spelling }
        };
        PairColumn {
            name: name.to_owned(),
            places,
            spellings: [0, 1].map(spelling),
            data_type,
            retyping,
        }
    }

    /// What `narrowest`, though it can read every value, would lose of them. The column is `typed`
    /// elsewhere.
    fn loss(
        &self,
        name: &str,
        typed: &DataType,
        narrowest: &DataType,
        profile: &Profile,
    ) -> Option<Loss> {
        let has_scale =
            |scale: u32| matches!(typed, DataType::Decimal128(_, own) if scale as i8 <= *own);
        match narrowest {
            DataType::Decimal128(..) if self.key.contains(name) => {
                profile.scale_of_codes().filter(|scale| !has_scale(*scale)).map(|_| Loss::KeyZeros)
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _)
                if self.makes_table() && typed != narrowest =>
            {
                profile.is_finer_than_microseconds().then_some(Loss::SecondDigits)
            }
            _ => None,
        }
    }

    /// The loss that has made a column text.
    fn avoided_loss(
        &self,
        PairColumn { name, places, data_type, .. }: &PairColumn,
    ) -> Option<Loss> {
        let is_asked = self.declared(name).is_some() || self.options.text;
        let profile =
            self.profile(name, 1, *places).filter(|_| data_type.is_string() && !is_asked)?;
        let typed = common_type(&self.stored(name, *places), self.typed(1, *places));
        self.loss(name, &typed, &narrowest_type(&typed, &[&profile]), &profile)
    }

    /// Says why a column of the new snapshot is text, where that may surprise.
    pub fn note(&self, column: &PairColumn) -> Option<String> {
        let (problem, way_out) = self.avoided_loss(column)?.describe();
        Some(format!("column `{}` is text, since {problem}; {way_out}", column.name))
    }

    /// Whether this is a load of a table whose types are Lockstep's to choose.
    fn makes_table(&self) -> bool {
        self.prior_load.is_some_and(|it| it.stored_types == StoredTypes::Convertible)
    }

    /// The type that the column's text must fit, if some of it may not, and whether that is declared.
    pub fn required_type(&self, column: &PairColumn) -> Option<(DataType, bool)> {
        self.sources[1].columns[column.places[1]?].untyped?;
        let stored = self.stored(&column.name, column.places);
        match self.declared(&column.name) {
            Some(declared) => (declared != DataType::Utf8).then_some((declared, true)),
            None => (self.turns_to_text(column) || stored.is_floating()).then_some((stored, false)),
        }
    }

    /// Whether `column` is in doubt until all its values are profiled. If they all were, it is an
    /// error that some could be misread or would turn a stored column into text.
    pub fn needs_every_value(&self, column: &PairColumn) -> Result<bool> {
        let (name, is_date) = (&column.name, column.data_type.is_temporal());
        let turns_to_text = self.turns_to_text(column);
        for side in [1, 0] {
            let Some(profile) = self.profile(name, side, column.places) else { continue };
            let is_open = matches!(profile.number_format(), NumberFormat::Ambiguous(_))
                || is_date && profile.date_order_is_open();
            let may_be_code =
                self.key.contains(name) && matches!(column.data_type, DataType::Decimal128(_, 1..));
            if (is_open || turns_to_text || may_be_code) && !self.profiles[side].complete {
                return Ok(true);
            }
            let is_new = self.makes_table() && self.stored(name, column.places).is_null();
            let is_asked = self.declared(name).is_some() || self.options.text;
            if let NumberFormat::Ambiguous(mark) = profile.number_format()
                && is_new
                && !is_asked
                && !profile.is_quoted()
            {
                let (source, other) = (&self.sources[side].name, mark.other());
                let message = format!(
                    "{source}: column `{name}`: its `{mark}` may stand between thousands, or before a fraction"
                );
                return Err(Error::input(message).hint(format!(
                    "say --decimal '{other}' for thousands, --decimal '{mark}' for fractions, or --type '{name}=text'"
                )));
            }
            if let Some(value) = profile.ambiguous_date().filter(|_| is_date) {
                let source = &self.sources[side].name;
                let message = format!(
                    "{source}: column `{name}`: the date {value} may have its day or its month first"
                );
                return Err(Error::input(message)
                    .hint("say which with --date-format, as in %d/%m/%Y or %m/%d/%Y"));
            }
        }
        if turns_to_text { Err(self.mismatch(column)?) } else { Ok(false) }
    }

    /// Whether values in a file would take a column's type away, though nobody asked for that.
    fn turns_to_text(&self, column: &PairColumn) -> bool {
        let PairColumn { name, places, .. } = column;
        let Some(prior_load) = self.prior_load else { return false };
        // A server would read `03/08/2030` by its own settings, and not as the table was loaded.
        let has_date_order = self.known(name).is_some_and(|known| known.day_first.is_some());
        column.data_type == DataType::Utf8
            && !matches!(self.stored(name, *places), DataType::Null | DataType::Utf8)
            && places[1].is_some_and(|at| self.sources[1].columns[at].untyped.is_some())
            && column.retyping.is_none()
            && self.declared(name).is_none()
            && !self.options.text
            && (prior_load.stored_types != StoredTypes::Parsed || has_date_order)
    }

    fn mismatch(&self, column: &PairColumn) -> Result<Error> {
        let (PairColumn { name, places, .. }, source) = (column, &self.sources[1].name);
        if let Some((problem, way_out)) = self.avoided_loss(column).map(Loss::describe) {
            return Ok(Error::input(format!(
                "{source}: column `{name}` cannot keep its type, since {problem}"
            ))
            .hint(format!("declare it as text, with --type '{name}=text'; or {way_out}")));
        }
        let (stored, (hints, usual_order)) =
            (&self.stored(name, *places), self.hints(name, 1, *places));
        let mismatch = TypeMismatch {
            source: &self.sources[1],
            column: places[1].unwrap_or_default(),
            typed: &common_type(stored, self.typed(1, *places)),
            format: self.profile(name, 1, *places).unwrap_or_default().number_format(),
            stored,
            hints,
            usual_order,
        };
        Ok(mismatch.find(self.options)?.unwrap_or_else(|| {
            let stored = type_name(stored);
            Error::input(format!("{source}: column `{name}` no longer holds values of {stored}"))
                .hint("correct the export, or declare the column as text with --type")
        }))
    }

    /// Whether a sample is enough for a reader that cannot try again: the column's type is declared,
    /// and its spelling has been seen.
    pub fn is_sample_enough(&self, column: &PairColumn) -> Result<bool> {
        let Some(profile) = self.profile(&column.name, 1, column.places) else { return Ok(true) };
        let assumes_comma =
            column.spellings[1].decimal == DecimalMark::Comma && profile.proven_mark().is_none();
        let is_seen = column.data_type.is_string() || !profile.own_type().is_null();
        Ok(self.declared(&column.name).is_some()
            && is_seen
            && !(assumes_comma && column.data_type.is_numeric())
            && !self.needs_every_value(column)?)
    }

    /// What the next load is to remember. With `with_types`, no table will tell it the types.
    pub fn reading(&self, columns: &[PairColumn], with_types: bool) -> LearnedFormat {
        let mut reading = self.prior_load.map(|it| it.reading.clone()).unwrap_or_default();
        if !self.options.null.is_empty() {
            reading.null_markers = self.options.null.clone();
        }
        reading.mask_check = self.sources[1].mask_check.clone().or(reading.mask_check);
        reading.date_format.clone_from(&self.options.date_format);
        reading.settings = LastingSettings::of(self.options);
        if let [_, ..] = self.proven[1][..] {
            reading.decimal_comma =
                (self.proven[1].len() == 1).then(|| self.proven[1][0] == DecimalMark::Comma);
        }
        for column in columns.iter().filter(|column| column.places[1].is_some()) {
            let PairColumn { name, places, data_type, .. } = column;
            let (known, profile) =
                (self.known(name).cloned().unwrap_or_default(), self.profile(name, 1, *places));
            let mark =
                profile.as_ref().and_then(Profile::mark_in_use).filter(|_| data_type.is_numeric());
            let order = profile.as_ref().and_then(Profile::proven_order);
            let name_of = |it: &DataType| (!it.is_null()).then(|| type_name(it));
            let own = &self.sources[1].columns[places[1].unwrap_or_default()];
            let now = LearnedColumn {
                loose: known.loose || profile.as_ref().is_some_and(Profile::is_loosely_formatted),
                optional: known.optional || own.is_optional,
                masked: own.is_masked || known.masked && !with_types,
                read_as: name_of(data_type).filter(|_| with_types),
                source_type: name_of(self.typed(1, *places)),
                day_first: order.map(|order| order == DateOrder::DayFirst).or(known.day_first),
                decimal_comma: mark.map(|mark| mark == DecimalMark::Comma).or(known.decimal_comma),
                declared: profile.is_some() && self.declared(name).is_some(),
            };
            reading.columns.insert(fold_name(name), now);
        }
        reading.columns.retain(|_, column| *column != LearnedColumn::default());
        reading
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
        let kept: HashSet<_> = columns.iter().filter_map(|column| column.places[0]).collect();
        let removed = old.columns.iter().enumerate().filter(|(place, _)| !kept.contains(place));
        let removed =
            removed.map(|(_, column)| SchemaChange::Removed { column: column.name.clone() });
        columns.iter().filter_map(change).chain(removed).collect()
    }

    fn retyped(&self, column: &PairColumn) -> Option<SchemaChange> {
        let [old, new] = [0, 1].map(|side| self.typed(side, column.places));
        let (from, to) = match (old, new) {
            // Text has no type of its own to change, but it matters when values stop being numbers.
            (DataType::Null, _) => {
                let own = |side| Some(self.profile(&column.name, side, column.places)?.own_type());
                let (from, to) = (own(0)?, own(1).unwrap_or(new.clone()));
                let asked = self.options.text || self.declared(&column.name).is_some();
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
