//! An erased person is in no byte that Lockstep stored, and does not come back.

use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::faults::crashes;
use super::{Maker, Site, files_below};
use crate::support::{Database, Finished, Sandbox, counts, output_of};

/// The person's key, and parts of their other values. The key and the date are their columns' bounds.
const TRACES: [&str; 3] = ["987650042", "zq-", "1901-02-03"];
const KEY: &str = "id=987650042";
const TABLES: &str = "person: {key: [id], history: all, previous: [mail], surrogate_key: sk}, \
    sale: {key: [id], references: {person: person}}, line: {key: [id], references: {sale: sale}}";

/// The files outside `exports`, and the database, that hold any of `traces`. Parquet is decoded.
pub fn holders(sandbox: &Sandbox, warehouse: &str, traces: &[&str]) -> Vec<String> {
    let content = |path: &String| {
        let mut text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        if let Ok(reader) = SerializedFileReader::try_from(Path::new(path)) {
            text.extend(reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()));
        }
        (path.clone(), text)
    };
    let files = files_below(sandbox.root());
    let mut all: Vec<_> =
        files.iter().filter(|it| !it.contains("/exports/")).map(content).collect();
    if warehouse.starts_with("postgres:") {
        let database = Database { url: warehouse.to_owned() }.as_admin();
        let dump = output_of(&mut database.dump());
        // Merged events are Parquet, which the dump spells in hexadecimal.
        for (nth, digits) in dump.split(r"\\x").skip(1).enumerate() {
            let pairs = digits.as_bytes().chunks(2).map(|it| str::from_utf8(it).ok());
            let bytes = pairs.map_while(|it| u8::from_str_radix(it?, 16).ok());
            let file = sandbox.write(&format!("exports/dumped/{nth}"), bytes.collect::<Vec<_>>());
            all.push(content(&file.display().to_string()));
        }
        all.push(("the dump".to_owned(), dump));
        all.push(("pg_stats".to_owned(), database.rows("select s from pg_stats s").concat()));
    }
    all.retain(|(_, text)| traces.iter().any(|trace| text.contains(trace)));
    all.into_iter().map(|(place, _)| place).collect()
}

impl Site {
    fn erase(&self, table: &str, flags: &[&str]) -> Finished {
        self.sandbox.run(&[&["erase", "plan.yaml", table, "--json"], flags].concat())
    }

    #[track_caller]
    fn assert_forgotten(&self) {
        assert_eq!(holders(&self.sandbox, &self.warehouse, &TRACES), [""; 0]);
    }

    /// Both people change every night, and the second buys something new.
    fn export_night(&self, day: usize) {
        let people = format!("7,keep{day},1990-01-01\n987650042,zq-{day},1901-02-03\n");
        self.export("person", &format!("id,mail,born\n{people}"));
        let rows = |row: fn(usize) -> String| (1..=day).map(row).collect::<String>();
        let sales = rows(|it| format!("1{it},987650042,zq-street\n"));
        self.export("sale", &format!("id,person,address\n1,7,home{day}\n{sales}"));
        let lines = rows(|it| format!("2{it},1{it},zq-gift\n"));
        self.export("line", &format!("id,sale,note\n1,1,tea\n{lines}"));
    }
}

fn after_nights(maker: Maker, nights: usize) -> Site {
    let site = Site::new(maker, TABLES);
    for day in 1..=nights {
        site.export_night(day);
        site.run(day, &[]).success();
    }
    site
}

