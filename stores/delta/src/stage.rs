//! Decides what becomes of each of a table's files, and has that done.
//!
//! Compaction is part of a load, so that it needs no schedule and no commit of its own: a file
//! with many closed versions sheds them, and small files are joined once there are several.

use std::collections::HashMap;

use lockstep_plan::{Error, Result};
use lockstep_sources::source::{FingerprintFile, Pair};
use lockstep_warehouse::{Target, TaskRunner};

use crate::columns::{Content, DeltaColumn};
use crate::files::{FILE_BYTES, FILE_ROWS, RunFolder};
use crate::fingerprints;
use crate::manifest::{Compaction, DataFile, Manifest};
use crate::rewrite::{MarkedFile, Rewrite, RewriteTask};
use crate::writer::{MarkKind, WrittenFiles};

/// A file sheds its closed versions, or its deleted rows, when they are more than one row in this many.
const SHED_SHARE: u64 = 4;
/// A file is small below this part of a full one.
const SMALL_SHARE: u64 = 4;
const SMALL_FILES_ALLOWED: usize = 8;
/// A file joins newer ones if it has at most this many times their rows.
const CAUGHT_UP: u64 = 2;

enum FilePlan {
    Keep(DataFile),
    Run(Rewrite),
    /// Joins the files at these paths, and changes no row.
    Compact(Rewrite, Vec<String>),
}

pub struct StagedFiles {
    /// The table's files after the load.
    pub files: Vec<DataFile>,
    pub compactions: Vec<Compaction>,
    pub surrogates_taken: u64,
}

pub struct Stager<'a> {
    pub target: &'a Target,
    pub pair: &'a Pair,
    pub folder: &'a RunFolder,
    pub run_tasks: TaskRunner<'a, RewriteTask, Vec<DataFile>>,
}

impl Stager<'_> {
    /// `columns` are the table's after the load.
    pub fn stage(
        &self,
        before: Option<&Manifest>,
        columns: &[DeltaColumn],
        receipts: &[WrittenFiles],
    ) -> Result<StagedFiles> {
        let mut old: Vec<_> = (before.iter().flat_map(|before| &before.files))
            .map(|file| MarkedFile { file: file.clone(), marks: Vec::new() })
            .collect();
        let mut by_location: HashMap<_, _> =
            old.iter_mut().map(|old| (self.folder.table.join(&old.file.path), old)).collect();
        let (mut added, mut surrogates_taken) = (Vec::new(), 0);
        for receipt in receipts {
            for marks in &receipt.marks {
                let old = by_location.get_mut(&marks.file);
                let old = old.ok_or_else(|| Error::bug("a changed row lies in no file"))?;
                old.marks.push(marks.clone());
            }
            added.extend(receipt.files.iter().cloned().map(FilePlan::Keep));
            for file in receipt.unnumbered.iter().cloned() {
                let first = self.target.next_surrogate + surrogates_taken;
                surrogates_taken += file.rows;
                let column = self.target.layout.surrogate_key.clone().unwrap_or_default();
                added.push(FilePlan::Run(Rewrite::Number { file, column, first }));
            }
        }
        let stored = before.map_or(&[][..], |before| &before.columns);
        let changes = !added.is_empty() || old.iter().any(|old| !old.marks.is_empty());
        let mut steps = plan_old_files(self.target, old, stored, columns, changes);
        steps.extend(added);

        let format = FingerprintFile::new(self.pair);
        let (files, compactions) = self.perform(steps)?;
        // The next night's columns may be others than a repair's.
        if self.target.repair.is_some() || !self.target.wants_fingerprints {
            return Ok(StagedFiles { files, compactions, surrogates_taken });
        }
        let hashed =
            files.into_iter().map(|file| match fingerprints::are_lacking(&file, &format) {
                true => FilePlan::Run(Rewrite::Fingerprint { file, format: format.clone() }),
                false => FilePlan::Keep(file),
            });
        let (files, _) = self.perform(hashed.collect())?;
        Ok(StagedFiles { files, compactions, surrogates_taken })
    }

    /// Gives the files that the steps leave, in their order.
    fn perform(&self, steps: Vec<FilePlan>) -> Result<(Vec<DataFile>, Vec<Compaction>)> {
        let tasks = steps.iter().filter_map(|step| match step {
            FilePlan::Keep(_) => None,
            FilePlan::Run(rewrite) | FilePlan::Compact(rewrite, _) => {
                Some(RewriteTask { folder: self.folder.clone(), rewrite: rewrite.clone() })
            }
        });
        let mut outputs = (self.run_tasks)(tasks.collect())?.into_iter();
        let (mut files, mut compactions) = (Vec::new(), Vec::new());
        for step in steps {
            match step {
                FilePlan::Keep(file) => files.push(file),
                FilePlan::Run(_) => files.extend(outputs.next().into_iter().flatten()),
                FilePlan::Compact(_, removed) => {
                    let joined = outputs.next().unwrap_or_default();
                    let added = joined.iter().map(|file| file.path.clone()).collect();
                    compactions.push(Compaction { removed, added });
                    files.extend(joined);
                }
            }
        }
        Ok((files, compactions))
    }
}

