//! The one rule of which rows are erased: those that have an erased key, or refer to one.
//!
//! An erasure removes such rows from all that is stored, and every later load keeps them out.

use std::collections::BTreeMap;

use itertools::Itertools;
use lockstep_plan::{ErrorKind, Reference, Result, same_name};
use lockstep_sources::source::{Pair, Side};

use crate::editor::select;
use crate::erased_keys::{ErasedKeys, KeyKind, KeyTest, RowFilter, Tie};
use crate::ledger::{Entry, RecordedReference};
use crate::renames::Renames;
use crate::target::{Target, has};

/// The erased keys of every table, under the names that their columns have today.
pub struct ErasedRows<'a> {
    head: &'a Entry,
    pub(crate) tables: BTreeMap<String, Vec<ErasedKeys>>,
}

impl<'a> ErasedRows<'a> {
    pub fn new(head: &'a Entry) -> Self {
        let mut erased = Self { head, tables: head.erased.clone() };
        for (table, sets) in &mut erased.tables {
            let (key, renames) = (key_of(head, table), head.renames_of(table));
            sets.iter_mut().for_each(|keys| keys.columns = renames.current(&keys.columns, key));
        }
        erased
    }

    pub(crate) fn of(&self, table: &str) -> impl Iterator<Item = &ErasedKeys> {
        let found = self.tables.iter().find(|(name, _)| same_name(name, table));
        found.into_iter().flat_map(|(_, sets)| sets)
    }

    /// The set that takes a table's erased values of `columns`.
    pub(crate) fn set_mut(
        &mut self,
        table: &str,
        columns: &[String],
        kinds: Vec<KeyKind>,
    ) -> &mut ErasedKeys {
        let sets = self.tables.entry(table.to_owned()).or_default();
        let at = sets.iter().position(|it| it.columns == columns && it.kinds == kinds);
        let at = at.unwrap_or_else(|| {
            sets.push(ErasedKeys::new(columns.to_vec(), kinds));
            sets.len() - 1
        });
        &mut sets[at]
    }

    /// `references` are the table's, those in the ledger included.
    pub fn filter(&self, table: &str, columns: Vec<String>, references: &[Reference]) -> RowFilter {
        let test = |tie, columns, keys: &ErasedKeys| KeyTest { tie, columns, keys: keys.clone() };
        let sets = |table| self.of(table).filter(|keys| !keys.hashes.is_empty());
        let own = sets(table).filter(|keys| self.is_key(table, keys));
        let mut tests = own.map(|keys| test(Tie::Key, keys.columns.clone(), keys)).collect_vec();
        for reference in references {
            let theirs = self.parent_columns(reference);
            let ours = |column: &String| {
                reference.columns.get(theirs.iter().position(|it| same_name(it, column))?).cloned()
            };
            for keys in sets(&reference.parent) {
                let columns: Option<Vec<_>> = keys.columns.iter().map(ours).collect();
                let tie = Tie::Reference(reference.parent.clone());
                tests.extend(columns.map(|columns| test(tie, columns, keys)));
            }
        }
        RowFilter { tests, renames: self.head.renames_of(table), columns }
    }

    pub(crate) fn is_key(&self, table: &str, keys: &ErasedKeys) -> bool {
        let key = key_of(self.head, table);
        key.len() == keys.columns.len() && keys.columns.iter().all(|column| has(key, column))
    }

    pub(crate) fn parent_columns(&self, reference: &Reference) -> Vec<String> {
        match &reference.parent_columns[..] {
            [] => key_of(self.head, &reference.parent).to_vec(),
            named => named.to_vec(),
        }
    }

    /// The filter of a table's own erased keys, for rows that have its key under today's names.
    pub fn key_filter(&self, table: &str) -> RowFilter {
        RowFilter { renames: Renames::default(), ..self.filter(table, Vec::new(), &[]) }
    }

    /// What a load keeps out of its table.
    pub fn filter_for_load(&self, target: &Target) -> RowFilter {
        let recorded = target.references.iter().map(RecordedReference::reference);
        let references = target.apply.references.iter().cloned().chain(recorded);
        let references = references.unique_by(|it| (it.parent.clone(), it.columns.clone()));
        let columns = target.supplied.clone();
        let filter = self.filter(target.table(), columns, &references.collect_vec());
        // A snapshot has today's names, and may have given an old one to another column.
        RowFilter { renames: Renames::default(), ..filter }
    }

    /// Counts as erased, for this run, the keys of the snapshot's rows that refer to an erased row.
    /// Their own children are then kept out too. Tells whether there was any new one.
    pub fn add_referring(&mut self, target: &Target, pair: &Pair) -> Result<bool> {
        let filter = target.kept_out.references();
        if filter.is_empty() {
            return Ok(false);
        }
        let mut scan = |pair: &Pair| {
            let schema = pair.schema();
            let key = pair.key().iter().map(|&at| schema.field(at));
            let (names, kinds): (Vec<_>, Vec<_>) =
                key.map(|it| (it.name().clone(), KeyKind::of(it.data_type()))).unzip();
            let read = pair.key().iter().copied().chain(filter.needs(&schema)).unique();
            let keys = self.set_mut(target.table(), &names, kinds);
            let known = keys.hashes.len();
            for rows in pair.scan(Side::New, &read.collect_vec()) {
                let rows = rows?;
                let referring = select(&rows, &filter.matches(&rows)?)?;
                keys.hashes.extend(keys.hash_rows(&referring.columns()[..names.len()])?);
            }
            Ok::<_, lockstep_plan::Error>(keys.hashes.len() > known)
        };
        match scan(pair) {
            Err(error) if error.kind == ErrorKind::Input && pair.is_guessed() => {
                scan(&pair.fully_profiled()?).map(|_| true)
            }
            outcome => outcome,
        }
    }
}

fn key_of<'a>(head: &'a Entry, table: &str) -> &'a [String] {
    head.table(table).map_or(&[], |(_, state)| &state.layout.key)
}
