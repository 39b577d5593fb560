//! Keeps each segment of a stream as a file in `_lockstep/events/STREAM`.

use bytes::Bytes;
use lockstep_plan::Result;
use lockstep_storage::Location;
use lockstep_warehouse::events::{EventSegment, EventStreams, SegmentStore};

use crate::DeltaWarehouse;

/// Lockstep 0.1.0 also copied each run of this many pushes to one file, which nothing reads now.
const PUSHES_IN_OLD_COPY: u64 = 256;

struct SegmentFolder(Location);

impl EventStreams for DeltaWarehouse {
    fn segment_store(&self, stream: &str) -> Result<Box<dyn SegmentStore>> {
        Ok(Box::new(SegmentFolder(self.root.join("_lockstep/events").join(stream))))
    }
}

impl SegmentFolder {
    /// A merged segment's name sorts after those that it covers, so a bucket's listing, which goes
    /// by name, cannot miss both.
    fn file(&self, segment: &EventSegment) -> Location {
        self.0.join(match segment.is_merged() {
            true => format!("{:012}_{:012}.parquet", segment.last, segment.pushes()),
            false => format!("{:012}.jsonl", segment.last),
        })
    }

    fn segment(&self, file: &Location, bytes: u64) -> Option<EventSegment> {
        let (numbers, _) = file.name().split_once('.')?;
        let (last, pushes) = numbers.split_once('_').unwrap_or((numbers, "1"));
        let (last, pushes) = (last.parse::<u64>().ok()?, pushes.parse::<u64>().ok()?);
        let first = last.checked_sub(pushes).filter(|_| pushes > 0)? + 1;
        Some(EventSegment { first, last, bytes }).filter(|it| self.file(it).name() == file.name())
    }
}

impl SegmentStore for SegmentFolder {
    fn list(&self) -> Result<Vec<EventSegment>> {
        if self.0.local().is_none() {
            let files = self.0.files()?;
            return Ok(files.iter().filter_map(|it| self.segment(&it.location, it.size)).collect());
        }
        // A file that goes before its size is known must stay listed, unlike in `Location::files`.
        let mut segments = Vec::new();
        for file in self.0.children()? {
            segments.extend(self.segment(&file, file.pin()?.map_or(0, |pinned| pinned.size)));
        }
        Ok(segments)
    }

    fn read(&self, segment: &EventSegment) -> Result<Option<Bytes>> {
        self.file(segment).read()
    }

    fn create(&self, segment: &EventSegment, content: Bytes) -> Result<bool> {
        self.file(segment).write_new(content)
    }

    fn replace(&self, segment: &EventSegment, content: Bytes) -> Result<()> {
        self.file(segment).replace(&content)
    }

    /// These are the old copies and unfinished files. A push that loses its file is sent again.
    fn remove_leftovers(&self) -> Result<()> {
        let files = self.0.children()?;
        files.iter().filter(|file| file.name().contains('-')).try_for_each(Location::remove)
    }

    fn remove(&self, segments: &[EventSegment]) -> Result<()> {
        segments.iter().try_for_each(|segment @ EventSegment { last, .. }| {
            if !segment.is_merged() && last % PUSHES_IN_OLD_COPY == 0 {
                let first = last + 1 - PUSHES_IN_OLD_COPY;
                self.0.join(format_args!("{first:012}-{last:012}.jsonl")).remove()?;
            }
            self.file(segment).remove()
        })
    }
}
