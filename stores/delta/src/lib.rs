//! A warehouse that is a folder or bucket of Delta tables, with its ledger in `_lockstep`.
//!
//! The ledger lists every table's files, so a run reads a table's own log only when another program
//! has written to it. Tables use no feature that an ordinary Delta reader lacks.

mod adopt;
mod columns;
mod commit;
mod constraints;
mod conversion;
mod events;
mod files;
mod fingerprints;
mod log;
mod manifest;
mod rewrite;
mod sink;
mod snapshot;
mod stage;

use arrow::datatypes::Schema;
use lockstep_diff::ChangeSink;
use lockstep_plan::{CompareOptions, Error, ReadOptions, Result, same_name};
use serde_json::Value;

use self::columns::{Column, columns_after, file_schema, table_schema};
use self::constraints::Constraints;
use self::files::RunFolder;
use self::log::Log;
use self::manifest::{Change, Compaction, Manifest, Prepared, Record};
use lockstep_sources::source::{Conversion, Pair, Source, StoredTypes, TypedSource};
use lockstep_storage::{Location, PinnedFile};
use lockstep_warehouse::{
    CompileCondition, Diffed, Editor, Entry, Found, Rows, RunName, Spread, Staged, Target,
    Warehouse, from_value, to_value,
};

pub struct DeltaWarehouse {
    root: Location,
}

impl DeltaWarehouse {
    pub fn new(root: Location) -> Self {
        Self { root }
    }

    fn log(&self, table: &str) -> Log {
        Log { table: self.root.join(table) }
    }

    fn run_folder(&self, target: &Target) -> RunFolder {
        let name = RunName { entry: target.entry, id: target.run.clone() }.to_string();
        RunFolder {
            table: self.root.join(target.table()),
            name,
            versioned: target.layout.versioned,
        }
    }

    /// The table as it stands at `head`, with other programs' commits; `None` if there is none.
    /// A conflict means that `head` is the newest entry no more.
    fn observe(&self, head: Option<&Entry>, table: &str) -> Result<Option<Manifest>> {
        if table.is_empty() || table.starts_with(['_', '.']) || table.contains(['/', '\\', '\0']) {
            return Err(Error::input(format!("`{table}` cannot be the name of a Delta table"))
                .hint("it names a folder: leave out slashes, and any `_` or `.` at its start"));
        }
        let log = self.log(table);
        let knew = head.map_or(Ok(None), |head| Record::of(head, table))?.map(|r| r.manifest);
        if knew.as_ref().map_or(Ok(false), |knew| log.ends_with(knew))? {
            return Ok(knew);
        }
        // Asked before the log is read, or a commit between the two would pass for an older state.
        let mut loads = head.iter().flat_map(|head| &head.loads);
        let was_awaited = match &knew {
            Some(knew) if loads.any(|load| load.table == table && !load.detail.is_null()) => {
                self.awaits(table, knew)?
            }
            _ => false,
        };
        let now = log.replay()?;
        let next = head.map_or(1, |head| head.number + 1);
        if self.entry_file(next).pin()?.is_some() {
            return Err(Entry::taken(next));
        }
        if let Some(knew) = &knew
            && was_awaited
            && now.as_ref().is_none_or(|now| now.stamp < knew.stamp)
        {
            return Ok(Some(knew.clone()));
        }
        now.map(|now| adopt::adopt(&log, &now, knew.as_ref())).transpose()
    }

    /// The table that `undone` changed, as it is and as it must become.
    fn restored(&self, head: Option<&Entry>, undone: &Entry, table: &str) -> Result<Value> {
        let load = undone.loads.iter().find(|load| load.table == table);
        let change = load.map_or(Ok(None), |load| from_value::<Option<Change>>(&load.detail))?;
        let Some((change, left)) = change.zip(Record::of(undone, table)?) else {
            return Ok(Value::Null);
        };
        let now = self.observe(head, table)?.filter(|now| now.content == left.manifest.content);
        let now = now.ok_or_else(|| {
            Error::input(format!("table {table}: another program has changed it since the load"))
                .hint("load a correct snapshot instead")
        })?;
        let after = change.before.unwrap_or_else(|| now.emptied());
        after.check_kept(&self.root.join(table))?;
        let compactions = change.compactions.into_iter().map(Compaction::reversed).collect();
        to_value(&Prepared { before: Some(now), converted: None, after, compactions })
    }
}

