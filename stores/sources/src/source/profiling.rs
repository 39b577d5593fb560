//! Looks at a snapshot's untyped columns: a sample of their values, or all.

use std::sync::atomic::AtomicU64;

use arrow::array::AsArray;
use itertools::Itertools;
use lockstep_plan::{ErrorKind, ReadOptions, Result, same_name};
use serde::{Deserialize, Serialize};

use super::Source;
use super::part::{Part, Request, Wanted};
use crate::text::{DateOrder, Profile};
use lockstep_storage::parallel::in_parallel;

/// A snapshot up to this size is read whole, since a wrong guess would cost more.
const SMALL_BYTES: u64 = 4 << 20;
const SAMPLED_SPLITS: u32 = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Profiles {
    /// For each of the source's columns that is untyped somewhere.
    pub columns: Vec<Option<Profile>>,
    /// Every value was seen, and every split's start is proven.
    pub complete: bool,
    /// An estimate, unless `complete`.
    pub rows: u64,
}

pub(super) fn date_pattern(options: &ReadOptions) -> Option<DateOrder> {
    options.date_format.clone().map(DateOrder::Pattern)
}

impl Source {
    /// Once decoded.
    pub(super) fn bytes(&self) -> u64 {
        let of = |part: &Part| match part {
            Part::Csv(csv) => csv.body_bytes(),
            Part::Parquet(parquet) => parquet.bytes,
        };
        self.parts.iter().map(of).fold(0, u64::saturating_add)
    }

    pub(super) fn sample(&mut self, options: &ReadOptions) -> Result<Profiles> {
        if self.bytes() <= SMALL_BYTES || self.columns_to_read().is_empty() {
            return self.survey(options);
        }
        let splits = (0..SAMPLED_SPLITS)
            .map(|n| (u64::from(self.splits()) * u64::from(n) / u64::from(SAMPLED_SPLITS)) as u32);
        match self.profile(&splits.dedup().collect_vec(), 1, options) {
            // A guessed start may be to blame.
            Err(error) if error.kind == ErrorKind::Input => self.survey(options),
            sampled => sampled,
        }
    }

    /// Proves where each split starts.
    pub(super) fn recut(&mut self) -> Result<()> {
        self.parts = in_parallel(&self.parts, |_, part| {
            let mut part = part.clone();
            if let Part::Csv(csv) = &mut part
                && csv.splits() > 1
            {
                csv.recut()?;
            }
            Ok(part)
        })?;
        Ok(())
    }

    pub(super) fn survey(&mut self, options: &ReadOptions) -> Result<Profiles> {
        self.recut()?;
        let splits = if self.columns_to_read().is_empty() { 0 } else { self.splits() };
        let profiles = self.profile(&(0..splits).collect_vec(), usize::MAX, options)?;
        Ok(Profiles { complete: true, ..profiles })
    }

    /// The untyped columns whose values are in the files, not beside them.
    fn columns_to_read(&self) -> Vec<usize> {
        let is_constant = |name: &str, part: &Part| {
            matches!(part, Part::Parquet(_))
                && part.input().constants.iter().any(|(known, _)| same_name(known, name))
        };
        let is_read = |column: &super::Column| {
            column.untyped.is_some()
                && !self.parts.iter().all(|part| is_constant(&column.name, part))
        };
        self.columns.iter().positions(is_read).collect()
    }

    /// Observes up to `pieces` pieces of each of `splits`.
    fn profile(&self, splits: &[u32], pieces: usize, options: &ReadOptions) -> Result<Profiles> {
        let (pattern, columns) = (date_pattern(options), self.columns_to_read());
        let wanted = columns.iter().map(|&c| Wanted::text(&self.columns[c].name)).collect_vec();
        let observe = |_, split: &u32| {
            let (part, split) = self.locate(*split);
            let part = &self.parts[part];
            let mut profiles = vec![Profile::new(false, part.delimiter()); columns.len()];
            let request = Request {
                wanted: &wanted,
                null: options.null.as_deref(),
                raw: false,
                bytes_read: &AtomicU64::new(0),
            };
            let (mut rows, mut span) = (0, 0);
            for piece in part.read(split, None, request)?.take(pieces) {
                let (marks, texts) = piece?;
                rows += marks.len() as u64;
                span += marks
                    .first()
                    .zip(marks.last())
                    .map_or(0, |(first, last)| u64::from(last - first));
                for ((profile, text), &column) in profiles.iter_mut().zip(texts).zip(&columns) {
                    let null = self.columns[column].null.as_deref();
                    let cells =
                        text.as_string::<i32>().iter().flatten().filter(|it| Some(*it) != null);
                    cells.for_each(|cell| profile.observe(cell.as_bytes(), pattern.as_ref()));
                }
            }
            Ok((profiles, rows, span))
        };

        let blank =
            |column: &super::Column| column.untyped.map(|_| Profile::new(column.is_quoted(), None));
        let mut found = self.columns.iter().map(blank).collect_vec();
        let (mut rows, mut span) = (0, 0);
        for (profiles, more_rows, more_span) in in_parallel(splits, observe)? {
            (rows, span) = (rows + more_rows, span + more_span);
            for (&column, profile) in columns.iter().zip(&profiles) {
                found[column].iter_mut().for_each(|found| found.merge(profile));
            }
        }
        for (name, value) in self.parts.iter().flat_map(|part| &part.input().constants) {
            if let (Some(Some(profile)), Some(value)) =
                (self.column(name).map(|c| &mut found[c]), value)
            {
                profile.observe(value.as_bytes(), pattern.as_ref());
            }
        }
        let rows = match self.parts.first() {
            // A CSV mark counts bytes.
            Some(Part::Csv(_)) if pieces < usize::MAX => self.bytes() / (span / rows.max(1)).max(1),
            Some(Part::Csv(_)) => rows,
            _ => self.parquet_rows(),
        };
        Ok(Profiles { columns: found, complete: false, rows })
    }

    pub(super) fn parquet_rows(&self) -> u64 {
        let files = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Parquet(file) = part { Some(file) } else { None });
        files.flat_map(|file| &file.splits).map(|split| split.rows as u64).sum()
    }
}
