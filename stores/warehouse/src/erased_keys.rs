//! Erased keys as keyed hashes, and the filter that finds their rows.
//!
//! A key is hashed as text, in one spelling for each value. So it is found in every type that its
//! column has had, and in the text of events. The names in [`ErasedKeys`] are part of the ledger's
//! format.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use lockstep_diff::values::{cell_text, conform};
use lockstep_plan::{Error, Result, same_name};
use lockstep_sources::text::{Spelling, convert_or_null};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::erased_bad_rows;
use crate::layout::instant_type;
use crate::renames::Renames;

/// Which spellings of a key's column are one value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyKind {
    Text,
    /// Case and outer spaces do not count, as in a UUID.
    Folded,
    /// Zeros at either end do not count.
    Number,
    /// A date is its midnight in UTC.
    Instant,
}

impl KeyKind {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Date32 | Date64 | Timestamp(..) => Self::Instant,
            Boolean | Binary => Self::Folded,
            Time32(_) | Time64(_) => Self::Number,
            other if other.is_numeric() => Self::Number,
            _ => Self::Text,
        }
    }

    /// Gives the values as text, in the one spelling that each has.
    pub(crate) fn spell(self, values: &ArrayRef) -> Result<StringArray> {
        let text: StringArray = match values.data_type() {
            DataType::Binary => (0..values.len()).map(|row| cell_text(values, row)).collect(),
            _ => conform(values, &DataType::Utf8)?.as_string().clone(),
        };
        let folded = |cell: &str| cell.trim().trim_start_matches(r"\x").to_lowercase();
        Ok(match self {
            Self::Text => text,
            Self::Folded => text.iter().map(|cell| cell.map(folded)).collect(),
            Self::Number => text.iter().map(|cell| cell.map(plain_number)).collect(),
            Self::Instant => {
                let instants = convert_or_null(&text, &instant_type(), &Spelling::default())?;
                conform(&instants, &DataType::Utf8)?.as_string().clone()
            }
        })
    }
}

fn plain_number(text: &str) -> Cow<'_, str> {
    let mut digits = text.trim().trim_start_matches(['+', '-']);
    if digits.contains('.') && !digits.contains(['e', 'E']) {
        digits = digits.trim_end_matches('0').trim_end_matches('.');
    }
    match (text.trim().starts_with('-'), digits.trim_start_matches('0')) {
        (_, "") if !text.is_empty() => "0".into(),
        (true, digits) => format!("-{digits}").into(),
        (false, digits) => digits.into(),
    }
}

/// The erased values of some columns of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErasedKeys {
    pub columns: Vec<String>,
    pub(crate) kinds: Vec<KeyKind>,
    /// The HMAC's key. It is random, so a hash means nothing outside this ledger.
    secret: String,
    #[serde(with = "as_hex")]
    pub(crate) hashes: BTreeSet<u128>,
    /// Each stream whose events hold these values, with the columns that do.
    pub(crate) streams: BTreeSet<(String, Vec<String>)>,
}

impl ErasedKeys {
    pub(crate) fn new(columns: Vec<String>, kinds: Vec<KeyKind>) -> Self {
        let secret = [(); 2].map(|()| uuid::Uuid::new_v4().simple()).iter().join("");
        Self { columns, kinds, secret, hashes: BTreeSet::new(), streams: BTreeSet::new() }
    }

    pub(crate) fn is_same_set(&self, other: &Self) -> bool {
        self.secret == other.secret
    }

    fn contains(&self, values: &[ArrayRef]) -> Result<BooleanBuffer> {
        Ok(self.hash_rows(values)?.iter().map(|hash| self.hashes.contains(hash)).collect())
    }