fn found_manifest(target: &Target) -> Result<Option<Manifest>> {
    target.found.as_ref().map(|found| from_value(&found.detail)).transpose()
}

/// The table that a run makes its changes on.
fn base_manifest(target: &Target) -> Result<Option<Manifest>> {
    target.converted.as_ref().map_or_else(|| found_manifest(target), |it| from_value(it).map(Some))
}

fn no_table() -> Error {
    Error::bug("a table does not exist")
}

fn columns_for(target: &Target, before: Option<&Manifest>, pair: &Schema) -> Result<Vec<Column>> {
    let (stored, made) = before.map_or((&[][..], true), |before| (&before.columns, before.made));
    let stored = if before.is_some_and(Manifest::is_blank) { &[] } else { stored };
    columns_after(stored, &*target.row_schema(pair)?, made)
}

impl Warehouse for DeltaWarehouse {
    fn label(&self) -> String {
        self.root.to_string()
    }

    fn scratch(&self) -> Option<Location> {
        Some(self.root.join("_lockstep/scratch"))
    }

    fn head(&self) -> Result<Option<Entry>> {
        let number = |file: &Location| file.name().strip_suffix(".json")?.parse::<u64>().ok();
        let newest = self.ledger().children()?.iter().filter_map(number).max();
        newest.map_or(Ok(None), |number| self.entry(number))
    }

    fn entry(&self, number: u64) -> Result<Option<Entry>> {
        let file = self.entry_file(number);
        file.read()?.map(|json| Entry::decode(file.as_str(), &json)).transpose()
    }

    fn survey(&self, head: Option<&Entry>, tables: &[String]) -> Result<Vec<Option<Found>>> {
        lockstep_warehouse::retention()?;
        head.map_or(Ok(()), |head| self.finish(head))?;
        let describe = |manifest: Manifest| {
            let columns = manifest.columns.iter().filter(|_| !manifest.is_blank());
            let columns = columns.map(|column| column.name().to_owned()).collect();
            Ok(Found { columns, detail: to_value(&manifest)?, ..Found::default() })
        };
        tables.iter().map(|table| self.observe(head, table)?.map(describe).transpose()).collect()
    }

    fn pair(
        &self,
        target: &mut Target,
        new: Source,
        read: &ReadOptions,
        compare: &CompareOptions,
    ) -> Result<Pair> {
        let (table, manifest) = (self.root.join(target.table()), found_manifest(target)?);
        if let (Some(column), Some(manifest)) = (&target.layout.surrogate_key, &manifest)
            && manifest.files.iter().any(|file| file.foreign)
        {
            if !manifest.columns.iter().any(|stored| same_name(stored.name(), column)) {
                return Err(Error::input(format!("its rows have no surrogate key `{column}`"))
                    .hint(
                        "a surrogate key starts with a table's first load: load into a new table",
                    ));
            }
            let used = snapshot::highest_number(&table, manifest, column)?;
            target.next_surrogate = target.next_surrogate.max(used + 1);
        }
        let old = snapshot::current_rows(&table, manifest.as_ref(), &target.layout)?;
        let is_own = manifest.is_none_or(|manifest| manifest.made);
        target.pair(
            old,
            new,
            read,
            compare,
            if is_own { StoredTypes::Convertible } else { StoredTypes::Fixed },
        )
    }

    fn stored_rows(&self, target: &mut Target) -> Result<TypedSource> {
        snapshot::all_rows(
            &self.root.join(target.table()),
            &found_manifest(target)?.ok_or_else(no_table)?,
        )
    }

    fn stage_conversion(&self, target: &mut Target, conversion: &Conversion) -> Result<Source> {
        let (folder, found) =
            (self.run_folder(target), found_manifest(target)?.ok_or_else(no_table)?);
        let converted = conversion::write(&folder, found, conversion)?;
        target.converted = Some(to_value(&converted)?);
        snapshot::current_rows(&folder.table, Some(&converted), &target.layout)
    }

    fn sink(
        &self,
        target: &Target,
        pair: &Pair,
        unique: &str,
        compile: CompileCondition,
    ) -> Result<Box<dyn ChangeSink>> {
        let columns = columns_for(target, base_manifest(target)?.as_ref(), &pair.schema())?;
        let (folder, schema) = (self.run_folder(target), file_schema(&columns)?);
        let constraints = Constraints::new(&columns, &target.layout, compile)?;
        let sink =
            sink::DeltaSink::new(target, pair.old().clone(), folder, schema, constraints, unique);
        Ok(Box::new(Editor::new(target, &pair.schema(), Box::new(sink))?))
    }

