//! The log of pushed events, in a folder.

use lockstep_plan::Settings;
use lockstep_storage::Location;
use lockstep_warehouse::events::Stream;
use parquet::file::reader::{FileReader, SerializedFileReader};

#[test]
fn writers_that_race_lose_no_event_and_a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    let warehouse = &*lockstep_stores::open(root).unwrap();
    let stream = Stream::new("clicks", &Settings::default().with("n", "integer")).unwrap();
    // More batches than one bundle holds. Each writer also repeats some of its neighbour's.
    std::thread::scope(|scope| {
        for first in [0, 80, 160] {
            let events = (first..first + 90).map(|n| [(n.to_string(), format!("{{\"n\": {n}}}"))]);
            scope.spawn(|| events.for_each(|event| stream.append(warehouse, &event).unwrap()));
        }
    });
    let file = Location::new(root).join("pinned.parquet");
    stream.pin(warehouse, None, &file).unwrap();
    let reader = SerializedFileReader::try_from(file.as_str()).unwrap();
    assert_eq!(reader.metadata().file_metadata().num_rows(), 250);

    let next = folder.path().join("_lockstep/events/clicks/000000000271.jsonl");
    std::fs::write(next, r#"{"format": 2, "time": "2031-01-01T00:00:00Z", "events": 0}"#).unwrap();
    assert!(stream.pin(warehouse, None, &file).err().unwrap().message.contains("has format 2"));
}