    /// The hash of each row of `values`, which has an array for each of the columns.
    pub(crate) fn hash_rows(&self, values: &[ArrayRef]) -> Result<Vec<u128>> {
        let spelled = self.kinds.iter().zip(values).map(|(kind, values)| kind.spell(values));
        self.hash_text(&spelled.collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn hash_text(&self, columns: &[StringArray]) -> Result<Vec<u128>> {
        let keyed = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()).map_err(Error::bug)?;
        let hash = |row: usize| {
            let mut mac = keyed.clone();
            for column in columns {
                let cell = column.is_valid(row).then(|| column.value(row));
                mac.update(&cell.map_or(0, |cell| cell.len() as u64 + 1).to_be_bytes());
                mac.update(cell.unwrap_or_default().as_bytes());
            }
            let bytes = mac.finalize().into_bytes();
            bytes.iter().take(size_of::<u128>()).fold(0, |all, byte| all << 8 | u128::from(*byte))
        };
        Ok((0..columns.first().map_or(0, Array::len)).map(hash).collect())
    }
}

mod as_hex {
    use std::collections::BTreeSet;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(hashes: &BTreeSet<u128>, out: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<_> = hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect();
        out.serialize_str(&hex::encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<u128>, D::Error> {
        let bytes = hex::decode(String::deserialize(from)?).map_err(D::Error::custom)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u128::from_be_bytes).collect())
    }
}

/// How a row is tied to an erased key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tie {
    /// The test's columns are the row's own key.
    Key,
    /// The test's columns refer to a row of this table.
    Reference(String),
    /// The row was set aside from the table `from`, in which it would have had one of those ties.
    SetAside { from: String, is_key: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyTest {
    pub tie: Tie,
    pub columns: Vec<String>,
    pub(crate) keys: ErasedKeys,
}

impl KeyTest {
    /// Which rows are tied to an erased key. `values` has an array for each of the columns.
    pub fn matches(&self, values: &[ArrayRef]) -> Result<BooleanBuffer> {
        let Tie::SetAside { from, is_key } = &self.tie else { return self.keys.contains(values) };
        let texts: Vec<_> = values.iter().map(|it| KeyKind::Text.spell(it)).try_collect()?;
        erased_bad_rows::matches(&texts, from, *is_key, self.keys.columns.len(), |keys| {
            Ok(self.keys.contains(keys)?.count_set_bits() > 0)
        })
    }
}

/// Finds the rows of one table that an erasure removes, and that later loads keep out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowFilter {
    pub(crate) tests: Vec<KeyTest>,
    pub(crate) renames: Renames,
    /// The table's columns today.
    pub(crate) columns: Vec<String>,
}

impl RowFilter {
    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// Each test that applies to rows with the `stored` columns, and the places of its own columns.
    pub fn tests_for(&self, stored: &[String]) -> Vec<(&KeyTest, Vec<usize>)> {
        let names = self.renames.current(stored, &self.columns);
        let place = |column: &String| names.iter().position(|name| same_name(name, column));
        let places = |test: &KeyTest| test.columns.iter().map(place).collect::<Option<_>>();
        self.tests.iter().filter_map(|test| Some((test, places(test)?))).collect()
    }

    /// The places of the columns that [`matches`](Self::matches) needs, in order.
    pub fn needs(&self, schema: &Schema) -> Vec<usize> {
        let tests = self.tests_for(&column_names(schema)).into_iter();
        tests.flat_map(|(_, places)| places).sorted().dedup().collect()
    }

    pub fn matches(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut any = BooleanBuffer::new_unset(rows.num_rows());
        for (test, places) in self.tests_for(&column_names(rows.schema_ref())) {
            let values = places.iter().map(|&at| rows.column(at).clone()).collect_vec();
            any = &any | &test.matches(&values)?;
        }
        Ok(any)
    }

    /// Makes the filter of a table of bad rows find those from the table `from` that `theirs` would.
    pub fn add_bad_rows(&mut self, from: &str, theirs: &Self) {
        self.tests.extend(theirs.tests.iter().map(|test| KeyTest {
            tie: Tie::SetAside { from: from.to_owned(), is_key: test.tie == Tie::Key },
            columns: erased_bad_rows::COLUMNS.map(String::from).into(),
            keys: test.keys.clone(),
        }));
    }

    /// The filter of the rows that refer to an erased row.
    #[must_use]
    pub fn references(&self) -> Self {
        let mut filter = self.clone();
        filter.tests.retain(|test| matches!(test.tie, Tie::Reference(_)));
        filter
    }

    /// A run's error is stored, so it must not bring an erased row back.
    pub fn redact(&self, mut error: Error) -> Error {
        let Some(offenders) = &error.offenders else { return error };
        let column = |(at, name): (usize, &String)| {
            let cells = offenders.rows.iter().map(|row| row.get(at)?.as_deref());
            (name.clone(), Arc::new(cells.collect::<StringArray>()) as ArrayRef)
        };
        let rows = RecordBatch::try_from_iter(offenders.columns.iter().enumerate().map(column));
        let matches = rows.ok().and_then(|rows| self.matches(&rows).ok());
        if matches.is_some_and(|rows| rows.count_set_bits() > 0) {
            let place = error.message.rsplit_once(": at ").map(|(_, it)| format!(": at {it}"));
            error.message = format!("an erased key is repeated{}", place.unwrap_or_default());
            error.offenders = None;
        }
        error
    }
}

pub fn column_names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
