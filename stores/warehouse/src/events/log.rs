//! A stream as a log of numbered pushes, compacted so that it has only a few files.
//!
//! Pushes are numbered from 1 without gaps, and whoever creates the next file has appended. A
//! *segment* is a file with a range of pushes: one alone, or several that were merged. Nothing is
//! locked, and any step may be the last, because of these rules:
//!
//! - Only an erasure changes a segment, and it keeps every event's place. A segment is removed only
//!   once a wider one *covers* it.
//! - Readers take only the first event with each id, so segments may overlap and pushes may repeat.
//! - A slow writer can create a push again that was merged and removed. So a single push counts
//!   only if a listing made *after* it was written or read shows that nothing covers it.

use std::cmp::Reverse;
use std::collections::HashSet;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use bytes::Bytes;
use itertools::Itertools;
use lockstep_plan::{Error, Result};
use serde::Deserialize;

use super::stored::{self, EventReader, ID, text_column};
use crate::crash_point;

const TRIES_TO_APPEND: usize = 1000;
/// A merge waits for this many segments, so that most pushes need none.
const SEGMENTS_TO_MERGE: usize = 8;
/// Segments are held in memory, so no merge or read takes more stored bytes than this at once.
const BYTES_AT_ONCE: u64 = 32 << 20;

/// The stored file that holds the pushes `first..=last`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct EventSegment {
    pub first: u64,
    pub last: u64,
    pub bytes: u64,
}

impl EventSegment {
    /// A merged segment is Parquet, and a single push is JSON.
    pub fn is_merged(&self) -> bool {
        self.first < self.last
    }

    pub fn pushes(&self) -> u64 {
        self.last - self.first + 1
    }
}

/// Keeps the segments of one stream, and decides nothing.
pub trait SegmentStore {
    /// Lists the segments in any order. One that is removed meanwhile may be missing only if the
    /// segment that covers it is listed.
    fn list(&self) -> Result<Vec<EventSegment>>;

    /// Gives `None` if the segment has been removed.
    fn read(&self, segment: &EventSegment) -> Result<Option<Bytes>>;

    /// Durably creates the segment unless it exists. Of many callers, one gets `true`.
    fn create(&self, segment: &EventSegment, content: Bytes) -> Result<bool>;

    /// Durably gives a segment other content. One that has been removed may come back.
    fn replace(&self, segment: &EventSegment, content: Bytes) -> Result<()>;

    /// Removes what holds events and is no segment, such as a file that a killed push left.
    fn remove_leftovers(&self) -> Result<()> {
        Ok(())
    }

    /// A segment that has gone already is no error.
    fn remove(&self, segments: &[EventSegment]) -> Result<()>;
}

/// The part of a warehouse that keeps events.
pub trait EventStreams {
    /// Opens the store of a stream, whose name is safe in a path. It creates nothing.
    fn segment_store(&self, stream: &str) -> Result<Box<dyn SegmentStore>>;
}

pub struct EventLog<'a> {
    stream: &'a str,
    store: Box<dyn SegmentStore>,
}

#[derive(Default, PartialEq)]
struct Listing {
    /// The segments that no other covers, oldest first.
    live: Vec<EventSegment>,
    covered: Vec<EventSegment>,
}

impl Listing {
    fn last_push(&self) -> u64 {
        self.live.last().map_or(0, |segment| segment.last)
    }

    fn is_live(&self, EventSegment { first, last, .. }: &EventSegment) -> bool {
        self.live.binary_search_by_key(&(first, last), |it| (&it.first, &it.last)).is_ok()
    }
}

impl<'a> EventLog<'a> {
    pub fn open(warehouse: &dyn EventStreams, stream: &'a str) -> Result<Self> {
        Ok(Self { stream, store: warehouse.segment_store(stream)? })
    }

    /// Returns once the push would survive a power cut.
    pub fn append(&self, push: Bytes) -> Result<()> {
        let mut listing = self.list()?;
        for _ in 0..TRIES_TO_APPEND {
            let number = listing.last_push() + 1;
            let segment = EventSegment { first: number, last: number, bytes: push.len() as u64 };
            crash_point("before storing a push");
            let is_created = self.store.create(&segment, push.clone())?;
            listing = self.list()?;
            if is_created && listing.is_live(&segment) {
                if let Err(error) = self.compact(listing) {
                    tracing::warn!("events were stored, and a later push merges them: {error}");
                }
                return Ok(());
            }
        }
        Err(Error::retry(format!("other writers keep the stream `{}` busy", self.stream))
            .hint("push again"))
    }

    /// Gives `each` the first event with each id, oldest first, as batches of text.
    pub fn read(&self, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let (mut listing, mut seen, mut last_read) = (self.list()?, HashSet::new(), 0);
        let end = listing.last_push();
        while last_read < end {
            let unread = listing.live.partition_point(|segment| segment.last <= last_read);
            let (fetched, later) = self.fetch(within_memory(&listing.live[unread..]))?;
            if later.last_push() < end {
                return Err(self.missing(end));
            }
            listing = later;
            for (segment, mut file) in fetched {
                file.try_for_each(|batch| each(without_repeats(&batch?, &mut seen)?))?;
                last_read = segment.last;
            }
        }
        Ok(())
    }