fn plan_old_files(
    target: &Target,
    mut old: Vec<MarkedFile>,
    stored: &[DeltaColumn],
    columns: &[DeltaColumn],
    compacts: bool,
) -> Vec<FilePlan> {
    let history_starts = target.history_starts();
    let retyped = || stored.iter().zip(columns).filter(|(a, b)| a.field != b.field).map(|(a, _)| a);
    let all_empty = stored.iter().all(|column| column.holds == Content::Nothing);
    let must_repack = |old: &MarkedFile| {
        let (file, (removing, closing)) = (&old.file, old.counts());
        let (closed, deleted) = (file.closed + closing, file.deleted_count() + removing);
        let takes_vector = target.apply.deletion_vectors
            && old.marks.iter().all(|marks| marks.kind == MarkKind::Removed)
            && deleted * SHED_SHARE <= file.rows;
        // A load without the setting leaves no vector behind.
        let loses_vector = deleted > 0 && !target.apply.deletion_vectors && target.repair.is_none();
        // A column that holds nothing is in no file of ours, unless the file had no other.
        retyped().any(|column| column.holds != Content::Nothing || file.foreign || all_empty)
            || history_starts.is_some()
            || (removing > 0 && !takes_vector)
            || loses_vector
            || (file.foreign && !old.marks.is_empty())
            || (closing > 0 && closed < file.rows && closed * SHED_SHARE > file.rows)
    };
    old.retain(|old| old.counts().0 + old.file.deleted_count() < old.file.rows);
    // Only the order of current rows matters, so files without any may become neighbours.
    old.sort_by_key(|old| old.file.has_current_rows());

    let mut steps = Vec::new();
    for files in neighbours(old, compacts) {
        if files.len() > 1 || files.iter().any(must_repack) {
            let changes_rows = files.iter().any(|old| !old.marks.is_empty() || must_repack(old));
            let paths = files.iter().map(|old| old.file.path.clone()).collect();
            let rewrite = Rewrite::Repack { files, columns: columns.to_vec(), history_starts };
            steps.push(if changes_rows {
                FilePlan::Run(rewrite)
            } else {
                FilePlan::Compact(rewrite, paths)
            });
        } else {
            steps.extend(files.into_iter().map(|old| match old.marks[..] {
                [] => FilePlan::Keep(old.file),
                _ if old.counts().0 > 0 => FilePlan::Run(Rewrite::Delete(old)),
                _ if old.has_moves() => FilePlan::Run(Rewrite::Move(old)),
                _ => FilePlan::Run(Rewrite::Close(old)),
            }));
        }
    }
    steps
}

/// Groups the files that are to be joined. Every other file is a group of its own.
///
/// A file joins newer ones only once they have caught up with it in size. So a row is rewritten a
/// logarithmic number of times, however many small runs follow it.
fn neighbours(old: Vec<MarkedFile>, compacts: bool) -> Vec<Vec<MarkedFile>> {
    let is_small =
        |f: &DataFile| f.rows < FILE_ROWS / SMALL_SHARE && f.size < FILE_BYTES / SMALL_SHARE;
    let joins = |older: &DataFile, group: &[MarkedFile]| {
        let (newest, files) = (&group[0].file, || group.iter().map(|old| &old.file));
        let rows = files().map(|file| file.rows).sum::<u64>();
        is_small(older)
            && is_small(newest)
            && older.has_current_rows() == newest.has_current_rows()
            && older.rows <= CAUGHT_UP * rows
            && older.rows + rows <= FILE_ROWS
            && older.size + files().map(|file| file.size).sum::<u64>() <= FILE_BYTES
    };
    let (count, mut groups) = (old.len(), Vec::<Vec<MarkedFile>>::new());
    for old in old.into_iter().rev() {
        match groups.last_mut() {
            Some(group) if joins(&old.file, group) => group.push(old),
            _ => groups.push(vec![old]),
        }
    }
    groups.reverse();
    groups.iter_mut().for_each(|group| group.reverse());
    if compacts && count - groups.len() >= SMALL_FILES_ALLOWED {
        return groups;
    }
    groups.into_iter().flatten().map(|old| vec![old]).collect()
}
