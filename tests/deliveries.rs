//! How exports arrive: zipped, dated, or not at all. And what `sync` and `init` make of a folder.

use std::io::{Cursor, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Sandbox, counts};
use crate::warehouse::{Site, files_below};

fn site(tables: &str) -> Site {
    Site::new(|_| "warehouse".to_owned(), tables)
}

fn zipped(members: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn run(site: &Site) -> Value {
    site.sandbox.json(&["run", "plan.yaml"])
}

#[test]
fn dates_load_once_each_oldest_first_and_together() {
    let site = site(
        "item: {key: [id], history: all, from: 'item_{date}.csv'}, shelf: {key: [id]}, \
         sale: {key: [id], history: all, from: '{date}-sale', references: {item: item}}",
    );
    let deliver = |day: u32, tables: &[&str]| {
        let item = (format!("item_2031-01-0{day}"), format!("id,v\n0,{day}\n{day},0\n"));
        let sale = (format!("2031010{day}-sale"), format!("id,item\n1,{day}\n"));
        let chosen =
            [item, sale].into_iter().filter(|it| tables.iter().any(|name| it.0.contains(name)));
        chosen.for_each(|(name, text)| site.export(&name, &text));
    };
    site.export("shelf", "id\n1\n");
    [3, 1, 2].into_iter().for_each(|day| deliver(day, &["item", "sale"]));
    let report = run(&site);
    assert_eq!(counts(&report["tables"]["sale"]), [1, 2, 0]);
    assert_eq!(report["earlier_runs"][1]["delivery_date"], "2031-01-02T00:00:00Z");
    let history = "select item, _valid_from from sale";
    assert_eq!(site.lines(history), ["1|day 1", "2|day 2", "3|day 3"]);
    assert_eq!(counts(&run(&site)["tables"]["sale"]), [0, 0, 0]);

    deliver(4, &["item"]);
    site.sandbox.run(&["run", "plan.yaml"]).refused(&[
        "table sale",
        "2031-01-04-sale",
        "`missing:`",
    ]);
    deliver(4, &["sale"]);
    assert_eq!(counts(&run(&site)["tables"]["item"]), [1, 1, 1]);
    site.export("item_20310104", "id,v\n");
    site.sandbox.run(&["run", "plan.yaml"]).refused(&["the same date"]);
}

#[test]
fn a_late_date_is_refused_until_it_is_restated() {
    let dated = "from: 'item_{date}.csv', bad_rows: {to: bad, max: 1}";
    let site =
        site(&format!("item: {{key: [id], history: all, {dated}}}, plain: {{key: [id], {dated}}}"));
    let deliver = |day, two| {
        site.export(&format!("item_2031-01-0{day}"), &format!("id,v\n1,{day}\n2,{two}\n"))
    };
    [2, 4].into_iter().for_each(|day| deliver(day, "7"));
    run(&site);
    [(1, "7"), (3, "oops"), (5, "7")].into_iter().for_each(|(day, two)| deliver(day, two));
    site.sandbox
        .run(&["run", "plan.yaml"])
        .refused(&["item_2031-01-01.csv has come late", "--restate"]);
    site.sandbox.json(&["run", "plan.yaml", "--restate"]);
    let versions = ["1|day 1", "2|day 2", "3|day 3", "4|day 4", "5|day 5", "7|day 1"];
    assert_eq!(site.lines("select v, _valid_from from item"), versions);
    assert_eq!(site.lines("select v from plain"), ["5", "7"]);
    assert_eq!(site.lines("select count(*), min(as_of) from bad"), ["2|day 3"]);
    assert_eq!(run(&site)["entry"], Value::Null);

    site.sandbox.json(&["undo", "plan.yaml", "--run", "4"]);
    assert_eq!(site.lines("select v from item"), ["1", "2", "4", "5", "7"]);
}

#[test]
fn a_missing_export_may_be_skipped_and_its_references_still_hold() {
    let site =
        site("city: {key: [id], missing: skip}, item: {key: [id], references: {city: city}}");
    site.export("city", "id\n1\n");
    site.load(1, "id,city\n1,1\n");
    std::fs::remove_file(site.sandbox.path("exports/city.csv")).unwrap();
    site.export("item", "id,city\n1,1\n2,1\n");
    let report = site.run(2, &[]).json();
    assert_eq!(
        report["tables"]["city"]["notes"],
        json!(["its export is not there, so it stays as it is"])
    );
    assert_eq!(site.lines("select count(*) from city, item"), ["2"]);
    site.export("item", "id,city\n1,1\n2,9\n");
    site.run(3, &[]).refused(&["no parent in city"]);
}

#[test]
fn a_run_with_nothing_new_leaves_nothing_to_undo() {
    let site = site("item: {key: [id], from: 'item_{date}'}");
    site.export("item_2031-01-01T06-30", "id\n1\n");
    assert_eq!(run(&site)["entry"], 1);
    assert_eq!(run(&site)["entry"], Value::Null);
    assert_eq!(site.undo().json()["undone"], 1);
    assert_eq!(run(&site)["delivery_date"], "2031-01-01T06:30:00Z");
}

#[test]
fn a_schedule_works_off_a_backlog_of_dates() {
    let site = site("item: {key: [id], history: all, from: 'item_{date}.csv'}");
    site.sandbox
        .write("plan.yaml", site.sandbox.read("plan.yaml") + "objectives: {freshness: 1h}\n");
    (1..=3)
        .for_each(|day| site.export(&format!("item_2031-01-0{day}"), &format!("id,v\n1,{day}\n")));
    let mut command = site.sandbox.command(&["run", "plan.yaml", "--watch", "--json"]);
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let runs =
        serde_json::Deserializer::from_reader(watcher.stdout.take().unwrap()).into_iter::<Value>();
    let waiting: Vec<_> =
        runs.take(3).map(|run| run.unwrap()["waiting_deliveries"].clone()).collect();
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    assert_eq!(waiting, [2, 1, 0]);
}

#[test]
fn sync_finds_tables_in_archives_and_series_and_names_the_rest() {
    let site = site("");
    let sandbox = &site.sandbox;
    let parts =
        [("a/part-0.csv", "id\n1\n"), ("a/part-1.csv", "id\n2\n"), ("__MACOSX/._x.csv", "?")];
    sandbox.write("exports/parts.zip", zipped(&parts));
    sandbox.write(
        "exports/both.zip",
        zipped(&[("../../crate.csv", "id\n1\n"), ("/bin.csv", "id\n1\n"), ("read.me", "")]),
    );
    for day in 1..=2 {
        let (name, text) = (format!("2031010{day}"), format!("id,v\n1,{day}\n"));
        let members = [format!("shelf_{name}.csv"), "rack.csv".to_owned()];
        sandbox.write(
            &format!("exports/erp_{name}.zip"),
            zipped(&[(&members[0], &text), (&members[1], &text)]),
        );
        sandbox.write(&format!("exports/log_{name}.txt"), &text);
    }
    let sync = |flags: &[&str]| {
        sandbox.run(&[&["sync", "exports", "warehouse", "--history"], flags].concat())
    };
    let done = sync(&[]);
    let left_out = "left out both.zip/read.me, log_20310101.txt, log_20310102.txt";
    assert!(
        done.stderr.contains(left_out) && done.stderr.contains("--format 'log=csv'"),
        "{done:?}"
    );
    sync(&["--format", "log=csv"]).success();
    let rows = ["parts", "crate", "bin", "shelf", "rack", "log"]
        .map(|it| format!("(select count(*) from {it}) as n_{it}"));
    assert_eq!(site.lines(&format!("select {}", rows.join(", "))), ["2|1|1|2|2|2"]);
    assert!(!files_below(sandbox.root()).iter().any(|file| file.ends_with("crate.csv")));
}

#[test]
fn an_archive_is_refused_if_it_is_damaged_too_large_or_of_several_tables() {
    let sandbox = Sandbox::new();
    let refused = |bytes: Vec<u8>, words: &[&str]| {
        sandbox.write("item.zip", bytes);
        sandbox.run(&["diff", "item.zip", "item.zip", "-k", "id"]).refused(words)
    };
    let whole = zipped(&[("item.csv", "id\n1\n")]);
    let directory = whole.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    let with = |at: usize, bytes: &[u8]| {
        let mut changed = whole.clone();
        changed[directory + at..][..bytes.len()].copy_from_slice(bytes);
        changed
    };
    refused(whole[..directory].to_vec(), &["item.zip", "damaged"]);
    refused(with(16, b"!"), &["item.zip/item.csv", "damaged"]);
    refused(with(24, &(3_u32 << 30).to_le_bytes()), &["unpacks to more than the limit"]);
    let names: Vec<_> = (0..10_001).map(|number| format!("{number}.csv")).collect();
    refused(zipped(&names.iter().map(|it| (&**it, "")).collect::<Vec<_>>()), &["10000 members"]);
    refused(
        zipped(&[("a.csv", "id,v\n1,2\n"), ("b.csv", "id,w\n2,2\n")]),
        &["several tables", "item.zip/b.csv"],
    );
    sandbox.run(&["diff", "item.zip/a.csv", "item.zip/a", "-k", "id", "--exit-code"]).success();
}

#[test]
fn sync_goes_keyless_only_where_no_column_is_named_like_a_key() {
    let site = site("");
    let sync = || site.sandbox.run(&["sync", "exports", "warehouse"]);
    site.export("item", "item_id,name\n1,cog\n1,cam\n");
    sync().refused(&["duplicate key item_id = 1"]);
    site.export("item", "who,paid\nann,5\nann,5\n");
    assert!(sync().stderr.contains("item is keyless"));
    site.export("item", "who,paid\nann,5\nbob,5\n");
    assert!(sync().success().contains("Committed 2 changes"));
}

#[test]
fn a_hint_gives_a_flag_that_the_same_command_takes() {
    let site = site("");
    let sync =
        |flags: &[&str]| site.sandbox.run(&[&["sync", "exports", "warehouse"], flags].concat());
    site.export("other", "id\n1\n");
    site.export("item", "id,v,w\n1,2,3\n");
    sync(&[]).success();
    site.export("item", "id,v\n1,two\n");
    sync(&[]).refused(&["--allow-missing-columns"]);
    sync(&["--allow-missing-columns=item"]).refused(&["--type 'item.v=text'"]);
    sync(&["--allow-missing-columns=item", "--type", "item.v=text"]).success();
}

#[test]
fn what_init_found_can_be_pinned() {
    let site = site("");
    site.export(
        "item",
        "Stock of May\n\nid;price;due\n1;1.050,50;26/01/2031\n2;3,00;\nTotal;1.053,50;\n",
    );
    let plan = site.sandbox.run(&["init", "exports"]).success();
    let found = [
        "header: 3",
        "footer: 1",
        "delimiter: \";\"",
        "decimal: \",\"",
        "thousands: .",
        "date_format: \"%d/%m/%Y\"",
        "price: \"decimal(18,2)\"",
    ];
    assert!(found.iter().all(|setting| plan.contains(setting)), "{plan}");
    site.sandbox.write("plan.yaml", plan.replace("    # ", "    "));
    run(&site);
    assert_eq!(site.lines("select * from item"), ["1|1050.5|2031-01-26", "2|3|"]);
}

#[test]
fn expressions_have_md5_and_sha256() {
    let site = site("item: {key: [id], where: \"md5(v) <> ''\"}");
    site.load(1, "id,v\n1,abc\n2,\n");
    let digests = "900150983cd24fb0d6963f7d28e17f72|ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(site.lines("select md5(v), sha256(v) from item"), [digests, "|"]);
    let flow = "nodes:\n  rows: {op: read, from: item.csv}\n  hashed: {op: function, input: rows, set: {v: md5(v)}}\n";
    site.plan("hash: {key: [id], input: hashed}");
    site.sandbox.write("plan.yaml", site.sandbox.read("plan.yaml") + flow);
    run(&site);
    assert_eq!(site.lines("select v from hash where id = 1"), [&digests[..32]]);
}

#[test]
fn the_order_of_day_and_month_in_names_is_shown_or_said() {
    let site = site("item: {key: [id]}");
    let deliver = |date: &str| site.export(&format!("item_{date}"), &format!("id,v\n1,{date}x\n"));
    let sync = |warehouse: &str, flags: &[&str]| {
        site.sandbox.run(&[&["sync", "exports", warehouse, "--json"], flags].concat())
    };
    deliver("02-01-2031");
    sync("said", &[]).refused(&["item_02-01-2031.csv", "day or the month", "--date-format"]);
    let said = sync("said", &["--date-format", "%d/%m/%Y"]).json();
    assert_eq!(said["delivery_date"], "2031-01-02T00:00:00Z");
    deliver("03012031");
    assert_eq!(sync("said", &[]).json()["delivery_date"], "2031-01-03T00:00:00Z");
    deliver("01_31_2031");
    sync("said", &[]).refused(&["day or the month", "disagrees"]);
    let shown = sync("shown", &[]).json();
    assert_eq!(shown["earlier_runs"][1]["delivery_date"], "2031-02-01T00:00:00Z");
    assert_eq!(counts(&shown["tables"]["item"]), [1, 2, 0]);
}

#[test]
fn sync_keeps_the_flags_whose_loss_nothing_would_show() {
    let site = site("item: {key: [id]}");
    let sync = |flags: &[&str]| {
        site.sandbox.run(&[&["sync", "exports", "warehouse", "--json"], flags].concat())
    };
    let changes = |flags: &[&str]| counts(&sync(flags).json()["tables"]["item"]);
    site.export("item", "id\tv\tssn\n1\ta\\\\b\thush\n2\t\\N\thush\n");
    sync(&[]).refused(&["line 2", "--escape none"]);
    assert_eq!(changes(&["--escape", "\\", "--exclude", "ssn"]), [2, 0, 0]);
    for _ in 0..2 {
        assert_eq!(changes(&[]), [0, 0, 0]);
    }
    assert_eq!(site.lines("select * from item"), [r"1|a\b", "2|"]);
    assert_eq!(changes(&["--escape", "none", "--columns", "id,v,ssn"]), [0, 2, 0]);
    assert_eq!(site.lines("select * from item"), [r"1|a\\b|hush", r"2|\N|hush"]);
}
