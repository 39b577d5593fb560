//! A ledger entry as a run works with it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Counts, Error, Reference, fold_name, same_name};
use lockstep_sources::source::LearnedFormat;

use super::index::RecordIndex;
use super::link::VersionLink;
use super::load_log::LoadLog;
use crate::encoded::{Encoded, kind};
use crate::erased_keys::ErasedKeys;
use crate::events::ConsumedEvents;
use crate::export_record::ExportRecord;
use crate::layout::{Layout, previous_column};
use crate::renames::{Renames, contains, rename};

#[derive(Clone, Debug)]
pub struct Entry {
    pub number: u64,
    pub run: String,
    pub plan: String,
    pub time: DateTime<Utc>,
    pub action: Action,
    /// The tables that the run covered, parents first.
    pub loads: Vec<TableRun>,
    /// Every table that any run has loaded, as this entry leaves it.
    pub tables: BTreeMap<String, TableState>,
    /// What the reads of each plan's flows remember.
    pub reads: BTreeMap<String, ReadStates>,
    /// The events that each plan's last run took. An undo leaves this as it is.
    pub events: BTreeMap<String, ConsumedEvents>,
    /// The keys that stay out of each table. An undo leaves this as it is.
    pub erased: BTreeMap<String, Vec<ErasedKeys>>,
    /// The columns of each table that have been renamed.
    pub renames: BTreeMap<String, Renames>,
    /// The entry is an erasure, and copies of its rows may remain.
    pub is_unfinished: bool,
    /// The back end's own record of the warehouse. It passes from entry to entry.
    pub detail: Encoded<kind::Detail>,
    /// The newest entry that is stored whole, and that later ones may be stored as patches of.
    pub(super) checkpoint: Option<u64>,
}

/// By the name of the node.
pub type ReadStates = BTreeMap<String, ReadState>;

#[derive(Clone, Debug, Default)]
pub struct ReadState {
    pub reading: LearnedFormat,
    pub export: ExportRecord,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Load {
        as_of: DateTime<Utc>,
    },
    /// Takes back the load in an earlier entry.
    Undo {
        entry: u64,
        run: String,
    },
    /// Takes the snapshots that an earlier entry loaded out of the history, and leaves later ones.
    Remove {
        entry: u64,
        run: String,
    },
    /// Removes keys from its tables, and from all that is kept of earlier runs.
    Erase,
    /// Takes the number, so that a cancelled run's commit cannot.
    Abort,
}

/// What one run did to one table.
#[derive(Clone, Debug)]
pub struct TableRun {
    pub table: String,
    /// Where the snapshot came from, without secrets.
    pub input: String,
    pub counts: Counts,
    /// Schema changes, in words for people.
    pub notes: Vec<String>,
    /// The back end's own record of the change.
    pub detail: Encoded<kind::Detail>,
}

#[derive(Clone, Debug)]
pub struct TableState {
    pub layout: Layout,
    /// The columns that loads have supplied.
    pub columns: Vec<String>,
    /// `None` once the table's first load is undone.
    pub as_of: Option<DateTime<Utc>>,
    /// The counter of surrogate keys only ever grows.
    pub next_surrogate: u64,
    /// The back end's own record of the table. It passes from entry to entry.
    pub detail: Encoded<kind::Detail>,
    pub last_load: Option<LastLoad>,
    /// [`load_times`](crate::load_times) reads it.
    pub loads: LoadLog,
    pub reading: LearnedFormat,
    pub export: ExportRecord,
    pub index: Option<RecordIndex>,
    /// These references hold whichever plan loads this table or one of its parents.
    pub references: Vec<RecordedReference>,
    pub links: Vec<VersionLink>,
}

#[derive(Clone, Debug)]
pub struct LastLoad {
    pub plan: String,
    /// As in [`TableRun::input`].
    pub input: String,
}

/// A checked reference, and the plan that has it.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedReference {
    pub plan: String,
    pub columns: Vec<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
}

impl RecordedReference {
    pub fn new(plan: &str, reference: &Reference) -> Self {
        let Reference { columns, parent, parent_columns, .. } = reference.clone();
        Self { plan: plan.to_owned(), columns, parent, parent_columns }
    }

    pub fn reference(&self) -> Reference {
        let Self { columns, parent, parent_columns, .. } = self.clone();
        Reference { columns, parent, parent_columns, unchecked: false }
    }
}

impl TableState {
    pub fn refers_to(&self, table: &str) -> bool {
        self.references.iter().any(|reference| same_name(&reference.parent, table))
    }

    /// The state once the table's last load is gone.
    pub(crate) fn never_loaded(self) -> Self {
        let (columns, as_of, index, references, links) = Default::default();
        Self { columns, as_of, index, references, links, ..self }
    }
}

