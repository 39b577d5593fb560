//! Sets aside the new snapshot's rows that cannot be read, do not fit their columns, or share a key.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::type_name;
use lockstep_plan::{DecimalMark, Duplicates, Result};
use lockstep_storage::parallel::in_parallel;

use super::profiling::date_pattern;
use super::set_aside::{BadRow, MISFIT, REPEATED};
use super::{Pair, Side};
use crate::limits::check_bad_rows;
use crate::scan::ScanRequest;
use crate::selection::hides_values;
use crate::text::{Profile, Spelling, convert, narrowest_type};

/// The hashes of this many keys are held at once.
pub(super) const KEYS_PER_PASS: u64 = 16 << 20;

/// The reason for each bad row, by its split and its mark.
pub(super) type Reasons = BTreeMap<(u32, u32), String>;

impl Pair {
    /// The rows that were set aside. Only the process that made the pair has them.
    pub fn bad_rows(&self) -> &[BadRow] {
        &self.bad_rows
    }

    pub(super) fn without_bad_rows(mut self) -> Result<Self> {
        self.profile_every_value()?;
        let mut reasons = self.misfits()?;
        if !reasons.is_empty() {
            self.skip(&reasons);
            self.profiles[1].complete = false;
            self.profile_every_value()?;
        }
        self = self.with_checked_types()?;
        if self.compare.duplicates == Duplicates::Refuse && !self.is_keyless() {
            let repeated = self.repeated_keys()?;
            self.profiles[1].rows -= repeated.len() as u64;
            reasons.extend(repeated);
        }
        self.sources[1].skipped.clear();
        let (mut unreadable, mut candidates) = (Vec::new(), Vec::new());
        for (file, row, keys) in self.unreadable_rows()? {
            let text = Some(row.text.clone()).filter(|_| !hides_values(&self.read));
            let key = keys.first().cloned();
            unreadable.push(BadRow { file, line: row.line, key, text, reason: row.reason.clone() });
            candidates.push(keys);
        }
        (self.spared, self.bad_rows) = (self.keys_to_spare(&candidates)?, unreadable);
        self.set_aside(&reasons)?;
        Ok(self)
    }

    /// Adds those rows to the bad ones.
    pub(super) fn set_aside(&mut self, reasons: &Reasons) -> Result<()> {
        check_bad_rows(self.new_side().name(), self.bad_rows.len() + reasons.len())?;
        let rows = self.describe(reasons)?;
        let candidates = rows.iter().map(|row| Vec::from_iter(row.key.clone())).collect_vec();
        self.spared = self.keys_to_spare(&candidates)?;
        self.bad_rows.extend(rows);
        self.bad_rows.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        self.skip(reasons);
        Ok(())
    }

    fn skip(&mut self, reasons: &Reasons) {
        let skipped = &mut self.sources[1].skipped;
        reasons.keys().for_each(|&(split, mark)| skipped.entry(split).or_default().push(mark));
        skipped.values_mut().for_each(|marks| marks.sort_unstable());
    }

    /// The rows with a value that their column's stored or declared type cannot take.
    fn misfits(&self) -> Result<Reasons> {
        let (resolver, source) = (self.resolver(), self.new_side());
        let suspects = self
            .columns
            .iter()
            .filter_map(|it| Some((it.places[1]?, it, resolver.required_type(it)?)));
        let suspects = suspects.collect_vec();
        let request =
            source.text_request(&suspects.iter().map(|it| it.0).collect_vec(), &self.read);
        let (pattern, delimiter) = (date_pattern(&self.read), source.delimiter_of(0));
        let check_split = |_, &split: &u32| {
            let mut reasons = Reasons::new();
            for batch in source.scan(split, None, request.clone())? {
                let (marks, texts) = batch?;
                for ((place, column, (required, is_declared)), texts) in suspects.iter().zip(&texts)
                {
                    let (own, texts) = (&source.columns[*place], texts.as_string::<i32>());
                    let exact =
                        Spelling { exact_floats: !is_declared, ..column.spellings[1].clone() };
                    if convert(texts.iter(), required, &exact).is_ok() {
                        continue;
                    }
                    // A value is bad only if it fits under neither decimal mark.
                    let (mut hints, order) = resolver.hints(&column.name, 1, column.places);
                    let mut fits = |value: &str| {
                        let mut profile = Profile::new(own.is_quoted(), delimiter);
                        profile.observe(value.as_bytes(), pattern.as_ref());
                        DecimalMark::ALL.iter().any(|&mark| {
                            hints.given.decimal = Some(mark);
                            profile.resolve(&hints, order.as_ref());
                            let mut spelling = profile.spelling(pattern.as_ref(), *is_declared);
                            (spelling.exact_floats, spelling.flags) = (!is_declared, true);
                            let widened = narrowest_type(required, &[&profile]);
                            let to = if *is_declared { required } else { &widened };
                            *to != DataType::Utf8
                                && convert([Some(value)].into_iter(), to, &spelling).is_ok()
                        })
                    };
                    for (&mark, value) in marks.iter().zip(texts) {
                        let Some(value) = value.filter(|it| !own.null.matches(it) && !fits(it))
                        else {
                            continue;
                        };
                        let (name, shown) = (&column.name, value.chars().take(200).join(""));
                        let reason = format!(
                            "{MISFIT}{name}`: {shown:?} does not fit {}",
                            type_name(required)
                        );
                        reasons.entry((split, mark)).or_insert(reason);
                    }
                }
            }
            Ok(reasons)
        };
        let (mut reasons, splits) =
            (Reasons::new(), if suspects.is_empty() { 0 } else { source.splits() });
        // A few splits at a time, so that an export that is all bad is refused early.
        for splits in &(0..splits).chunks(8) {
            reasons.extend(in_parallel(&splits.collect_vec(), check_split)?.into_iter().flatten());
            check_bad_rows(source.name(), reasons.len())?;
        }
        Ok(reasons)
    }

