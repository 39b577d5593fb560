//! Hashes of keys and of a table's rows, for the guards that compare one night with another.
//!
//! A table's digest is a sum with one term for each row and each value that is not NULL. So it does
//! not depend on the order of the rows, and a load moves it by reading only the changed ones. A
//! value's hash stays the same when its column widens. The ledger stores both kinds of hash.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use itertools::Itertools;
use lockstep_diff::values::conform;
use lockstep_diff::{Changes, fingerprints};
use lockstep_plan::{Error, NameIndex, Result, fold_name};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::editor::select;
use crate::export_record::shortened;
use crate::target::Target;
use lockstep_sources::source::Pair;

/// The shortened hash of each row of a key's columns.
pub(super) fn key_hashes<'a>(key: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<u64>> {
    let mut hashes = Vec::new();
    for column in key {
        hashes.resize(column.len(), 0);
        for (hash, value) in hashes.iter_mut().zip(value_hashes(column)?) {
            *hash = shortened(mixed(*hash, value.unwrap_or(1)));
        }
    }
    Ok(hashes)
}

fn mixed(a: u64, b: u64) -> u64 {
    xxh3_64(&(u128::from(a) << 64 | u128::from(b)).to_le_bytes())
}

fn value_hashes(column: &ArrayRef) -> Result<Vec<Option<u64>>> {
    // A number is hashed without the zeros that end its fraction.
    let number = |mut digits: i128, mut scale: i8| {
        while scale > 0 && digits % 10 == 0 {
            (digits, scale) = (digits / 10, scale - 1);
        }
        mixed(digits as u64, (digits >> 64) as u64 ^ (scale as u64) << 56)
    };
    let counts = |nanos_each: i128| -> Result<_> {
        let counts = cast(column, &DataType::Int64).map_err(Error::bug)?;
        let counts = counts.as_primitive::<Int64Type>().iter();
        Ok(counts.map(|it| it.map(|count| number(i128::from(count) * nanos_each, 0))).collect())
    };
    match column.data_type() {
        DataType::Null => Ok(vec![None; column.len()]),
        DataType::UInt64 => value_hashes(&conform(column, &DataType::Decimal128(20, 0))?),
        DataType::Decimal128(_, scale) => {
            let values = column.as_primitive::<Decimal128Type>().iter();
            Ok(values.map(|it| it.map(|digits| number(digits, *scale))).collect())
        }
        DataType::Date32 => counts(86_400_000_000_000),
        DataType::Timestamp(unit, _) => counts(1000_i128.pow(3 - *unit as u32)),
        integer if integer.is_integer() => counts(1),
        _ => {
            let hashes = fingerprints(std::slice::from_ref(column), &[])?.0.into_iter().enumerate();
            Ok(hashes.map(|(row, hash)| column.is_valid(row).then_some(hash)).collect())
        }
    }
}

/// What became of the keys that the guards watch, and how far the digest has moved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WatchedChanges {
    pub(super) digest: u64,
    pub(super) inserted: HashSet<u64>,
    pub(super) updated: HashSet<u64>,
    pub(super) deleted: HashSet<u64>,
}

impl WatchedChanges {
    pub fn add(&mut self, other: Self) {
        self.digest = self.digest.wrapping_add(other.digest);
        self.inserted.extend(other.inserted);
        self.updated.extend(other.updated);
        self.deleted.extend(other.deleted);
    }
}

/// Tracks the changes that one sink is given.
pub(super) struct ChangeTracker {
    key: Vec<usize>,
    /// The compared columns that the snapshot supplies, with the hashes of their names.
    columns: Vec<(usize, u64)>,
    watched: HashSet<u64>,
    pub watched_changes: WatchedChanges,
}

impl ChangeTracker {
    pub fn new(target: &Target, pair: &Pair, watched: &[u64]) -> Self {
        let schema = pair.schema();
        let names = pair.compared().iter().map(|&at| (at, schema.field(at).name()));
        let index = NameIndex::new(&target.supplied);
        let supplied = names.filter(|(_, name)| index.contains(name));
        Self {
            key: pair.key().to_vec(),
            columns: supplied.map(|(at, name)| (at, xxh3_64(fold_name(name).as_bytes()))).collect(),
            watched: watched.iter().copied().collect(),
            watched_changes: WatchedChanges::default(),
        }
    }

    /// `revived` tells the updates that bring a soft-deleted row back.
    pub fn track(&mut self, changes: &Changes, revived: &BooleanBuffer) -> Result<()> {
        let (added, removed) = match changes {
            Changes::Inserted { new } => (self.whole_rows(new, |it| &mut it.inserted)?, 0),
            Changes::Deleted { old, .. } => (0, self.whole_rows(old, |it| &mut it.deleted)?),
            Changes::Updated { old, new, changed, .. } => {
                let back = self.whole_rows(&select(new, revived)?, |it| &mut it.inserted)?;
                let (old, new) = (select(old, &!revived)?, select(new, &!revived)?);
                let keys = self.keys(&new, |it| &mut it.updated)?;
                let columns =
                    self.columns.iter().filter(|(at, _)| changed[*at].count_set_bits() > 0);
                let columns = columns.copied().collect_vec();
                (sum(&new, &keys, &columns)?.wrapping_add(back), sum(&old, &keys, &columns)?)
            }
        };
        self.watched_changes.digest =
            self.watched_changes.digest.wrapping_add(added).wrapping_sub(removed);
        Ok(())
    }

    fn keys(
        &mut self,
        rows: &RecordBatch,
        set: fn(&mut WatchedChanges) -> &mut HashSet<u64>,
    ) -> Result<Vec<u64>> {
        let keys = key_hashes(self.key.iter().map(|&at| rows.column(at)))?;
        set(&mut self.watched_changes).extend(keys.iter().filter(|key| self.watched.contains(key)));
        Ok(keys)
    }

    fn whole_rows(
        &mut self,
        rows: &RecordBatch,
        set: fn(&mut WatchedChanges) -> &mut HashSet<u64>,
    ) -> Result<u64> {
        let keys = self.keys(rows, set)?;
        Ok(keys.iter().fold(sum(rows, &keys, &self.columns)?, |all, key| all.wrapping_add(*key)))
    }
}

/// The terms of those columns' values.
fn sum(rows: &RecordBatch, keys: &[u64], columns: &[(usize, u64)]) -> Result<u64> {
    let mut sum = 0_u64;
    for &(at, name) in columns {
        let cells = keys.iter().zip(value_hashes(rows.column(at))?);
        let terms = cells.filter_map(|(key, value)| Some(mixed(key ^ name, value?)));
        sum = terms.fold(sum, u64::wrapping_add);
    }
    Ok(sum)
}
