//! JSON and XML whose records have different members.

use lockstep_plan::{ReadOptions, Result};
use lockstep_sources::inputs;
use lockstep_sources::source::{Pair, Side, Source};

use crate::files::{Folder, by_id, rows, types};

fn open(folder: &Folder, name: &str) -> Result<Pair> {
    let (options, scratch) = (ReadOptions::default(), folder.location("scratch"));
    let source = inputs::open(
        folder.location(name).as_str(),
        lockstep_sources::Expected::key(&by_id().key),
        &options,
        &scratch,
    )?;
    Pair::new(Source::empty("old"), source, &options, &by_id())?.fully_profiled()
}

#[test]
fn members_that_come_and_go_keep_their_values() {
    let (folder, padding) = (Folder::default(), "x".repeat(4000));
    // The first member is absent for so long that it is dropped, and then returns as a string.
    let member = |id: usize| if id == 1499 { 0 } else { id / 4 };
    let value = |id: usize| if id == 1499 { format!("\"{id}\"") } else { id.to_string() };
    let line =
        |id| format!("{{\"id\":{id},\"pad\":\"{padding}\",\"m{}\":{}}}\n", member(id), value(id));
    folder.location("a.jsonl").write((0..1500).map(line).collect::<String>().as_bytes()).unwrap();
    let pair = open(&folder, "a.jsonl").unwrap();
    assert_eq!(types(&pair)[..4], ["integer", "text", "text", "integer"]);
    let rows = rows(&pair, Side::New).unwrap();
    assert_eq!(rows.len(), 1500);
    for (id, row) in rows.iter().enumerate() {
        let filled = row[2..].iter().enumerate().filter_map(|(at, it)| Some((at, it.clone()?)));
        assert_eq!(filled.collect::<Vec<_>>(), [(member(id), id.to_string())]);
    }
}

#[test]
fn too_many_members_are_refused_with_little_staged() {
    let json = |id| format!("{{\"id\":{id},\"m{id}\":1}}\n");
    let xml = |id| format!("<row><id>{id}</id><m{id}/></row>\n");
    for (name, text) in [
        ("a.jsonl", (0..20_000).map(json).collect()),
        ("a.xml", format!("<rows>{}</rows>", (0..20_000).map(xml).collect::<String>())),
    ] {
        let folder = Folder::default();
        folder.location(name).write(text.as_bytes()).unwrap();
        let error = open(&folder, name).unwrap_err();
        assert!(error.message.contains("line 10000: more than 10000 columns"), "{error}");
        let staged = folder.location("scratch").files().unwrap();
        assert!(staged.iter().map(|file| file.size).sum::<u64>() < 8 << 20);
    }
}