pub fn an_erased_person_is_in_no_stored_byte_and_stays_out(maker: Maker) {
    let site = after_nights(maker, 3);
    let repeated = "id,mail,born\n7,keep,1990-01-01\n".to_owned() + &"987650042,zq-4,\n".repeat(2);
    site.export("person", &repeated);
    site.run(4, &[]).refused(&["duplicate key id = 987650042"]);
    site.export_night(4);
    assert!(crashes(site.command(4, &[]), 1));

    site.erase("person", &["--key", KEY]).refused(&["sale: 3 rows refer", "--cascade"]);
    site.erase("person", &["--key", "mail=zq-3"]).refused(&["by the key (id)"]);
    site.erase("person", &["--key", "id=zq-3"]).refused(&["is no integer"]);
    site.erase("persons", &["--key", KEY]).refused(&["did you mean `person`"]);
    for flags in [&["--dry-run"][..], &[]] {
        assert_eq!(site.lines("select count(*) from person"), ["6"]);
        assert_ne!(holders(&site.sandbox, &site.warehouse, &TRACES), [""; 0]);
        let report = site.erase("person", &[&["--key", KEY, "--cascade"], flags].concat()).json();
        let deleted = ["person", "sale", "line"].map(|table| counts(&report["tables"][table])[2]);
        assert_eq!(deleted, [1, 3, 3]);
    }
    site.assert_forgotten();
    let ledger = site.sandbox.json(&["ledger", &site.warehouse]);
    let newest = &ledger["runs"][0];
    assert_eq!((&newest["number"], &newest["action"]), (&json!(4), &json!({"kind": "erase"})));

    // The past reads as if the person had never been loaded, and can still be undone.
    assert_eq!(site.rows("person", &["--run", "2"]).len(), 2);
    assert_eq!(site.rows("line", &["--run", "1"]).len(), 1);
    site.undo().success();
    assert_eq!(site.lines("select id, mail from person"), ["7|keep1", "7|keep2"]);
    assert_eq!(site.lines("select * from sale"), ["1|7|home2"]);

    let tables = &site.run(4, &[]).json()["tables"];
    assert_eq!(
        ["person", "sale", "line"].map(|it| counts(&tables[it])),
        [[0, 1, 0], [0, 1, 0], [0; 3]]
    );
    assert_eq!(tables["person"]["notes"], json!(["kept out 1 row of erased keys"]));
    assert_eq!(tables["line"]["notes"], json!(["kept out 4 rows of erased keys"]));
    site.export("person", &repeated);
    site.run(5, &[]).refused(&["an erased key is repeated", "line 3"]);
    // The source may drop the person before their sales, and give them another's sale.
    site.export("person", "id,mail,born\n7,keep4,1990-01-01\n");
    site.export(
        "sale",
        "id,person,address\n1,987650042,zq-street\n11,987650042,zq-street\n2,7,a\n",
    );
    site.export("line", "id,sale,note\n3,2,tea\n");
    assert_eq!(counts(&site.run(5, &["--allow-deletes"]).json()["tables"]["sale"]), [1, 0, 1]);
    site.assert_forgotten();
    site.assert_tidy();
}

pub fn a_person_whom_the_source_has_deleted_is_erased_from_earlier_runs(maker: Maker) {
    let site = after_nights(maker, 1);
    site.export("person", "id,mail,born\n7,keep1,1990-01-01\n");
    site.export("sale", "id,person,address\n1,7,home1\n");
    site.export("line", "id,sale,note\n1,1,tea\n");
    site.run(2, &[]).success();
    site.erase("person", &["--key", KEY]).success();
    site.assert_forgotten();
    // Nothing is left of the second night's changes.
    site.undo().success();
    assert_eq!(site.lines("select * from line"), ["1|1|tea"]);
    site.undo().success();
    assert_eq!(site.lines("select count(*) from person"), ["0"]);
}

pub fn a_killed_erasure_is_finished_by_the_next_command(maker: Maker) {
    let mut committed = Vec::new();
    let mut site = after_nights(maker, 2);
    for step in 1.. {
        let erase = ["erase", "plan.yaml", "person", "--key", KEY, "--cascade"];
        if !crashes(site.sandbox.command(&erase), step) {
            break;
        }
        if step % 2 == 0 {
            site.run(3, &["--dry-run"]).success();
        }
        let sizes = "select (select count(*) from person) as a, (select count(*) from line) as b";
        let seen = site.lines(sizes);
        assert!(seen == ["4|3"] || seen == ["2|1"], "after step {step}: {seen:?}");
        committed.push(seen == ["2|1"]);
        if seen == ["2|1"] {
            site.assert_forgotten();
            site = after_nights(maker, 2);
        }
    }
    site.assert_forgotten();
    assert!(committed.contains(&false) && committed.contains(&true), "{committed:?}");
}