    fn stage(&self, diffed: &Diffed, spread: Spread) -> Result<Staged> {
        let (target, before) = (&diffed.target, found_manifest(&diffed.target)?);
        let base = base_manifest(target)?;
        let columns = columns_for(target, base.as_ref(), &diffed.pair.schema())?;
        let folder = self.run_folder(target);
        let stage::Outcome { files, compactions, numbered } =
            stage::stage(diffed, &folder, base.as_ref(), &columns, spread)?;
        let made = before.as_ref().is_none_or(|before| before.made);
        let after = Manifest { version: 0, stamp: 0, content: folder.name, made, columns, files };
        let converted = base.filter(|_| target.converted.is_some());
        let mut prepared = Prepared { before, converted, after, compactions };
        if let Some(before) = prepared.before.as_ref().filter(|_| !prepared.changes_table()) {
            prepared.after = Manifest { files: prepared.after.files, ..before.clone() };
        }
        Ok(Staged { detail: to_value(&prepared)?, numbered })
    }

    fn preview(&self, diffed: &Diffed, staged: &Staged) -> Result<Vec<PinnedFile>> {
        let Prepared { after, .. } = from_value(&staged.detail)?;
        let folder = self.root.join(diffed.target.table());
        Ok(after.files.iter().map(|file| file.pin(&folder)).collect())
    }

    fn chore(&self, chore: Value) -> Result<Value> {
        to_value(&from_value::<rewrite::Rewrite>(&chore)?.run()?)
    }

    fn commit(&self, entry: Entry) -> Result<()> {
        let head = self.entry(entry.number - 1)?;
        self.append(entry, head.as_ref())
    }

    fn undo(&self, undone: &Entry, mut entry: Entry) -> Result<()> {
        let head = self.entry(entry.number - 1)?;
        for load in &mut entry.loads {
            load.detail = self.restored(head.as_ref(), undone, &load.table)?;
        }
        self.append(entry, head.as_ref())
    }

    fn discard(&self, run: &str) -> Result<()> {
        for folder in self.scratch().map_or(Ok(Vec::new()), |scratch| scratch.children())? {
            let Some(name) = RunName::parse(folder.name()) else { continue };
            let entry = self.entry(name.entry)?;
            if entry.is_some() || name.id == run {
                self.sweep(&name, entry.as_ref())?;
            }
        }
        Ok(())
    }

    fn read(&self, at: Option<u64>, tables: &[String], _: &Location) -> Result<Vec<Rows>> {
        let entry = at.map_or_else(|| self.head(), |number| self.entry(number))?;
        let rows = |table: &String| {
            let (folder, entry) = (self.root.join(table), entry.as_ref());
            let manifest = match at.and(entry) {
                Some(entry) => Record::of(entry, table)?.map(|record| record.manifest),
                None => self.observe(entry, table)?,
            };
            let manifest = manifest.ok_or_else(|| {
                Error::input(format!("{folder} has been removed")).hint("load the table again")
            })?;
            at.map_or(Ok(()), |_| manifest.check_kept(&folder))?;
            let files = manifest.files.iter().map(|file| file.pin(&folder)).collect();
            Ok(Rows { schema: table_schema(&manifest.columns)?, files })
        };
        tables.iter().map(rows).collect()
    }

    fn change_set(&self, entry: &Entry, table: &str, _: &Location) -> Result<[Source; 2]> {
        let load = entry.loads.iter().find(|load| load.table == table);
        let change = load.map_or(Ok(None), |load| from_value::<Option<Change>>(&load.detail))?;
        let unknown = || Error::bug(format!("entry {} has no table {table}", entry.number));
        let (_, state) = entry.table(table).ok_or_else(unknown)?;
        let after = Record::of(entry, table)?.ok_or_else(unknown)?.manifest;
        let nothing = Manifest { files: Vec::new(), ..after.clone() };
        let sides = match change {
            Some(change) => [change.converted.or(change.before).unwrap_or(nothing), after],
            None => [nothing.clone(), nothing],
        };
        let folder = self.root.join(table);
        let [before, after] =
            sides.map(|side| snapshot::supplied_rows(&folder, &side, &state.layout));
        Ok([before?, after?])
    }
}
