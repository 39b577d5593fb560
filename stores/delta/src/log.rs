//! A table's Delta log: reading what it says, and publishing a manifest to it.
//!
//! Publishing may be repeated, by anyone, at any time: the transaction id makes it happen once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use chrono::Utc;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{Action, Add, DeletionVectorDescriptor, Remove, Transaction};
use deltalake_core::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::table::state::DeltaTableState;
use lockstep_plan::{Error, Result};
use object_store::prefix::PrefixStore;
use serde_json::{Map, Value, json};

use crate::deleted_rows::DeletedRows;
use crate::manifest::{Compaction, DataFile, Manifest, TableChange};
use crate::{checkpoints, protocol};
use lockstep_storage::{Location, block_on};
use lockstep_warehouse::Entry;

const APPLICATION: &str = "lockstep";
/// Delta's own default.
const COMMITS_PER_CHECKPOINT: u64 = 100;

#[derive(Clone)]
pub struct DeltaLog {
    pub table: Location,
}

/// A log's newest version.
pub struct LogState {
    pub state: DeltaTableState,
    /// Lockstep's transaction version; zero if it has none.
    pub stamp: i64,
}

/// What one commit did.
#[derive(Default)]
pub struct CommitSummary {
    pub stamp: Option<i64>,
    pub changes_rows: bool,
}

impl DeltaLog {
    fn commit_file(&self, version: u64) -> Location {
        self.table.join(format_args!("_delta_log/{version:020}.json"))
    }

    pub fn has_version(&self, version: u64) -> Result<bool> {
        Ok(self.commit_file(version).pin()?.is_some())
    }

    pub fn commit(&self, version: u64) -> Result<Option<CommitSummary>> {
        let Some(bytes) = self.commit_file(version).read()? else { return Ok(None) };
        let mut commit = CommitSummary::default();
        for action in serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>() {
            let action = action.map_err(|error| self.damaged(error))?;
            if action["txn"]["appId"] == APPLICATION {
                commit.stamp = action["txn"]["version"].as_i64();
            }
            commit.changes_rows |=
                ["add", "remove"].iter().any(|a| action[a]["dataChange"] == true);
        }
        Ok(Some(commit))
    }

    /// Whether the log ends with the commit that published `manifest`. It takes two small reads.
    pub fn ends_with(&self, manifest: &Manifest) -> Result<bool> {
        let published = self.commit(manifest.version)?.and_then(|commit| commit.stamp);
        Ok(published == Some(manifest.stamp) && !self.has_version(manifest.version + 1)?)
    }

    fn damaged(&self, error: impl Display) -> Error {
        Error::input(format!("{}: {error}", self.table))
            .hint("check that other programs can open this Delta table")
    }

    fn failed(&self, error: deltalake_core::DeltaTableError) -> Error {
        match self.table.local() {
            Some(_) => self.damaged(error),
            None => Error::retry(format!("{}: {error}", self.table)),
        }
    }

    fn store(&self) -> Result<LogStoreRef> {
        if let Some(path) = self.table.local() {
            std::fs::create_dir_all(path).map_err(|error| Error::io(&self.table, &error))?;
        }
        let mut url = self.table.url()?;
        url.set_path(&format!("{}/", url.path()));
        let (root, prefix) = self.table.store()?;
        let below = Arc::new(PrefixStore::new(root.clone(), prefix));
        Ok(default_logstore(below, root, &url, &StorageConfig::default()))
    }

    /// `None` if there is no table.
    pub fn replay(&self) -> Result<Option<LogState>> {
        let names = self.table.join("_delta_log").children()?;
        if !names.iter().any(|file| file.name().starts_with(|c: char| c.is_ascii_digit())) {
            return Ok(None);
        }
        let (store, log) = (self.store()?, self.clone());
        block_on(async move {
            let state = DeltaTableState::try_new(&store, None).await.map_err(|e| log.failed(e))?;
            let stamp = state.transaction_version(&store, APPLICATION).await;
            Ok(Some(LogState { stamp: stamp.map_err(|e| log.failed(e))?.unwrap_or(0), state }))
        })
    }