    /// Replaces each stored batch by what `edit` makes of it, repeats too.
    pub fn rewrite(&self, edit: impl Fn(&RecordBatch) -> Result<RecordBatch>) -> Result<()> {
        let mut done = HashSet::new();
        // A merge may copy a segment just before it is replaced, and then shows in the next listing.
        loop {
            let Listing { mut live, covered } = self.list()?;
            live.retain(|segment| done.insert((segment.first, segment.last)));
            if !covered.is_empty() {
                self.store.remove(&covered)?;
            }
            if live.is_empty() {
                return self.store.remove_leftovers();
            }
            for segment in live {
                let Some(content) = self.store.read(&segment)? else { continue };
                let (place, mut has_changed) = (self.place(&segment), false);
                let mut edit =
                    |batch: &RecordBatch| edit(batch).inspect(|it| has_changed |= it != batch);
                let content = if segment.is_merged() {
                    stored::encode_merged(vec![EventReader::parquet(place, content)?], edit)?
                } else {
                    let batches = EventReader::json(place, &content)?.map(|batch| edit(&batch?));
                    let events = batches.map_ok(|batch| stored::from_batch(&batch)).flatten_ok();
                    stored::encode_push(&events.collect::<Result<Vec<_>>>()?)?
                };
                if has_changed {
                    crash_point("before erasing events");
                    self.store.replace(&segment, content)?;
                }
            }
        }
    }

    /// Opens `segments` up to the first that a merge has replaced, and gives a later listing.
    fn fetch(
        &self,
        segments: &[EventSegment],
    ) -> Result<(Vec<(EventSegment, EventReader)>, Listing)> {
        let contents: Vec<_> = segments.iter().map(|it| self.store.read(it)).try_collect()?;
        let (listing, mut fetched) = (self.list()?, Vec::new());
        for (segment, content) in segments.iter().zip(contents) {
            let place = self.place(segment);
            let file = match (content, listing.is_live(segment)) {
                (Some(parquet), _) if segment.is_merged() => EventReader::parquet(place, parquet)?,
                (Some(json), true) => EventReader::json(place, &json)?,
                (None, true) => return Err(self.missing(segment.first)),
                (_, false) => break,
            };
            fetched.push((*segment, file));
        }
        Ok((fetched, listing))
    }

    /// Merges segments until no merge is due, and removes those that are covered.
    fn compact(&self, mut listing: Listing) -> Result<()> {
        while let Some(due @ [oldest, .., newest]) = merge_due(&listing.live) {
            let (fetched, _) = self.fetch(due)?;
            if fetched.len() < due.len() {
                // Another writer is compacting.
                return Ok(());
            }
            let (files, mut seen) = (fetched.into_iter().map(|it| it.1).collect(), HashSet::new());
            let content = stored::encode_merged(files, |batch| without_repeats(batch, &mut seen))?;
            let bytes = content.len() as u64;
            crash_point("before storing merged events");
            let merged = EventSegment { first: oldest.first, last: newest.last, bytes };
            let is_created = self.store.create(&merged, content)?;
            crash_point("after storing merged events");
            listing = self.list()?;
            if !is_created {
                break;
            }
        }
        if listing.covered.is_empty() { Ok(()) } else { self.store.remove(&listing.covered) }
    }

    fn list(&self) -> Result<Listing> {
        let mut previous = None;
        loop {
            let (mut listing, mut gap) = (Listing::default(), None);
            let segments = self.store.list()?.into_iter();
            for segment in segments.sorted_by_key(|it| (it.first, Reverse(it.last))) {
                let next = listing.last_push() + 1;
                gap = gap.or((segment.first > next).then_some(next));
                if segment.last < next { &mut listing.covered } else { &mut listing.live }
                    .push(segment);
            }
            match gap {
                None => return Ok(listing),
                Some(push) if previous.as_ref() == Some(&listing) => return Err(self.missing(push)),
                // A listing can miss a push that arrives while it is made, and show a later one.
                Some(_) => previous = Some(listing),
            }
        }
    }

    fn place(&self, segment: &EventSegment) -> String {
        let (EventSegment { first, last, .. }, stream) = (segment, self.stream);
        match segment.is_merged() {
            true => format!("the file of pushes {first} to {last} of the stream `{stream}`"),
            false => format!("push {first} of the stream `{stream}`"),
        }
    }

    fn missing(&self, push: u64) -> Error {
        stored::damaged(&format!("the stream `{}`", self.stream), format!("push {push} is missing"))
    }
}

/// The next segments to merge. The oldest has no more pushes than the others together, so a merge
/// at least doubles it. Both the number of segments and the rewrites of an event stay logarithmic.
fn merge_due(live: &[EventSegment]) -> Option<&[EventSegment]> {
    (0..live.len()).find_map(|start| {
        let (group, after) = (within_memory(&live[start..]), live.len() - start);
        let is_enough = group.len() >= SEGMENTS_TO_MERGE || group.len() < after;
        let later_pushes: u64 = group[1..].iter().map(EventSegment::pushes).sum();
        (is_enough && group[0].pushes() <= later_pushes).then_some(group)
    })
}

/// The first segment, and as many after it as fit in [`BYTES_AT_ONCE`].
fn within_memory(segments: &[EventSegment]) -> &[EventSegment] {
    let mut bytes = 0;
    let first_too_many = segments.iter().position(|segment| {
        bytes += segment.bytes;
        bytes > BYTES_AT_ONCE
    });
    &segments[..first_too_many.map_or(segments.len(), |at| at.max(1))]
}

fn without_repeats(batch: &RecordBatch, seen: &mut HashSet<Box<str>>) -> Result<RecordBatch> {
    let ids = text_column(batch, ID);
    let is_first = ids.iter().map(|id| Some(seen.insert(id.unwrap_or_default().into())));
    filter_record_batch(batch, &is_first.collect::<BooleanArray>()).map_err(Error::bug)
}
