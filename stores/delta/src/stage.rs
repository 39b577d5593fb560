//! Decides what becomes of each of a table's files, and has that done.
//!
//! Compaction is part of a load, so that it needs no schedule and no commit of its own: a file
//! with many closed versions sheds them, and small files are joined once there are several.

use lockstep_plan::{Error, Result};

use crate::columns::{Column, Holds};
use crate::files::{FILE_BYTES, FILE_ROWS, RunFolder};
use crate::fingerprints;
use crate::manifest::{Compaction, DataFile, Manifest};
use crate::rewrite::{Job, Marked, Rewrite};
use crate::sink::{Fate, Receipt};
use lockstep_sources::source::FingerprintFile;
use lockstep_warehouse::{Diffed, Spread, Target, from_value, to_value};

/// A file sheds its closed versions when they are more than one row in this many.
const CLOSED_SHARE: u64 = 4;
/// A file is small below this part of a full one.
const SMALL_SHARE: u64 = 4;
const SMALL_FILES_ALLOWED: usize = 8;

enum Step {
    Keep(DataFile),
    Run(Job),
    /// Joins the files at these paths, and changes no row.
    Compact(Job, Vec<String>),
}

pub struct Outcome {
    /// The table's files after the load.
    pub files: Vec<DataFile>,
    pub compactions: Vec<Compaction>,
    /// How many surrogate keys the load gives out.
    pub numbered: u64,
}

pub fn stage(
    diffed: &Diffed,
    folder: &RunFolder,
    before: Option<&Manifest>,
    columns: &[Column],
    spread: Spread,
) -> Result<Outcome> {
    let target = &diffed.target;
    let mut old: Vec<_> = (before.iter().flat_map(|before| &before.files))
        .map(|file| Marked { file: file.clone(), marks: Vec::new() })
        .collect();
    let mut current: Vec<_> = old.iter_mut().filter(|old| old.file.has_current_rows()).collect();
    let (mut added, mut numbered) = (Vec::new(), 0);
    for receipt in &diffed.receipts {
        let receipt: Receipt = from_value(receipt)?;
        for marks in receipt.marks {
            let old = current.get_mut(marks.file);
            old.ok_or_else(|| Error::bug("a changed row lies in no file"))?.marks.push(marks);
        }
        added.extend(receipt.files.into_iter().map(Step::Keep));
        for file in receipt.unnumbered {
            let first = target.next_surrogate + numbered;
            numbered += file.rows;
            let column = target.layout.surrogate_key.clone().unwrap_or_default();
            added.push(Step::Run(Job::Number { file, column, first }));
        }
    }
    let stored = before.map_or(&[][..], |before| &before.columns);
    let changes = !added.is_empty() || old.iter().any(|old| !old.marks.is_empty());
    let mut steps = plan_old_files(target, old, stored, columns, changes);
    steps.extend(added);

    let format = FingerprintFile::new(&diffed.pair);
    let (files, compactions) = perform(steps, target, folder, spread)?;
    let hashed = files.into_iter().map(|file| match fingerprints::are_lacking(&file, &format) {
        true => Step::Run(Job::Fingerprint { file, format: format.clone() }),
        false => Step::Keep(file),
    });
    let (files, _) = perform(hashed.collect(), target, folder, spread)?;
    Ok(Outcome { files, compactions, numbered })
}

/// The files that the steps leave, in their order.
fn perform(
    steps: Vec<Step>,
    target: &Target,
    folder: &RunFolder,
    spread: Spread,
) -> Result<(Vec<DataFile>, Vec<Compaction>)> {
    let mut chores = Vec::new();
    for step in &steps {
        if let Step::Run(job) | Step::Compact(job, _) = step {
            let (folder, as_of, job) = (folder.clone(), target.as_of, job.clone());
            chores.push(to_value(&Rewrite { folder, as_of, job })?);
        }
    }
    let mut answers = if chores.is_empty() { chores } else { spread(chores)? }.into_iter();
    let mut written = || from_value::<Vec<DataFile>>(&answers.next().unwrap_or_default());
    let (mut files, mut compactions) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Step::Keep(file) => files.push(file),
            Step::Run(_) => files.extend(written()?),
            Step::Compact(_, removed) => {
                let joined = written()?;
                let added = joined.iter().map(|file| file.path.clone()).collect();
                compactions.push(Compaction { removed, added });
                files.extend(joined);
            }
        }
    }
    Ok((files, compactions))
}

fn plan_old_files(
    target: &Target,
    mut old: Vec<Marked>,
    stored: &[Column],
    columns: &[Column],
    compacts: bool,
) -> Vec<Step> {
    let history_starts = target.history_starts();
    let retyped = || stored.iter().zip(columns).filter(|(a, b)| a.field != b.field).map(|(a, _)| a);
    let all_empty = stored.iter().all(|column| column.holds == Holds::Nothing);
    let must_repack = |old: &Marked| {
        let (file, closing) = (&old.file, old.count(Fate::Closed));
        let closed = file.closed + closing;
        // A column that holds nothing is in no file of ours, unless the file had no other.
        retyped().any(|column| column.holds != Holds::Nothing || file.foreign || all_empty)
            || history_starts.is_some()
            || old.count(Fate::Removed) > 0
            || (closing > 0 && file.foreign)
            || (closing > 0 && closed < file.rows && closed * CLOSED_SHARE > file.rows)
    };
    old.retain(|old| old.count(Fate::Removed) < old.file.rows);
    // Only the order of current rows matters, so files without any may become neighbours.
    old.sort_by_key(|old| old.file.has_current_rows());

    let mut steps = Vec::new();
    for files in neighbours(old, compacts) {
        if files.len() > 1 || files.iter().any(must_repack) {
            let changes_rows = files.iter().any(|old| !old.marks.is_empty() || must_repack(old));
            let paths = files.iter().map(|old| old.file.path.clone()).collect();
            let job = Job::Repack { files, columns: columns.to_vec(), history_starts };
            steps.push(if changes_rows { Step::Run(job) } else { Step::Compact(job, paths) });
        } else {
            steps.extend(files.into_iter().map(|old| match old.marks[..] {
                [] => Step::Keep(old.file),
                _ => Step::Run(Job::Close(old)),
            }));
        }
    }
    steps
}

/// Groups the files that are to be joined. Every other file is a group of its own.
fn neighbours(old: Vec<Marked>, compacts: bool) -> Vec<Vec<Marked>> {
    let small =
        |f: &DataFile| f.rows < FILE_ROWS / SMALL_SHARE && f.size < FILE_BYTES / SMALL_SHARE;
    let alike = |a: &DataFile, b: &DataFile| {
        small(a) && small(b) && a.has_current_rows() == b.has_current_rows()
    };
    let joinable = old.windows(2).filter(|pair| alike(&pair[0].file, &pair[1].file)).count();
    let joins = compacts && joinable >= SMALL_FILES_ALLOWED;
    let mut groups: Vec<Vec<Marked>> = Vec::new();
    for old in old {
        let has_room = |group: &[Marked]| {
            let files = || group.iter().chain([&old]).map(|old| &old.file);
            files().map(|file| file.rows).sum::<u64>() <= FILE_ROWS
                && files().map(|file| file.size).sum::<u64>() <= FILE_BYTES
        };
        match groups.last_mut() {
            Some(group) if joins && alike(&group[0].file, &old.file) && has_room(group) => {
                group.push(old);
            }
            _ => groups.push(vec![old]),
        }
    }
    groups
}
