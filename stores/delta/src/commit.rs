//! The ledger of a Delta warehouse, and its commit protocol.
//!
//! Data files are durable before the entry that lists them exists, and creating that entry is the
//! commit. The tables' own logs follow, parents first. Every run finishes the newest entry before
//! it starts, so no older one can be unfinished.

use std::collections::{BTreeMap, HashSet};

use lockstep_plan::{Error, Result};
use serde_json::Value;

use crate::DeltaWarehouse;
use crate::log::listed_paths;
use crate::manifest::{Change, Manifest, Prepared, Record};
use lockstep_storage::Location;
use lockstep_warehouse::{Entry, RunName, crash_point, from_value, retention, to_value};

impl DeltaWarehouse {
    pub(super) fn ledger(&self) -> Location {
        self.root.join("_lockstep/ledger")
    }

    pub(super) fn entry_file(&self, number: u64) -> Location {
        self.ledger().join(format_args!("{number:020}.json"))
    }

    /// Creates `entry`, whose loads' details are [`Prepared`], and publishes its tables.
    pub(super) fn append(&self, mut entry: Entry, head: Option<&Entry>) -> Result<()> {
        let mut records = BTreeMap::new();
        for table in head.iter().flat_map(|head| head.tables.keys()) {
            let record = head.map_or(Ok(None), |head| Record::of(head, table))?;
            records.extend(record.map(|record| (table.clone(), record)));
        }
        for load in &mut entry.loads {
            let Some(prepared) = from_value::<Option<Prepared>>(&load.detail)? else { continue };
            let changes = prepared.changes_table();
            let Prepared { before, converted, mut after, compactions } = prepared;
            if changes {
                after.version = before.as_ref().map_or(0, |before| before.version + 1);
                let last = before.as_ref().map_or(0, |before| before.stamp);
                after.stamp = entry.time.timestamp_micros().max(last + 1);
                if self.log(&load.table).has_version(after.version)? {
                    let message = format!("table {} changed during the run", load.table);
                    return Err(Error::conflict(message).hint("run again"));
                }
            }
            let new = || Record { manifest: after.clone(), retired: vec![], expired: vec![] };
            let record = records.entry(load.table.clone()).or_insert_with(new);
            record.replace(before.iter().chain(&converted), after, entry.time);
            load.detail = if changes {
                to_value(&Change { before, converted, compactions })?
            } else {
                Value::Null
            };
        }
        let retention = retention()?;
        for (table, mut record) in records {
            record.expire(entry.time, retention);
            if let Some(state) = entry.tables.get_mut(&table) {
                state.detail = to_value(&record)?;
            }
        }

        crash_point("before the ledger entry");
        if !self.entry_file(entry.number).write_new(entry.encode()?.into())? {
            return Err(Entry::taken(entry.number));
        }
        crash_point("after the ledger entry");
        self.finish(&entry)
    }

    /// Does whatever is left of a committed entry. Anyone may, any number of times.
    pub(super) fn finish(&self, entry: &Entry) -> Result<()> {
        for load in entry.loads.iter().filter(|load| !load.detail.is_null()) {
            let Some(Record { manifest, .. }) = Record::of(entry, &load.table)? else { continue };
            if self.awaits(&load.table, &manifest)? {
                let Change { compactions, .. } = from_value(&load.detail)?;
                self.log(&load.table).publish(&manifest, &compactions, entry)?;
                crash_point("after a table's commit");
            }
        }
        for table in entry.tables.keys() {
            if let Some(record) = Record::of(entry, table)?.filter(|it| !it.expired.is_empty()) {
                self.remove_expired(table, &record)?;
            }
        }
        Ok(())
    }

    /// Spares the files that another program has made current again, as a RESTORE does.
    fn remove_expired(&self, table: &str, record: &Record) -> Result<()> {
        let log = self.log(table);
        let in_use = match log.ends_with(&record.manifest)? {
            true => HashSet::new(),
            false => match log.replay() {
                Ok(now) => now.as_ref().map(|now| listed_paths(&now.state)).unwrap_or_default(),
                // A table that cannot be read must not stop the loads of other tables.
                Err(error) => {
                    tracing::warn!("replaced files were left behind: {error}");
                    return Ok(());
                }
            },
        };
        for path in record.expired.iter().filter(|path| !in_use.contains(*path)) {
            let file = log.table.join(path);
            file.remove()?;
            // Fails, as it should, until the last file of that run's folder has gone.
            let _ = file.local().and_then(|file| file.parent()).map(std::fs::remove_dir);
        }
        Ok(())
    }

    /// Whether a table's log may still lack `manifest`. It never will get it if somebody has
    /// removed the files, as they would by dropping the table.
    pub(super) fn awaits(&self, table: &str, manifest: &Manifest) -> Result<bool> {
        let log = self.log(table);
        if log.commit(manifest.version)?.is_some_and(|commit| commit.stamp == Some(manifest.stamp))
        {
            return Ok(false);
        }
        let dropped = manifest.version > 0 && log.table.children()?.is_empty();
        Ok(!dropped && manifest.is_kept(&log.table)?)
    }

    /// Removes the files that a run wrote and did not commit. The run must be past committing more.
    pub(super) fn sweep(&self, run: &RunName, entry: Option<&Entry>) -> Result<()> {
        let Some(entry) = entry.filter(|entry| entry.run == run.id && !entry.loads.is_empty())
        else {
            for table in self.root.children()? {
                if table.local().is_none_or(|table| table.join(run.to_string()).is_dir()) {
                    table.join(run).remove()?;
                    // Succeeds only for a table that the run would have created.
                    let _ = table.local().map(std::fs::remove_dir);
                }
            }
            return Ok(());
        };
        for load in &entry.loads {
            let Some(Record { manifest, retired, .. }) = Record::of(entry, &load.table)? else {
                continue;
            };
            let (mut kept, folder) =
                (manifest.owned_paths(), self.root.join(&load.table).join(run));
            kept.extend(retired.iter().map(|(path, _)| path.as_str()));
            for file in folder.children()? {
                if !kept.contains(format!("{run}/{}", file.name()).as_str()) {
                    file.remove()?;
                }
            }
        }
        Ok(())
    }
}
