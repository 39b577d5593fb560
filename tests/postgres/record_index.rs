//! A record index spares reading a table only while the server shows that nothing else has changed it.

use itertools::Itertools;

use super::site;
use crate::support::counts;
use crate::warehouse::record_index::{INDEXED, what_was_read};

#[test]
fn every_kind_of_edit_by_hand_is_noticed_and_repaired() {
    let (site, database) = site(
        "create type mood as enum ('calm', 'wild');
         create table item (id int, a text, b text, m mood, primary key (id)) partition by range (id);
         create table low partition of item for values from (0) to (10);
         create table high partition of item for values from (10) to (20);
         create table spare (like item); insert into spare values (11, 'other', 'y', 'wild')",
        "item: {key: [id], algorithm: fingerprint}",
    );
    site.export("item", "id,a,b,m\n1,x,y,calm\n2,x,y,calm\n11,x,y,wild\n");
    site.run(1, &[]).success();
    let edits = [
        ("update item set a = 'edited' where id = 1", [0, 1, 0]),
        ("delete from item where id = 2", [1, 0, 0]),
        ("delete from item where id = 2; insert into item values (3, 'x', 'y', 'calm')", [1, 0, 1]),
        ("begin; savepoint s; update item set b = 'edited' where id = 2; release s; commit", [0, 1, 0]),
        ("alter table item rename a to c; alter table item rename b to a; alter table item rename c to b", [0, 3, 0]),
        ("alter type mood rename value 'calm' to 'tame'; alter type mood add value 'calm'", [0, 2, 0]),
        ("alter table item detach partition high; alter table spare alter id set not null;
          alter table spare rename a to c; alter table spare rename b to a; alter table spare rename c to b;
          alter table item attach partition spare for values from (10) to (20)", [0, 1, 0]),
        ("truncate item", [3, 0, 0]),
        // Freezing changes no row.
        ("vacuum (freeze) item", [0, 0, 0]),
    ];
    for (edit, repaired) in edits {
        database.execute(edit);
        let report = site.run(1, &["--allow-stale"]).json();
        assert_eq!(counts(&report["tables"]["item"]), repaired, "{edit}");
        let rows = database.rows("select id, a, b, m from item");
        assert_eq!(rows, ["11|x|y|wild", "1|x|y|calm", "2|x|y|calm"], "{edit}");
    }
}

#[test]
fn keys_of_any_spelling_and_sources_of_any_format_are_indexed() {
    let (site, database) = site("", "item: {key: [name, day], algorithm: fingerprint}");
    let export = |night: usize| {
        let names = [r#"a\"b"#, r"c\\d", "{e,f}", "NULL", "it's", " g "].iter().enumerate();
        let row = |(at, name)| {
            format!("{{\"name\": \"{name}\", \"day\": \"2031-01-02\", \"n\": {}}}\n", night * at)
        };
        site.sandbox.write("exports/item.jsonl", names.map(row).join(""));
    };
    for night in 1..=3 {
        export(night);
        let report = site.run(night, &[]).json();
        assert_eq!(what_was_read(&report) == INDEXED, night > 1);
        assert_eq!(database.rows("select sum(n) from item"), [(15 * night).to_string()]);
    }
}

#[test]
fn a_second_spelling_of_an_unchanged_key_is_a_duplicate() {
    let (site, _) =
        site("create table item (id uuid primary key, a text)", "item: {algorithm: fingerprint}");
    let key = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11";
    site.load(1, &format!("id,a\n{key},x\n"));
    site.export("item", &format!("id,a\n{key},x\n{},y\n", key.to_lowercase()));
    site.run(2, &[]).refused(&["duplicate key"]);
}

#[test]
fn a_repeated_export_with_a_long_record_passes_the_reference_guard() {
    let (site, _) =
        site("", "item: {key: [id], algorithm: fingerprint, references: {parent: item}}");
    // A cell of many lines lies across a boundary between splits, where no sample looks.
    let cell = |id| if id == 16_000 { "1,1,x\n".repeat(800_000) } else { "x".repeat(500) };
    let rows = (0..40_000).map(|id| format!("{id},0,\"{}\"\n", cell(id)));
    let export = format!("id,parent,text\n{}", rows.format(""));
    assert_eq!(site.load(1, &export), [40_000, 0, 0]);
    assert_eq!(site.load(2, &export), [0, 0, 0]);
}
