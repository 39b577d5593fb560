//! The reference guard: every child row has its parent, as both tables will be after the run.
//!
//! As in SQL, a reference with a NULL in any column refers to nothing. Values are matched by their
//! 128-bit hashes, in as many passes as the memory needs.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use lockstep_diff::fingerprints;
use lockstep_diff::values::{cell_text, common_type, conform};
use lockstep_plan::{Error, Offenders, Reference, Result};

use super::guards::no_column;
use super::{Target, position};
use crate::parts::PartReader;
use crate::source::{Pair, Side};
use crate::storage::PinnedFile;

/// What one hash costs in a table that has just doubled.
const BYTES_PER_KEY: u64 = 56;

/// One end of a reference.
pub struct Linked<'a> {
    pub target: &'a Target,
    pub pair: &'a Pair,
    /// The rows that count although the snapshot lacks them.
    pub kept: Vec<PinnedFile>,
    /// About how many rows there are in all.
    pub rows: u64,
}

impl Linked<'_> {
    fn types(&self, names: &[String]) -> Result<Vec<DataType>> {
        let schema = self.pair.schema();
        let type_of = |name: &String| match position(&schema, name) {
            Some(index) => Ok(schema.field(index).data_type().clone()),
            None => Err(no_column("references", name, &self.target.supplied)
                .within(format!("table {}", self.target.table()))),
        };
        names.iter().map(type_of).collect()
    }

    /// Calls `each` with those columns, as those types, and their rows' hashes.
    fn visit(
        &self,
        names: &[String],
        types: &[DataType],
        mut each: impl FnMut(&[ArrayRef], Vec<u128>),
    ) -> Result<()> {
        let mut visit = |batch: RecordBatch| {
            let columns = conformed(&batch, names, types)?;
            each(&columns, fingerprints(&columns, &columns)?.1);
            Ok(())
        };
        let schema = self.pair.schema();
        let wanted = names.iter().filter_map(|name| position(&schema, name));
        let wanted: Vec<_> = wanted.sorted().dedup().collect();
        self.pair.scan(Side::New, &wanted).try_for_each(|batch| visit(batch?))?;
        self.kept.iter().try_for_each(|file| PartReader::open(file)?.for_each(&mut visit))
    }

    /// The first whole rows in which those columns have one of `hashes`.
    fn rows_with(
        &self,
        names: &[String],
        types: &[DataType],
        hashes: &[u128],
    ) -> Result<Vec<Vec<Option<String>>>> {
        let schema = self.pair.schema();
        let shown = self.shown(names);
        let read: Vec<_> = (0..schema.fields().len()).collect();
        let mut rows = Vec::new();
        for batch in self.pair.scan(Side::New, &read) {
            let batch = batch?;
            let columns = conformed(&batch, names, types)?;
            let found = fingerprints(&columns, &columns)?.1;
            let found = found.iter().positions(|hash| hashes.contains(hash));
            let cells = |row| shown.iter().map(|&at| cell_text(batch.column(at), row)).collect();
            rows.extend(found.take(Offenders::MAX_ROWS).map(cells));
            if rows.len() >= Offenders::MAX_ROWS {
                break;
            }
        }
        Ok(rows)
    }

    /// The key, then `names`, then the other columns that the snapshot supplies.
    fn shown(&self, names: &[String]) -> Vec<usize> {
        let schema = self.pair.schema();
        let all = self.target.layout.key.iter().chain(names).chain(&self.target.supplied);
        all.filter_map(|name| position(&schema, name)).unique().collect()
    }
}

fn conformed(batch: &RecordBatch, names: &[String], types: &[DataType]) -> Result<Vec<ArrayRef>> {
    let column = |(name, data_type): (&String, _)| match position(&batch.schema(), name) {
        Some(index) => conform(batch.column(index), data_type),
        None => Err(Error::bug(format!("column `{name}` was not read"))),
    };
    names.iter().zip(types).map(column).collect()
}

pub fn check_reference(
    child: &Linked,
    reference: &Reference,
    parent: &Linked,
    memory: u64,
) -> Result<()> {
    let ours = &reference.columns;
    let theirs = match &reference.parent_columns[..] {
        [] => &parent.target.layout.key,
        named => named,
    };
    let (name, parent_name) = (child.target.table(), parent.target.table());
    if ours.len() != theirs.len() {
        let (ours, theirs) = (ours.join(", "), theirs.join(", "));
        return Err(Error::input(format!(
            "table {name}: ({ours}) cannot refer to ({theirs}) of {parent_name}"
        ))
        .hint("a reference names one column for each of the parent's"));
    }
    let types = child.types(ours)?.into_iter().zip(parent.types(theirs)?);
    let types: Vec<_> = types.map(|(ours, theirs)| common_type(&ours, &theirs)).collect();

    let passes = u128::from((parent.rows * BYTES_PER_KEY).div_ceil(memory.max(1 << 20)).max(1));
    let (mut orphans, mut example, mut missing) = (0_u64, None, Vec::new());
    for pass in 0..passes {
        let in_pass = |hash: &u128| passes == 1 || hash % passes == pass;
        let mut present = HashSet::new();
        parent.visit(theirs, &types, |_, hashes| {
            present.extend(hashes.into_iter().filter(in_pass))
        })?;
        child.visit(ours, &types, |columns, hashes| {
            let nulls: Vec<_> = columns.iter().filter_map(|c| c.logical_nulls()).collect();
            for (row, hash) in hashes.iter().enumerate() {
                if in_pass(hash) && !present.contains(hash) && nulls.iter().all(|n| n.is_valid(row))
                {
                    orphans += 1;
                    example.get_or_insert_with(|| describe(ours, columns, row));
                    missing.extend((missing.len() < Offenders::MAX_ROWS).then_some(*hash));
                }
            }
        })?;
    }
    let Some(example) = example else { return Ok(()) };
    let others = match orphans {
        1 => String::new(),
        _ => format!("; {orphans} rows in all lack their parent"),
    };
    let schema = child.pair.schema();
    let columns = child.shown(ours).into_iter().map(|at| schema.field(at).name().clone());
    Err(Error::input(format!(
        "table {name}: a row with {example} has no parent in {parent_name}{others}"
    ))
    .hint("export both tables at the same moment, or remove the reference from the plan")
    .offenders(columns, child.rows_with(ours, &types, &missing)?))
}

fn describe(names: &[String], columns: &[ArrayRef], row: usize) -> String {
    let cell = |(name, column): (_, &ArrayRef)| {
        format!("{name} = {}", cell_text(column.as_ref(), row).unwrap_or_default())
    };
    names.iter().zip(columns).map(cell).join(", ")
}