pub fn keys_are_erased_in_every_name_and_type_that_they_had(maker: Maker) {
    let site = Site::new(maker, "item: {key: [day, code], deletes: soft}");
    // So many rows have fingerprints, and a change set that stays a table.
    let others: String = (0..33_000).map(|code| format!("2001-01-01,{code},a\n")).collect();
    let night = |header: &str, own: &str| format!("{header}\n{others}1901-02-03,{own}\n");
    site.load(1, &night("day,code,v", "987650042,zq-1"));
    site.plan("item: {key: [day, id], deletes: soft, renamed_from: {id: code}, types: {id: 'decimal(12,1)'}}");
    assert_eq!(site.load(2, &night("day,id,v", "987650042.0,zq-2")), [0, 1, 0]);

    site.export("keys", "id,DAY\n0987650042,1901-02-03\n5,2001-01-01\n6,2002-02-02\n");
    let report = site.erase("item", &["--keys", "exports/keys.csv"]).json();
    assert_eq!(counts(&report["tables"]["item"]), [0, 0, 2]);
    site.assert_forgotten();
    assert_eq!(site.load(3, &night("day,id,v", "987650042,zq-3")), [0; 3]);
    assert_eq!(site.lines("select count(*) from item"), ["32999"]);
    let past = ["query", &site.warehouse, "select count(code) as n from item", "--run", "1"];
    assert_eq!(site.sandbox.json(&past)["rows"][0]["n"], 32_999);
}

pub fn the_events_of_an_erased_key_go_too(maker: Maker) {
    let site = Site::new(maker, "");
    let nodes = "{orders: {op: events, stream: orders, columns: {who: integer, id: text, n: integer}}, \
        named: {op: project, input: orders, columns: {id: who, share: 12 / n}}, \
        total: {op: aggregate, input: named, by: [id], set: {share: sum(share)}}}";
    let plan = "tables: {person: {input: total, key: id}}";
    site.sandbox
        .write("plan.yaml", format!("warehouse: '{}'\nnodes: {nodes}\n{plan}", site.warehouse));
    let push = |id: &str, who: u32, n: u32| {
        site.sandbox.write("exports/e.jsonl", json!({"id": id, "who": who, "n": n}).to_string());
        site.sandbox.json(&["push", "plan.yaml", "orders", "exports/e.jsonl"]);
    };
    // Eight pushes are merged, and the rest stay single.
    for nth in 0..5 {
        push(&format!("zq-{nth}"), 987_650_042, nth);
        push(&format!("keep-{nth}"), 7, nth);
    }
    let notes = |day| site.run(day, &[]).json()["tables"]["person"]["notes"].to_string();
    assert!(notes(1).contains("event `zq-0`"));

    site.erase("person", &["--key", KEY]).success();
    site.assert_forgotten();
    push("zq-1", 987_650_042, 1);
    push("zq-9", 987_650_042, 1);
    push("keep-9", 7, 1);
    assert!(notes(2).contains("event `keep-0`"));
    assert_eq!(site.lines("select * from person"), ["7|37"]);
    site.assert_forgotten();
}

