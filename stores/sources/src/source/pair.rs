//! Two snapshots, ready to be compared.
//!
//! The types of large text files are guessed from a sample, as are the places where they are split.
//! Readers check each guess as they go. So an input error from a pair that [`Pair::is_guessed`]
//! proves nothing yet: try again with [`Pair::surveyed`], whose errors are real.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use lockstep_diff::{PairLayout, RowOrder, sample_order};
use lockstep_plan::{
    CompareOptions, Duplicates, Error, ErrorKind, PairSample, ReadOptions, Result, same_name,
};
use serde::{Deserialize, Serialize};

use super::part::Part;
use super::profiling::Profiles;
use super::typing::{Evidence, PairColumn, recall};
use super::{
    PairReader, Precedent, Reading, SchemaChange, Side, Source, StoredTypes, require_columns,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub(super) sources: [Source; 2],
    profiles: [Profiles; 2],
    pub(super) read: ReadOptions,
    compare: CompareOptions,
    pub(super) columns: Vec<PairColumn>,
    key: Vec<usize>,
    compared: Vec<usize>,
    /// `None` in a diff, which stores nothing.
    pub(super) precedent: Option<Precedent>,
}

impl Pair {
    pub fn new(
        old: Source,
        new: Source,
        read: &ReadOptions,
        compare: &CompareOptions,
    ) -> Result<Self> {
        Self::with_precedent([old, new], read, compare, None)
    }

    /// With a `precedent`, the old snapshot is a stored table, whose columns keep their types.
    pub fn with_precedent(
        mut sources: [Source; 2],
        read: &ReadOptions,
        compare: &CompareOptions,
        precedent: Option<Precedent>,
    ) -> Result<Self> {
        check_options(&sources[0], &sources[1], read, compare)?;
        let mut read = read.clone();
        precedent.iter().for_each(|precedent| recall(&mut sources, &mut read, precedent));
        let profiles = [sources[0].sample(&read)?, sources[1].sample(&read)?];
        let columns =
            Evidence::new(&sources, &profiles, &read, precedent.as_ref()).columns(&compare.ignore);
        let place = |name: &String| columns.iter().position(|column| same_name(&column.name, name));
        let key = compare.key.iter().filter_map(place).unique().collect_vec();
        if key.is_empty() {
            return Err(
                Error::input("neither snapshot has any column").hint("export them with a header")
            );
        }
        let ignored = compare.ignore.iter().filter_map(place).collect_vec();
        let compared =
            (0..columns.len()).filter(|c| !key.contains(c) && !ignored.contains(c)).collect();
        let compare = compare.clone();
        Self { sources, profiles, read, compare, columns, key, compared, precedent }
            .with_spellings_settled()
    }

