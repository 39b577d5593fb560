//! Carries out one table's repair, up to the rows that the back end is to stage.

use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result};
use lockstep_sources::source::Pair;
use lockstep_storage::PinnedFile;
use lockstep_storage::parallel::in_parallel;
use lockstep_storage::parquet_io::LazyWriter;
use serde::{Deserialize, Serialize};

use super::bucket_repair::TableRepair;
use super::follow::{FollowedLink, Follower, VersionMoves, save_moves};
use super::gather::Gatherer;
use super::replay::Nights;
use super::snapshot_changes::SnapshotChanges;
use crate::backend::{CompileCondition, RepairWriter};
use crate::repair_plan::RepairKind;
use crate::target::Target;

pub struct RepairJob<'a> {
    /// Unique within the run.
    pub name: &'a str,
    /// Empty unless the repair has a snapshot.
    pub changes: SnapshotChanges,
    pub links: Vec<FollowedLink>,
    pub memory: u64,
    pub compile: CompileCondition,
}

/// What later steps need to know of a table's repair.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repaired {
    /// The job's, for repeating it with more links.
    pub changes: SnapshotChanges,
    /// The columns whose links the repair has followed.
    pub followed: Vec<String>,
    pub moves: VersionMoves,
    pub surrogates_taken: u64,
    /// A key's current row has come, gone or changed, so references need another look.
    pub changes_current: bool,
    /// The snapshot's rows that a table without history keeps nothing of. That night's flows see them.
    pub unstored: Vec<PinnedFile>,
    pub notes: Vec<String>,
}

/// Gives the counts of keys, and a receipt from each writer that `open` made. `snapshot_rows` is
/// how many keys the snapshot has, and `changes` are the job's as the table would store them.
pub fn rewrite<W: RepairWriter>(
    target: &Target,
    pair: &Pair,
    snapshot_rows: u64,
    job: &RepairJob,
    changes: &SnapshotChanges,
    open: impl Fn(&str) -> Result<W> + Sync,
) -> Result<(Repaired, Counts, Vec<W::Receipt>)> {
    let repair = target.repair.as_ref().ok_or_else(|| Error::bug("a load is no repair"))?;
    let (schema, memory) = (&target.row_schema(&pair.schema())?, job.memory);
    let folder = &target.scratch.join(format_args!("repair-{}", job.name));
    let follower = &Follower::new(&job.links, memory / 4)?;
    let gathered =
        Gatherer { target, repair, pair, changes, follower, schema, folder, memory }.gather()?;
    let table = TableRepair {
        target,
        repair,
        stored: pair.old(),
        nights: Nights::new(target, repair, schema),
        follower,
        compile: job.compile,
        next_surrogate: target.next_surrogate.into(),
    };
    let buckets = in_parallel(&(0..gathered.buckets).collect_vec(), |_, &bucket| {
        let mut writer = open(&format!("{}.repair-{bucket}", job.name))?;
        let mut outcome = table.repair(&gathered, bucket, |rows| writer.repair(rows))?;
        let moves = std::mem::take(&mut outcome.moves);
        let moves = save_moves(moves, &folder.join(format_args!("moves-{bucket}")))?;
        let mut unstored = LazyWriter::new(folder.join(format_args!("unstored-{bucket}.parquet")));
        outcome.unstored.take().iter().try_for_each(|rows| unstored.write(rows))?;
        Ok((outcome, moves, unstored.finish()?, writer.finish()?))
    })?;

    let mut repaired = Repaired {
        changes: job.changes.clone(),
        followed: job.links.iter().map(|it| it.link.column.clone()).collect(),
        surrogates_taken: table.next_surrogate.into_inner() - target.next_surrogate,
        ..Repaired::default()
    };
    let (mut counts, mut repointed, mut receipts) = (Counts::default(), 0, Vec::new());
    for (outcome, moves, unstored, receipt) in buckets {
        counts += outcome.counts;
        repointed += outcome.repointed;
        repaired.changes_current |= outcome.changes_current;
        repaired.moves.files.extend(moves);
        repaired.unstored.extend(unstored);
        receipts.push(receipt);
    }
    counts.unchanged = match repair.kind {
        RepairKind::Restate => snapshot_rows.saturating_sub(counts.inserted + counts.updated),
        _ => gathered.live_rows.saturating_sub(counts.updated + counts.deleted),
    };
    repaired.notes = [repair.notes.clone(), link_notes(job, repointed)].concat();
    Ok((repaired, counts, receipts))
}

fn link_notes(job: &RepairJob, repointed: u64) -> Vec<String> {
    let rows = if repointed == 1 { "row now points" } else { "rows now point" };
    let tables = job.links.iter().map(|it| &it.link.table).unique().join(" or ");
    let moved =
        (repointed > 0).then(|| format!("{repointed} {rows} at another version of {tables}"));
    let timeless = job.links.iter().map(|it| &it.link).filter(|it| it.lacks_time).map(|link| {
        format!(
            "the time that picked `{}` is not stored, so rows keep the newest piece of a split version",
            link.column
        )
    });
    moved.into_iter().chain(timeless).collect()
}