    /// Makes the table hold exactly `manifest`, whatever other programs have done to it meanwhile.
    pub fn publish(&self, manifest: &Manifest, change: &TableChange, entry: &Entry) -> Result<()> {
        let compactions = &change.compactions;
        // The ledger knows what the log holds as a rule, and a replay takes longer as the log grows.
        // Another program may have spelled its files' paths in a way that only the log knows.
        if let Some(before) = change.before.as_ref().filter(|it| it.columns == manifest.columns)
            && change.copies.is_none()
            && (before.has_deletion_vectors() || !manifest.has_deletion_vectors())
            && before.files.iter().all(|file| !file.foreign)
            && self.ends_with(before)?
        {
            let present = before.files.iter().map(removal).collect();
            let actions = file_actions(present, manifest, compactions);
            if self.append(before.version + 1, actions, manifest, entry)? {
                return Ok(());
            }
        }
        loop {
            let now = self.replay()?;
            if now.as_ref().is_some_and(|now| now.stamp >= manifest.stamp) {
                return Ok(());
            }
            let state = now.as_ref().map(|now| &now.state);
            let mut actions = protocol::actions(state, manifest).map_err(|e| self.damaged(e))?;
            let present = state.into_iter().flat_map(|state| state.log_data());
            let present = present.map(|file| (file.path().into_owned(), file.remove_action(true)));
            actions.extend(file_actions(present.collect(), manifest, compactions));
            if self.append(state.map_or(0, |it| it.version() + 1), actions, manifest, entry)? {
                return Ok(());
            }
        }
    }