    fn evidence(&self) -> Evidence<'_> {
        Evidence::new(&self.sources, &self.profiles, &self.read, self.precedent.as_ref())
    }

    fn with_spellings_settled(mut self) -> Result<Self> {
        let evidence = self.evidence();
        for column in &self.columns {
            if evidence.needs_every_value(column)? {
                return self.surveyed();
            }
        }
        // A table that keeps its text key finds a row only by the spelling that Lockstep writes.
        if self.precedent.as_ref().is_some_and(|it| it.stored_types != StoredTypes::Convertible) {
            for &key in &self.key {
                let column = &mut self.columns[key];
                let stored = column.places[0].map(|at| &self.sources[0].columns[at].typed);
                column.spellings[0].canonical =
                    stored == Some(&DataType::Utf8) && column.data_type != DataType::Utf8;
            }
        }
        Ok(self)
    }

    /// What the next load of the table is to remember.
    pub fn reading(&self) -> Reading {
        self.evidence().reading(&self.columns, false)
    }

    /// Whether some stored columns must be converted before the snapshots can be compared.
    pub fn needs_conversion(&self) -> bool {
        self.columns.iter().any(|column| column.retyping.is_some())
    }

    /// The same pair, once the stored table has been converted and its current rows are `old`.
    pub fn with_converted(mut self, mut old: Source) -> Result<Self> {
        self.precedent.iter_mut().for_each(|it| it.stored_types = StoredTypes::Fixed);
        self.profiles[0] = old.sample(&self.read)?;
        self.sources[0] = old;
        self.columns = self.evidence().columns(&self.compare.ignore);
        self.with_spellings_settled()
    }

    pub fn is_guessed(&self) -> bool {
        self.profiles.iter().any(|profiles| !profiles.complete)
    }

    /// The same pair with nothing guessed. It reads its text files in full.
    pub fn surveyed(&self) -> Result<Self> {
        let mut pair = self.clone();
        for (source, profiles) in pair.sources.iter_mut().zip(&mut pair.profiles) {
            if !profiles.complete {
                *profiles = source.survey(&self.read)?;
            }
        }
        pair.columns = pair.evidence().columns(&self.compare.ignore);
        pair.with_spellings_settled()
    }

    /// The same pair with other rows on its new side, under the same column names.
    pub fn with_new_side(mut self, mut new: Source) -> Result<Self> {
        self.profiles[1] = new.sample(&self.read)?;
        self.sources[1] = new;
        self.columns = self.evidence().columns(&self.compare.ignore);
        self.with_spellings_settled()
    }

    /// Whether this surveyed pair shows that every guess of `guessed` was right.
    pub fn confirms(&self, guessed: &Self) -> bool {
        let mut parts = self.sources.iter().flat_map(|source| &source.parts);
        self.columns == guessed.columns
            && !parts.any(|part| matches!(part, Part::Csv(csv) if csv.is_recut()))
    }

    /// Compares an ignored column after all.
    #[must_use]
    pub fn comparing(mut self, column: &str) -> Self {
        self.compared.extend(self.place(column));
        self.compared = self.compared.into_iter().sorted().dedup().collect();
        self
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// The new snapshot's columns, then ignored columns that only the old one has. A column with no
    /// value at all has the type `Null`.
    pub fn schema(&self) -> SchemaRef {
        let field = |column: &PairColumn| Field::new(&column.name, column.data_type.clone(), true);
        Arc::new(Schema::new(self.columns.iter().map(field).collect_vec()))
    }

    /// Indices into the [`schema`](Self::schema).
    pub fn key(&self) -> &[usize] {
        &self.key
    }

    /// The columns outside the key whose changes make an update.
    pub fn compared(&self) -> &[usize] {
        &self.compared
    }

    pub fn old(&self) -> &Source {
        &self.sources[0]
    }

    pub fn new_side(&self) -> &Source {
        &self.sources[1]
    }

    pub fn schema_changes(&self) -> Vec<SchemaChange> {
        self.evidence().schema_changes(&self.columns)
    }

    /// An estimate of the rows in both snapshots.
    pub fn rows(&self) -> u64 {
        self.profiles[0].rows + self.profiles[1].rows
    }

    /// An estimate.
    pub fn old_rows(&self) -> u64 {
        self.profiles[0].rows
    }

    pub(super) fn layout(&self) -> PairLayout {
        let latest_by = match &self.compare.duplicates {
            Duplicates::Refuse => None,
            Duplicates::LatestBy(column) => self.place(column),
        };
        let all_count = self.key.len() + self.compared.len() == self.columns.len();
        PairLayout {
            schema: self.schema(),
            key: self.key.clone(),
            compared: self.compared.clone(),
            latest_by,
            tolerance: self.compare.tolerance,
            raw_records: latest_by.is_none() && all_count && self.is_spelled_alike(),
        }
    }

    /// Whether equal bytes mean equal rows: all files are CSV, under one header and dialect.
    fn is_spelled_alike(&self) -> bool {
        let Some(Part::Csv(model)) = self.old().parts.first() else { return false };
        let alike = |part: &Part| {
            matches!(part, Part::Csv(csv) if csv.dialect == model.dialect
                && csv.input.constants.is_empty()
                && csv.names.iter().zip(&model.names).all(|(a, b)| same_name(a, b)))
        };
        self.sources.iter().all(|source| !source.parts.is_empty() && source.parts.iter().all(alike))
            && self.columns.iter().all(|column| column.spellings[0] == column.spellings[1])
    }

    pub fn reader(&self) -> PairReader<'_> {
        PairReader::new(self)
    }

    pub fn sample(&self) -> Result<PairSample> {
        let bytes = self.old().bytes().saturating_add(self.new_side().bytes());
        let reader = self.reader();
        let order = match sample_order(&reader, bytes / self.rows().max(1)) {
            // The stored rows do not have their types yet.
            Err(error) if error.kind == ErrorKind::Input && self.needs_conversion() => {
                RowOrder::default()
            }
            // The diff will meet it too, and survey.
            Err(error) if error.kind == ErrorKind::Input && self.is_guessed() => {
                RowOrder::default()
            }
            order => order?,
        };
        Ok(PairSample {
            old_rows: self.profiles[0].rows,
            new_rows: self.profiles[1].rows,
            bytes,
            sorted: order.sorted,
            nearby: order.nearby,
            stored_fingerprints: reader.has_stored_fingerprints()?,
            remote: self
                .old()
                .parts
                .iter()
                .any(|part| part.input().file.location.local().is_none()),
        })
    }

    /// Some columns of the [`schema`](Self::schema), for all rows of one side.
    pub fn scan(
        &self,
        side: Side,
        columns: &[usize],
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<'_> {
        let (reader, columns) = (self.reader(), columns.to_vec());
        (0..self.sources[side as usize].splits())
            .map(move |split| reader.batches(side, split, &columns, usize::MAX))
            .flatten_ok()
    }
}

fn check_options(
    old: &Source,
    new: &Source,
    read: &ReadOptions,
    compare: &CompareOptions,
) -> Result<()> {
    if compare.key.is_empty() {
        return Err(Error::input(format!("{} has no key", new.name))
            .hint("name the columns that identify a row, with --key or with `key:` in a plan"));
    }
    if let Some(tolerance) =
        compare.tolerance.filter(|tolerance| !(0.0..f64::INFINITY).contains(tolerance))
    {
        return Err(Error::input(format!("{tolerance} is no tolerance"))
            .hint("give a number that is zero or more"));
    }
    for source in [old, new].into_iter().filter(|source| !source.columns.is_empty()) {
        require_columns(&source.name, &compare.key, &source.column_names())?;
    }
    if !new.columns.is_empty() {
        let named = compare
            .ignore
            .iter()
            .chain(read.types.keys())
            .filter(|name| old.column(name).is_none());
        let mut needed = named.cloned().collect_vec();
        if let Duplicates::LatestBy(column) = &compare.duplicates {
            needed.push(column.clone());
        }
        require_columns(&new.name, &needed, &new.column_names())?;
    }
    Ok(())
}