pub fn facts_go_with_their_member_and_no_repair_brings_them_back(maker: Maker) {
    let site = Site::new(
        maker,
        "person: {key: id, history: all, surrogate_key: sk}, sale: {input: facts, key: id}",
    );
    let nodes = "nodes: {old: {op: read}, \
        new: {op: events, stream: new, columns: {id: integer, who: integer, day: date, note: text}}, \
        sales: {op: union, input: [old, new]}, \
        keyed: {op: surrogate_key, input: sales, table: person, on: {who: id}, at: day}, \
        facts: {op: project, input: keyed, drop: [who]}}";
    site.sandbox.write("plan.yaml", site.sandbox.read("plan.yaml") + nodes);
    site.export("old", "id,who,day,note\n1,7,2031-01-02,a\n2,987650042,2031-01-01,zq-gift\n");
    let night = |day: usize, flags: &[&str]| {
        site.export("person", &format!("id,mail\n7,keep{day}\n987650042,zq-{day}\n"));
        let sale = json!({"id": 10 + day, "who": 987_650_042, "note": "zq-gift"});
        site.sandbox.write("exports/new.jsonl", sale.to_string());
        site.sandbox.json(&["push", "plan.yaml", "new", "exports/new.jsonl"]);
        site.run(day, flags).success();
    };
    night(1, &[]);
    night(3, &[]);
    site.erase("person", &["--key", KEY]).refused(&["sale: 3 rows refer"]);
    site.erase("person", &["--key", KEY, "--cascade"]).success();
    site.assert_forgotten();
    night(4, &[]);
    night(2, &["--restate"]);
    site.sandbox.json(&["undo", "plan.yaml", "--run", "2"]);
    assert_eq!(site.lines("select mail from person"), ["keep1", "keep2", "keep4"]);
    assert_eq!(
        site.lines("select sale.id, mail from sale left join person using (sk)"),
        ["1|keep2"]
    );
    site.assert_forgotten();
}

pub fn rows_that_were_set_aside_go_too(maker: Maker) {
    let tables = "person: {key: id, BAD}, sale: {key: id, references: {person: person}, BAD}";
    let with_bad_rows = tables.replace("BAD", "bad_rows: {to: bad, max: 9}");
    let site = Site::new(maker, &with_bad_rows);
    let night = |day: usize, people: &str, sales: &str| {
        site.export("person", &format!("name,id,n\nann,7,1\nbob,8,1\n{people}"));
        site.export("sale", &format!("id,person,n\n1,7,1\n{sales}"));
        site.run(day, &[]).success();
    };
    night(1, "zq-1,987650042,1\n", "");
    let people = "zq-2,987650042,x\nzq-3, J,987650042,1\ncy,9,x\n";
    let sales = "2,987650042,zq-4\n3,987650042\n4,7,x\n";
    night(2, people, sales);
    assert_eq!(site.lines("select count(*) from bad"), ["6"]);

    // The table is found though the plan has stopped naming it.
    site.plan(&tables.replace(", BAD", ""));
    let report = site.erase("person", &["--key", KEY]).json();
    assert_eq!(counts(&report["tables"]["bad"]), [0, 0, 4]);
    site.assert_forgotten();
    site.plan(&with_bad_rows);
    night(3, people, sales);
    assert_eq!(site.lines("select text from bad"), ["4,7,x", "cy,9,x"]);
    site.assert_forgotten();
}

pub fn a_masked_key_is_erased_by_its_plain_value(maker: Maker) {
    let tables = "person: {key: mail, mask: [mail]}, \
        visit: {keyless: true, mask: [who], references: {who: person}}";
    let mut site = Site::new(maker, tables);
    site.sandbox.set("LOCKSTEP_MASK_KEY", "a key that is long enough");
    site.export("person", "mail,name\na@b,ann\nc@d,zq-name\ne@f,eve\n");
    site.export("visit", "who,page\na@b,home\nc@d,zq-page\nc@d,zq-page\n");
    site.run(1, &[]).success();
    let report = site.erase("person", &["--key", "mail=c@d", "--cascade"]).json();
    assert_eq!(counts(&report["tables"]["visit"]), [0, 0, 2]);
    let hash = &site.lines("select mail from person where name = 'eve'")[0];
    site.erase("person", &["--key", &format!("mail={hash}")]).success();
    site.run(2, &[]).success();
    assert_eq!(site.lines("select name from person"), ["ann"]);
    site.assert_forgotten();
}
