//! The log of pushed events: in a folder, and in a store that stalls and kills its callers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use lockstep_plan::{Error, Result, Settings};
use lockstep_storage::Location;
use lockstep_warehouse::Warehouse;
use lockstep_warehouse::events::{
    EventSegment, EventSelection, EventStream, EventStreams, SegmentStore,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use tempfile::TempDir;

fn clicks(columns: &[(&str, &str)]) -> EventStream {
    let columns =
        columns.iter().fold(Settings::default(), |all, (name, kind)| all.with(*name, *kind));
    EventStream::new("clicks", &columns).unwrap()
}

fn push(warehouse: &dyn EventStreams, id: u64) -> Result<()> {
    clicks(&[("n", "integer")]).append(
        warehouse,
        &[(id.to_string(), format!("{{\"n\": {id}}}"))],
        &Default::default(),
    )
}

fn ids(warehouse: &dyn EventStreams) -> Result<Vec<u64>> {
    Ok(EventStream::ids(warehouse, "clicks")?.iter().map(|id| id.parse().unwrap()).collect())
}

struct Folder {
    root: TempDir,
    warehouse: Arc<dyn Warehouse>,
}

impl Folder {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { warehouse: lockstep_stores::open(root.path().to_str().unwrap()).unwrap(), root }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root.path().join("_lockstep/events/clicks").join(name)
    }

    fn names(&self) -> Vec<String> {
        let files = Location::from(self.file("")).children().unwrap();
        files.iter().map(|file| file.name().to_owned()).collect()
    }

    fn rows(&self, stream: &EventStream, only: Option<&EventSelection>) -> Result<Vec<String>> {
        let file = Location::from(self.root.path().join("snapshot.parquet"));
        stream.snapshot(&*self.warehouse, only, &file)?;
        let reader = SerializedFileReader::try_from(file.as_str()).unwrap();
        Ok(reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect())
    }
}

#[test]
fn writers_that_race_lose_no_event_and_leave_few_files() {
    let folder = Folder::new();
    let warehouse = &*folder.warehouse;
    std::thread::scope(|scope| {
        // Each writer also repeats some of its neighbour's events.
        for first in [0, 80, 160] {
            scope.spawn(move || {
                for id in first..first + 90 {
                    push(warehouse, id).unwrap();
                    assert!(ids(warehouse).unwrap().contains(&id));
                }
            });
        }
    });
    push(warehouse, 250).unwrap();
    let mut found = ids(warehouse).unwrap();
    found.sort();
    assert_eq!(found, Vec::from_iter(0..=250));
    assert!(folder.names().len() < 16, "{:?}", folder.names());
}

