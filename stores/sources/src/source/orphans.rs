//! Sets aside the new snapshot's rows whose parent is neither in its table nor in its export.
//!
//! Whether a parent will be there after the commit is for the reference guard to say. These rows are
//! sure to fail it, as the children of a new parent that was set aside are.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::{common_type, conform};
use lockstep_plan::{Reference, Result};

use super::bad_rows::{KEYS_PER_PASS, Reasons};
use super::set_aside::ORPHAN;
use super::{Pair, Side};
use crate::limits::check_bad_rows;

impl Pair {
    /// `parent` is fully profiled. A reference to columns that its export lacks is left to the guard.
    pub fn set_aside_orphans(&mut self, reference: &Reference, parent: &Self) -> Result<()> {
        let supplied = |pair: &Self, names: &[String]| -> Option<Vec<_>> {
            let place =
                |name: &String| pair.place(name).filter(|at| pair.columns[*at].places[1].is_some());
            names.iter().map(place).collect()
        };
        let both =
            supplied(self, &reference.columns).zip(supplied(parent, &reference.parent_columns));
        let is_judged = !parent.needs_conversion()
            && reference.columns.iter().all(|it| self.is_stored_as_given(it));
        let Some((own, theirs)) = both.filter(|(a, b)| is_judged && a.len() == b.len()) else {
            return Ok(());
        };
        let common = |(a, b): (&usize, &usize)| {
            common_type(&self.columns[*a].data_type, &parent.columns[*b].data_type)
        };
        let types = own.iter().zip(&theirs).map(common).collect_vec();
        let reason =
            format!("{ORPHAN} in {}, by its {}", reference.parent, reference.columns.join(", "));

        let (passes, mut reasons) = (parent.rows().div_ceil(KEYS_PER_PASS).max(1), Reasons::new());
        for pass in 0..passes {
            let mut keys = Vec::new();
            for batch in Side::BOTH.into_iter().flat_map(|side| parent.scan(side, &theirs)) {
                keys.extend(
                    hashes(batch?.columns(), &types)?.into_iter().filter(|it| it % passes == pass),
                );
            }
            keys.sort_unstable();
            let (source, request) = (self.new_side(), self.request(Side::New, &own, |_| false));
            for split in 0..source.splits() {
                for batch in source.scan(split, None, request.clone())? {
                    let (marks, columns) = batch?;
                    let nulls = columns.iter().filter_map(|it| it.logical_nulls()).collect_vec();
                    let rows = hashes(&columns, &types)?.into_iter().enumerate();
                    let orphans = rows.filter(|&(row, hash)| {
                        hash % passes == pass
                            && nulls.iter().all(|it| it.is_valid(row))
                            && keys.binary_search(&hash).is_err()
                    });
                    reasons.extend(orphans.map(|(row, _)| ((split, marks[row]), reason.clone())));
                }
                check_bad_rows(source.name(), reasons.len())?;
            }
        }
        self.profiles[1].rows -= reasons.len() as u64;
        self.set_aside(&reasons)
    }
}

fn hashes(columns: &[ArrayRef], types: &[DataType]) -> Result<Vec<u64>> {
    let columns: Vec<_> =
        columns.iter().zip(types).map(|(it, to)| conform(it, to)).try_collect()?;
    Ok(fingerprints(&columns, &[])?.0)
}