    /// Gives `false` if the log has that version already.
    fn append(
        &self,
        version: u64,
        actions: Vec<Action>,
        manifest: &Manifest,
        entry: &Entry,
    ) -> Result<bool> {
        // The library would write the commit itself, but not wait for the disk.
        let is_written =
            self.commit_file(version).write_new(self.encode(actions, manifest, entry)?)?;
        let interval = manifest.checkpoint_interval.unwrap_or(COMMITS_PER_CHECKPOINT);
        if is_written && version > 0 && version.is_multiple_of(interval) {
            self.checkpoint().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        Ok(is_written)
    }

    fn encode(
        &self,
        actions: Vec<Action>,
        manifest: &Manifest,
        entry: &Entry,
    ) -> Result<bytes::Bytes> {
        let about = json!({"run": entry.run, "plan": entry.plan, "entry": entry.number});
        let properties = CommitProperties::default()
            .with_metadata([(APPLICATION.to_owned(), about)])
            .with_application_transaction(Transaction::new(APPLICATION, manifest.stamp));
        let removes_rows = |action: &Action| matches!(action, Action::Remove(it) if it.data_change);
        let operation = DeltaOperation::Write {
            mode: if actions.iter().any(removes_rows) {
                SaveMode::Overwrite
            } else {
                SaveMode::Append
            },
            partition_by: None,
            predicate: None,
        };
        let (store, log) = (self.store()?, self.clone());
        block_on(async move {
            let commit = CommitBuilder::from(properties).with_actions(actions);
            // Given the table, the library would refuse the invariants that the load has checked.
            let commit = commit.build(None, store, operation).into_prepared_commit_future();
            match commit.await.map_err(|error| log.failed(error))?.commit_or_bytes() {
                CommitOrBytes::LogBytes(bytes) => Ok(bytes.clone()),
                CommitOrBytes::TmpCommit(_) => Err(Error::bug("the log store wrote the commit")),
            }
        })
    }

    /// Makes the log start at `version`, so that it holds no statistics of the files before.
    pub fn trim(&self, version: u64) -> Result<()> {
        let list = || self.table.join("_delta_log").children();
        let is_older = |file: &Location| {
            let number = file.name().trim_start_matches('.').split('.').next();
            number.and_then(|it| it.parse::<u64>().ok()).is_some_and(|it| it < version)
        };
        if !list()?.iter().any(is_older) {
            return Ok(());
        }
        self.checkpoint()?;
        let (older, rest): (Vec<_>, Vec<_>) = list()?.into_iter().partition(is_older);
        // The library does not wait for the disk, and its checkpoint is about to be the only record.
        let folder = self.table.join("_delta_log");
        for path in rest.iter().chain([&folder]).filter_map(Location::local) {
            let synced = std::fs::File::open(path).map_or(Ok(()), |file| file.sync_all());
            synced.map_err(|error| Error::io(path.display(), &error))?;
        }
        older.iter().try_for_each(Location::remove)
    }

    fn checkpoint(&self) -> Result<()> {
        let names = self.table.join("_delta_log").children()?;
        let names = names.iter().map(|file| file.name().to_owned()).collect();
        let (written, log) = (checkpoints::write(self.store()?, names), self.clone());
        block_on(async move { written.await.map_err(|error| log.failed(error)) })
    }
}

pub fn listed_paths(state: &DeltaTableState) -> HashSet<String> {
    let vectors = state.log_data().into_iter().filter_map(|file| file.deletion_vector_descriptor());
    let vectors = vectors.filter_map(|it| Some(DeletedRows::from_log(&it)?.path));
    state.log_data().iter().map(|file| file.path().into_owned()).chain(vectors).collect()
}

fn vector_of(file: &DataFile) -> Option<DeletionVectorDescriptor> {
    file.deleted.as_ref()?.to_log()
}

/// The statistics of a file with deleted rows must have its rows, and say that their bounds are loose.
fn stats_of(file: &DataFile) -> Option<String> {
    if file.deleted.is_none() {
        return file.stats.clone();
    }
    let known = file.stats.as_deref().and_then(|it| serde_json::from_str(it).ok());
    let mut stats: Map<_, _> = known.unwrap_or_default();
    stats.extend([("numRecords".into(), file.rows.into()), ("tightBounds".into(), false.into())]);
    Some(Value::Object(stats).to_string())
}

fn removal(file: &DataFile) -> (String, Remove) {
    let action = Remove {
        path: file.path.clone(),
        deletion_timestamp: Some(Utc::now().timestamp_millis()),
        extended_file_metadata: Some(true),
        partition_values: Some(HashMap::new()),
        size: Some(file.size as i64),
        deletion_vector: vector_of(file),
        ..Remove::default()
    };
    (file.path.clone(), action)
}

/// `present` has the action that would remove each file of the table, by its path. Streaming readers
/// pass over the files that are marked as no data change.
fn file_actions(
    present: BTreeMap<String, Remove>,
    manifest: &Manifest,
    compactions: &[Compaction],
) -> Vec<Action> {
    let wanted = manifest.paths();
    // Another program may have replaced some of a compaction's files since.
    let is_whole = |compaction: &&Compaction| {
        compaction
            .removed
            .iter()
            .all(|path| present.contains_key(path) && !wanted.contains(&**path))
            && compaction.added.iter().all(|path| !present.contains_key(path))
    };
    let moved =
        compactions.iter().filter(is_whole).flat_map(|it| it.removed.iter().chain(&it.added));
    let moved: HashSet<_> = moved.map(String::as_str).collect();
    // To the log, a file with another deletion vector is another file.
    let stays = |file: &&DataFile| {
        present.get(&file.path).is_some_and(|it| it.deletion_vector == vector_of(file))
    };
    let kept: HashSet<_> = manifest.files.iter().filter(stays).map(|file| &file.path).collect();
    let removed = present.iter().filter(|(path, _)| !kept.contains(path));
    let mut actions: Vec<_> = removed
        .map(|(path, action)| Remove {
            data_change: !moved.contains(path.as_str()),
            ..action.clone()
        })
        .map(Action::Remove)
        .collect();
    let added = manifest.files.iter().filter(|file| !kept.contains(&file.path));
    actions.extend(added.map(|file| {
        Action::Add(Add {
            path: file.path.clone(),
            size: file.size as i64,
            modification_time: Utc::now().timestamp_millis(),
            data_change: !moved.contains(file.path.as_str()),
            stats: stats_of(file),
            deletion_vector: vector_of(file),
            ..Add::default()
        })
    }));
    actions
}