#[test]
fn merged_events_keep_their_spelling_when_the_columns_change() {
    let folder = Folder::new();
    let push = |stream: &EventStream, id: u64, json: &str| {
        stream
            .append(&*folder.warehouse, &[(id.to_string(), json.to_owned())], &Default::default())
            .unwrap()
    };
    let (before, after) = (clicks(&[("n", "float")]), clicks(&[("page", "text")]));
    push(&before, 1, r#"{"n": 1.50}"#);
    push(&after, 2, r#"{"page": "home"}"#);
    (0..6).for_each(|_| push(&before, 1, r#"{"n": 9}"#));
    assert_eq!(folder.names(), ["000000000008_000000000008.parquet"]);

    let both = folder.rows(&clicks(&[("N", "text"), ("page", "text")]), None).unwrap();
    assert_eq!(both, [r#"{N: "1.50", page: null}"#, r#"{N: null, page: "home"}"#]);
    let narrower = clicks(&[("page", "integer")]);
    let misfit = folder.rows(&narrower, None).unwrap_err().message;
    assert!(misfit.contains("event `2`, column `page`: `home`"), "{misfit}");
    let without_it = EventSelection { count: 2, without: [1].into() };
    assert_eq!(folder.rows(&narrower, Some(&without_it)).unwrap(), ["{page: null}"]);
}

#[test]
fn a_push_merges_what_the_first_release_stored() {
    let folder = Folder::new();
    let line = |id: u64| {
        let events = format!(r#"[{{"id":"{id}","values":{{"n":"{id}"}}}}]"#);
        format!("{{\"format\":1,\"time\":\"2024-03-01T00:00:00Z\",\"events\":{events}}}\n")
    };
    std::fs::create_dir_all(folder.file("")).unwrap();
    for id in 1..=260 {
        std::fs::write(folder.file(&format!("{id:012}.jsonl")), line(id)).unwrap();
    }
    let copy: String = (1..=256).map(line).collect();
    std::fs::write(folder.file("000000000001-000000000256.jsonl"), copy).unwrap();
    assert_eq!(ids(&*folder.warehouse).unwrap(), Vec::from_iter(1..=260));
    push(&*folder.warehouse, 261).unwrap();
    assert_eq!(ids(&*folder.warehouse).unwrap(), Vec::from_iter(1..=261));
    assert_eq!(folder.names(), ["000000000261_000000000261.parquet"]);
}

#[test]
fn a_newer_format_and_a_damaged_or_missing_file_are_refused() {
    let folder = Folder::new();
    (1..=9).for_each(|id| push(&*folder.warehouse, id).unwrap());
    let refuses = |words: &str| {
        let message = ids(&*folder.warehouse).unwrap_err().message;
        assert!(message.contains(words), "{message}");
    };
    let newer = r#"{"format": 7, "time": "2031-01-01T00:00:00Z", "events": 0}"#;
    std::fs::write(folder.file("000000000009.jsonl"), newer).unwrap();
    refuses("push 9 of the stream `clicks` has format 7");

    let merged = folder.file("000000000008_000000000008.parquet");
    let mut parquet = std::fs::read(&merged).unwrap();
    let key = b"lockstep.format";
    let at = parquet.windows(key.len()).position(|it| it == key).unwrap();
    // Two bytes give the value's type and length.
    parquet[at + key.len() + 2] = b'3';
    std::fs::write(&merged, &parquet).unwrap();
    refuses("pushes 1 to 8 of the stream `clicks` has format 3");
    std::fs::write(&merged, &parquet[..100]).unwrap();
    refuses("pushes 1 to 8 of the stream `clicks` is damaged");
    std::fs::remove_file(&merged).unwrap();
    refuses("push 1 is missing");
}

/// Before any of its calls, this store may let other writers push, or fail as a kill would.
#[derive(Clone)]
struct Simulation(Rc<State>);

#[derive(Default)]
struct State {
    random: RefCell<fastrand::Rng>,
    segments: RefCell<BTreeMap<(u64, u64), Bytes>>,
    stalled_callers: Cell<u32>,
    last_id: Cell<u64>,
    acknowledged: RefCell<Vec<u64>>,
    /// The longest answer that any reader has had.
    seen: RefCell<Vec<u64>>,
    /// What a byte counts as, which brings the limit on a merge's size within reach.
    scale: u64,
}

impl Simulation {
    fn below(&self, end: u32) -> u32 {
        self.0.random.borrow_mut().u32(..end)
    }

    fn push_next(&self) {
        self.0.last_id.update(|id| id + 1);
        let id = self.0.last_id.get();
        if push(self, id).is_ok() {
            self.0.acknowledged.borrow_mut().push(id);
        }
    }

    fn check_read(&self) {
        let acknowledged = self.0.acknowledged.borrow().clone();
        let found = match ids(self) {
            Ok(found) => found,
            Err(error) => return assert_eq!(error.message, "killed"),
        };
        assert!(acknowledged.iter().all(|id| found.iter().filter(|it| *it == id).count() == 1));
        let mut seen = self.0.seen.borrow_mut();
        assert!(
            found.starts_with(&seen) || seen.starts_with(&found),
            "an event changed its number"
        );
        if found.len() > seen.len() {
            *seen = found;
        }
    }

    fn disturb(&self) -> Result<()> {
        let stalled = &self.0.stalled_callers;
        if self.below(20) == 0 && stalled.get() < 2 {
            stalled.update(|count| count + 1);
            (0..self.below(if stalled.get() == 1 { 14 } else { 3 })).for_each(|_| self.push_next());
            stalled.update(|count| count - 1);
        }
        if self.below(40) == 0 { Err(Error::retry("killed")) } else { Ok(()) }
    }
}

impl EventStreams for Simulation {
    fn segment_store(&self, _: &str) -> Result<Box<dyn SegmentStore>> {
        Ok(Box::new(self.clone()))
    }
}

impl SegmentStore for Simulation {
    fn list(&self) -> Result<Vec<EventSegment>> {
        self.disturb()?;
        let segments = self.0.segments.borrow();
        let listed = segments.iter().map(|(&(first, last), content)| EventSegment {
            first,
            last,
            bytes: content.len() as u64 * self.0.scale,
        });
        Ok(listed.collect())
    }

    fn read(&self, segment: &EventSegment) -> Result<Option<Bytes>> {
        self.disturb()?;
        let key = (segment.first, segment.last);
        let content = self.0.segments.borrow().get(&key).cloned();
        // A slow writer may have created the removed push again, with other events.
        let late =
            r#"{"format":1,"time":"2031-01-01T00:00:00Z","events":[{"id":"0","values":{}}]}"#;
        Ok(content.or_else(|| (!segment.is_merged() && self.below(2) == 0).then(|| late.into())))
    }

    fn replace(&self, segment: &EventSegment, content: Bytes) -> Result<()> {
        self.0.segments.borrow_mut().insert((segment.first, segment.last), content);
        Ok(())
    }

    fn create(&self, segment: &EventSegment, content: Bytes) -> Result<bool> {
        self.disturb()?;
        let (key, mut segments) = ((segment.first, segment.last), self.0.segments.borrow_mut());
        Ok(!segments.contains_key(&key) && segments.insert(key, content).is_none())
    }

    fn remove(&self, segments: &[EventSegment]) -> Result<()> {
        segments.iter().try_for_each(|segment| {
            self.disturb()?;
            self.0.segments.borrow_mut().remove(&(segment.first, segment.last));
            Ok(())
        })
    }
}

#[test]
fn stalls_and_kills_at_any_step_lose_no_event_and_change_no_order() {
    for seed in 0..12 {
        let (random, scale) =
            (fastrand::Rng::with_seed(seed).into(), [1, 20_000][seed as usize % 2]);
        let simulation = Simulation(Rc::new(State { random, scale, ..State::default() }));
        for _ in 0..30 {
            simulation.push_next();
            simulation.check_read();
        }
        let seen = simulation.0.seen.borrow();
        assert!(seen.len() > 30 && !seen.contains(&0), "seed {seed}: {seen:?}");
    }
}