    /// Every row of a key that comes more than once, since none of them is known to be right.
    fn repeated_keys(&self) -> Result<Reasons> {
        let (source, request) = (self.new_side(), self.request(Side::New, self.key(), |_| false));
        let splits = (0..source.splits()).collect_vec();
        let keys_of = |split: u32, is_wanted: &dyn Fn(u64) -> bool| {
            let mut found = Vec::new();
            for batch in source.scan(split, None, request.clone())? {
                let (marks, keys) = batch?;
                let (short, long) = fingerprints(&keys, &[])?;
                found.extend(itertools::izip!(marks, short, long).filter(|it| is_wanted(it.1)));
            }
            Ok::<_, lockstep_plan::Error>(found)
        };
        let (passes, mut suspects) =
            (self.profiles[1].rows.div_ceil(KEYS_PER_PASS), HashSet::new());
        for pass in 0..passes {
            let of_pass = |_, &split: &u32| {
                Ok(keys_of(split, &|hash| hash % passes == pass)?
                    .iter()
                    .map(|it| it.1)
                    .collect_vec())
            };
            let mut hashes = in_parallel(&splits, of_pass)?.concat();
            hashes.sort_unstable();
            let repeats = hashes.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1);
            check_bad_rows(source.name(), repeats.clone().map(<[u64]>::len).sum())?;
            suspects.extend(repeats.map(|equal| equal[0]));
        }
        let mut rows = HashMap::<u128, Vec<(u32, u32)>>::new();
        for &split in splits.iter().filter(|_| !suspects.is_empty()) {
            for (mark, _, key) in keys_of(split, &|hash| suspects.contains(&hash))? {
                rows.entry(key).or_default().push((split, mark));
            }
        }
        let repeated = rows.into_values().filter(|rows| rows.len() > 1).flatten();
        Ok(repeated.map(|row| (row, REPEATED.to_owned())).collect())
    }

    fn describe(&self, reasons: &Reasons) -> Result<Vec<BadRow>> {
        let source = self.new_side();
        let is_raw = source.is_csv() && !hides_values(&self.read);
        let all = source.text_request(&(0..source.columns.len()).collect_vec(), &self.read);
        let request = ScanRequest { raw: is_raw, ..all };
        let (names, mut rows) = (source.column_names(), Vec::new());
        let key =
            self.key().iter().map(|&at| self.columns[at].places[1]).collect::<Option<Vec<_>>>();
        let key = key.filter(|_| !self.is_keyless());
        for (file, reasons) in &reasons.iter().chunk_by(|((split, _), _)| source.locate(*split).0) {
            let (reasons, first, file) =
                (reasons.collect_vec(), source.first_split(file), &source.files[file]);
            let places =
                reasons.iter().map(|((split, mark), _)| (split - first, *mark)).collect_vec();
            let mut details = file.lines(&places)?.into_iter().zip(&reasons);
            for places in places.chunk_by(|a, b| a.0 == b.0) {
                let marks = places.iter().map(|(_, mark)| *mark).collect_vec();
                for batch in source.scan(first + places[0].0, Some(&marks), request.clone())? {
                    let (marks, columns) = batch?;
                    let texts: Vec<&StringArray> =
                        columns[..names.len()].iter().map(|it| it.as_string()).collect();
                    for (row, (line, (_, reason))) in (0..marks.len()).zip(details.by_ref()) {
                        let cell =
                            |at: usize| texts[at].iter().nth(row).flatten().map(str::to_owned);
                        let text = match columns.get(names.len()) {
                            Some(raw) => {
                                String::from_utf8_lossy(raw.as_binary_view().value(row)).into()
                            }
                            None => serde_json::Value::from_iter(
                                names.iter().zip((0..names.len()).map(cell)),
                            )
                            .to_string(),
                        };
                        rows.push(BadRow {
                            file: file.input().label.clone(),
                            line,
                            key: key
                                .as_ref()
                                .and_then(|key| key.iter().map(|&at| cell(at)).collect()),
                            text: Some(text),
                            reason: (*reason).clone(),
                        });
                    }
                }
            }
        }
        Ok(rows)
    }
}