impl Entry {
    /// The entry that follows `head`, with no table changed yet.
    pub fn after(head: Option<&Entry>, run: &str, plan: &str, action: Action) -> Self {
        Self {
            number: head.map_or(1, |head| head.number + 1),
            run: run.to_owned(),
            plan: plan.to_owned(),
            time: Utc::now(),
            action,
            loads: Vec::new(),
            tables: head.map(|head| head.tables.clone()).unwrap_or_default(),
            reads: head.map(|head| head.reads.clone()).unwrap_or_default(),
            events: head.map(|head| head.events.clone()).unwrap_or_default(),
            erased: head.map(|head| head.erased.clone()).unwrap_or_default(),
            renames: head.map(|head| head.renames.clone()).unwrap_or_default(),
            is_unfinished: false,
            detail: head.map(|head| head.detail.clone()).unwrap_or_default(),
            checkpoint: head.and_then(|head| head.checkpoint),
        }
    }

    /// An erasure edits the entries before it, so it is stored whole, and not as a patch of one.
    pub(crate) fn into_unfinished_erasure(mut self) -> Self {
        // An index holds keys.
        self.tables.values_mut().for_each(|table| table.index = None);
        Self { is_unfinished: true, checkpoint: None, ..self }
    }

    /// A table's state, with its name as the ledger spells it.
    pub fn table(&self, name: &str) -> Option<(&String, &TableState)> {
        let alike = || self.tables.iter().find(|(known, _)| same_name(known, name));
        self.tables.get_key_value(name).or_else(alike)
    }

    /// Whether the entry changed the past of a table.
    pub fn is_repair(&self) -> bool {
        let mut records = self.tables.values().filter_map(|it| it.loads.records.get(&self.number));
        records.any(|record| record.is_repair)
    }

    /// A table's links, and one for each of its references to a surrogate key that they lack.
    pub fn links_of(
        &self,
        links: &[VersionLink],
        references: &[RecordedReference],
    ) -> Vec<VersionLink> {
        let by_reference = references.iter().filter_map(|reference| {
            let (table, parent) = self.table(&reference.parent)?;
            let ([ours], [theirs]) = (&reference.columns[..], &reference.parent_columns[..]) else {
                return None;
            };
            let (column, table) = (ours.clone(), table.clone());
            same_name(theirs, parent.layout.surrogate_key.as_ref()?).then(|| VersionLink {
                column,
                table,
                ..VersionLink::default()
            })
        });
        links.iter().cloned().chain(by_reference).unique_by(|it| fold_name(&it.column)).collect()
    }

    /// Gives a table's columns their new names, wherever the entry names them. `renamed_from` is the
    /// plan's setting, which may still list columns that earlier runs have renamed.
    pub fn rename_columns(&mut self, table: &str, renamed_from: &BTreeMap<String, String>) {
        let Some(table) = self.table(table).map(|(name, _)| name.clone()) else { return };
        for (new, old) in renamed_from {
            let state = self.tables.get_mut(&table).filter(|it| !contains(&it.columns, new));
            let Some(TableState { layout, columns, reading, references, links, .. }) = state else {
                continue;
            };
            let previous = layout.previous_column_of(old).map(|old| (old, previous_column(new)));
            let renames = &mut self.renames.entry(table.clone()).or_default().0;
            let pairs = [(old.clone(), new.clone())].into_iter().chain(previous);
            renames.extend(pairs.filter(|pair| !renames.contains(pair)).collect::<Vec<_>>());
            reading.rename_column(old, new);
            let linked =
                links.iter_mut().flat_map(|it| [Some(&mut it.column), it.at.as_mut()]).flatten();
            linked.for_each(|name| rename(std::slice::from_mut(name), old, new));
            let own = references.iter_mut().map(|it| &mut it.columns);
            own.chain([columns, &mut layout.key, &mut layout.previous])
                .for_each(|it| rename(it, old, new));
            let all = self.tables.values_mut().flat_map(|state| &mut state.references);
            let inbound = all.filter(|it| same_name(&it.parent, &table));
            inbound.for_each(|it| rename(&mut it.parent_columns, old, new));
        }
    }

    /// The names that a table's columns have had.
    pub(crate) fn renames_of(&self, table: &str) -> Renames {
        self.table(table).and_then(|(name, _)| self.renames.get(name)).cloned().unwrap_or_default()
    }

    /// What the run did to a table.
    pub fn load(&self, name: &str) -> Option<&TableRun> {
        self.loads.iter().find(|load| same_name(&load.table, name))
    }

    /// The error for an entry whose number another run has taken.
    pub fn taken(number: u64) -> Error {
        Error::conflict(format!("another run wrote ledger entry {number} first")).hint("run again")
    }
}

/// A run with the entry that it means to create. Whatever is staged under this name and is not in
/// that entry becomes garbage once the entry exists.
#[derive(Clone, Debug, PartialEq)]
pub struct RunName {
    pub entry: u64,
    pub id: String,
}

impl RunName {
    pub fn parse(name: &str) -> Option<Self> {
        let (entry, id) = name.split_once('-')?;
        Some(Self { entry: entry.parse().ok()?, id: id.to_owned() })
    }
}

impl std::fmt::Display for RunName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:06}-{}", self.entry, self.id)
    }
}
