//! Points facts at the right versions of a table whose versions a repair has split, merged or removed.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};
use itertools::Itertools;
use lockstep_diff::values::conform;
use lockstep_plan::{Error, Result};
use lockstep_storage::{Location, PinnedFile};
use serde::{Deserialize, Serialize};

use super::key_rows::{OPEN, Version, instants_in};
use crate::layout::{VALID_TO, instant_type};
use crate::ledger::VersionLink;
use crate::target::position;

/// An old surrogate key, the start of a version that shares its time, and that version's key.
pub type Move = [i64; 3];

const MOVE_BYTES: usize = size_of::<Move>();
/// Stands for the new key if the old one has no successor.
const NO_VERSION: i64 = i64::MIN;

/// What has become of a table's surrogate keys. Keys that name the same time as before are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VersionMoves {
    /// Each holds sorted moves, and all those of its old keys.
    pub(super) files: Vec<PinnedFile>,
}

impl VersionMoves {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

/// Adds the moves of a stored version, given the versions that share its time now.
pub fn add_moves(moves: &mut Vec<Move>, stored: &Version, successors: &[Version]) {
    let Some(old) = stored.surrogate else { return };
    match successors {
        [] => moves.push([old, 0, NO_VERSION]),
        [only] if only.surrogate == Some(old) => {}
        _ => moves.extend(successors.iter().filter_map(|it| Some([old, it.from, it.surrogate?]))),
    }
}

pub fn save_moves(mut moves: Vec<Move>, file: &Location) -> Result<Option<PinnedFile>> {
    moves.sort_unstable();
    let bytes = moves.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect_vec();
    (!bytes.is_empty()).then(|| file.write(&bytes)).transpose()
}

fn read_moves(file: &PinnedFile) -> Result<Vec<Move>> {
    let bytes = file.open()?.read(0..file.size)?;
    let decode =
        |it: &[u8; MOVE_BYTES]| [0, 1, 2].map(|at| i64::from_le_bytes(it.as_chunks().0[at]));
    Ok(bytes.as_chunks().0.iter().map(decode).collect())
}

/// A table's link, with the moves of the table that it leads to.
#[derive(Clone, Debug)]
pub struct FollowedLink {
    pub link: VersionLink,
    pub moves: VersionMoves,
}

pub struct Follower<'a> {
    /// Each link, with all of its moves if they fit in memory.
    links: Vec<(&'a FollowedLink, Option<Vec<Move>>)>,
}

/// Rows whose links name the right versions.
pub struct Repointed {
    pub rows: RecordBatch,
    pub changed: BooleanBuffer,
    /// The rows that pointed at a version which has been split, merged or removed.
    pub has_moves: BooleanBuffer,
    /// For each link, the rows for which no version is left. They have NULL there.
    pub lost: Vec<BooleanBuffer>,
}

impl<'a> Follower<'a> {
    pub fn new(links: &'a [FollowedLink], memory: u64) -> Result<Self> {
        let files = links.iter().flat_map(|it| &it.moves.files);
        let fits = files.map(|file| file.size).sum::<u64>() <= memory;
        let read = |link: &FollowedLink| -> Result<Vec<Move>> {
            let mut moves: Vec<_> =
                link.moves.files.iter().map(read_moves).flatten_ok().try_collect()?;
            moves.sort_unstable();
            Ok(moves)
        };
        let links = links.iter().map(|link| Ok((link, fits.then(|| read(link)).transpose()?)));
        Ok(Self { links: links.collect::<Result<_>>()? })
    }

    pub fn links(&self) -> impl Iterator<Item = &VersionLink> {
        self.links.iter().map(|(followed, _)| &followed.link)
    }

    /// `rows` have the links' columns and times, and `_valid_to` if the table does.
    pub fn repoint(&self, rows: &RecordBatch) -> Result<Repointed> {
        let (count, mut columns) = (rows.num_rows(), rows.columns().to_vec());
        let (mut changed, mut lost) = (BooleanBuffer::new_unset(count), Vec::new());
        let mut has_moves = vec![false; count];
        for (FollowedLink { link, moves }, kept) in &self.links {
            let at = position(rows.schema_ref(), &link.column)
                .ok_or_else(|| Error::bug(format!("column `{}` was not read", link.column)))?;
            let old = cast(&columns[at], &DataType::Int64).map_err(Error::bug)?;
            let old = old.as_primitive::<Int64Type>().iter().collect_vec();
            let (times, mut new) = (times(rows, link)?, old.clone());
            let unread = moves.files.iter().filter(|_| kept.is_none());
            let parts = kept.iter().map(|it| Ok(Cow::from(it)));
            for part in parts.chain(unread.map(|file| read_moves(file).map(Cow::from))) {
                let part = part?;
                for (row, key) in old.iter().enumerate() {
                    if let Some(found) = key.and_then(|key| successor(&part, key, times[row])) {
                        has_moves[row] = true;
                        new[row] = Some(found).filter(|found| *found != NO_VERSION);
                    }
                }
            }
            let moved = BooleanBuffer::collect_bool(count, |row| old[row] != new[row]);
            lost.push(&moved & &BooleanBuffer::collect_bool(count, |row| new[row].is_none()));
            changed = &changed | &moved;
            if moved.count_set_bits() > 0 {
                let new: ArrayRef = std::sync::Arc::new(Int64Array::from(new));
                columns[at] = conform(&new, columns[at].data_type())?;
            }
        }
        let rows = RecordBatch::try_new(rows.schema(), columns).map_err(Error::bug)?;
        Ok(Repointed { rows, changed, has_moves: has_moves.into(), lost })
    }
}

/// The time that picks each row's version, if the table tells it.
fn times(rows: &RecordBatch, link: &VersionLink) -> Result<Vec<Option<i64>>> {
    // A closed row knew of no version that started after it.
    let last_instants = instants_in(rows, VALID_TO)?.into_iter().map(|end| Some(end? - 1));
    let column = link.at.as_ref().and_then(|name| position(rows.schema_ref(), name));
    let Some(column) = column.map(|at| rows.column(at)).filter(|it| it.data_type().is_temporal())
    else {
        return Ok(last_instants.map(|time| time.filter(|_| !link.lacks_time)).collect());
    };
    let times = cast(column, &instant_type()).map_err(Error::bug)?;
    let times = times.as_primitive::<TimestampMicrosecondType>().iter();
    // A fact without a time belongs to the last version.
    let known =
        |(time, last): (Option<i64>, Option<i64>)| time.unwrap_or(OPEN).min(last.unwrap_or(OPEN));
    Ok(times.zip(last_instants).map(known).map(Some).collect())
}

/// Without a time, a key stays if its version does, and else gives way to the last successor.
fn successor(moves: &[Move], key: i64, time: Option<i64>) -> Option<i64> {
    let rest = &moves[moves.partition_point(|[old, ..]| *old < key)..];
    let own = || rest.iter().take_while(|[old, ..]| *old == key);
    let found = match time {
        Some(time) => own().filter(|[_, from, _]| *from <= time).last().or(own().next()),
        None => own().find(|[.., new]| *new == key).or(own().last()),
    };
    found.map(|[.., new]| *new)
}
