//! A load reads only the records that changed, and its index never decides a result.

use fastrand::Rng;
use itertools::Itertools;

use super::faults::crashes;
use super::{Maker, Site, files_below, sorted};
use crate::support::{Database, counts};

const SAME: &str = "the export is the same as the last";
pub const INDEXED: &str = "the last export's records are indexed";
/// Asking for `fingerprint` gives even a small table an index.
const ITEM: &str = "item: {key: [id], history: all, algorithm: fingerprint}";
const CURRENT: &str = "select id, n from item where _valid_to is null";

/// Forty rows, of which the first `changed` have another value.
fn night(changed: usize) -> String {
    let rows = (0..40).map(|id| format!("{id},{}\n", if id < changed { changed } else { 0 }));
    format!("id,n\n{}", rows.format(""))
}

fn lines(csv: &str) -> Vec<String> {
    sorted(csv.lines().skip(1).map(|line| line.replace(',', "|")))
}

/// The reason that a run gives for not reading every row, or `all`.
pub fn what_was_read(report: &serde_json::Value) -> &'static str {
    let stages = report["stages"].as_array().unwrap();
    let is_given = |reason: &&str| stages.iter().any(|stage| stage["reason"] == *reason);
    [SAME, INDEXED].into_iter().find(is_given).unwrap_or("all")
}

impl Site {
    /// Loads `item`, and gives its counts and whether the index spared reading every row.
    #[track_caller]
    fn indexed_load(&self, day: usize, csv: &str) -> ([u64; 3], &'static str) {
        self.export("item", csv);
        let report = self.run(day, &["--allow-stale", "--allow-deletes"]).json();
        (counts(&report["tables"]["item"]), what_was_read(&report))
    }

    fn database(&self) -> Option<Database> {
        self.warehouse.starts_with("postgres:").then(|| Database { url: self.warehouse.clone() })
    }

    /// The paths or names of the index files, sorted.
    fn index_files(&self) -> Vec<String> {
        match self.database() {
            Some(database) => database.rows(
                "select oid::regclass from pg_class where relname ~ '^index_[0-9]' and relkind = 'r' order by relname",
            ),
            None => files_below(format!("{}/_lockstep/index", self.warehouse).as_ref()),
        }
    }

    /// Flips one bit of an index file, at that share of its length.
    fn damage(&self, file: &str, share: f64) {
        let Some(database) = self.database() else {
            let mut bytes = std::fs::read(file).unwrap();
            let at = (bytes.len() as f64 * share) as usize;
            bytes[at] ^= 1;
            return std::fs::write(file, bytes).unwrap();
        };
        let at = format!("floor(length(bytes) * {share})::int");
        database.execute(&format!(
            "update {file} set bytes = set_byte(bytes, {at}, get_byte(bytes, {at}) # 1)"
        ));
    }
}

pub fn a_large_table_is_read_only_where_it_changed(maker: Maker) {
    const ROWS: usize = 70_000;
    let site = Site::new(maker, "item: {key: [id], history: all, surrogate_key: sk}");
    let export = |night: usize| {
        let rows = (night..ROWS + 2 * night)
            .map(|id| format!("{id},{}\n", night * usize::from(id % 1000 == 7)));
        format!("id,n\n{}", rows.format(""))
    };
    assert_eq!(site.indexed_load(1, &export(0)), ([ROWS as u64, 0, 0], "all"));
    assert_eq!(site.indexed_load(2, &export(1)), ([2, 70, 1], INDEXED));
    assert_eq!(site.indexed_load(3, &export(1)), ([0, 0, 0], SAME));
    site.export("item", &export(2));
    let report = site.run(4, &[]).json();
    let table = &report["tables"]["item"];
    assert_eq!((counts(table), &table["unchanged"]), ([2, 70, 1], &69_930.into()));
    assert_eq!(what_was_read(&report), INDEXED);
    let summary = "select count(distinct sk), max(sk), count(_valid_to), sum(n) from item";
    assert_eq!(site.lines(summary), ["70144|70144|142|210"]);
    site.assert_tidy();
}

pub fn an_export_is_known_by_its_content_and_its_settings(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.indexed_load(1, "id,n\n1,NA\n2,5\n3,x\n");
    // The file keeps its size and its time.
    let file = site.sandbox.path("exports/item.csv");
    let time = file.metadata().unwrap().modified().unwrap();
    site.export("item", "id,n\n1,NA\n2,6\n3,x\n");
    std::fs::File::options().write(true).open(&file).unwrap().set_modified(time).unwrap();
    assert_eq!(counts(&site.run(2, &[]).json()["tables"]["item"]), [0, 1, 0]);

    // Other bytes for the same rows are no change, and equal bytes under other settings are.
    assert_eq!(site.indexed_load(3, "id,n\n3,x\n1,\"NA\"\n2,6\n"), ([0, 0, 0], INDEXED));
    site.plan(&ITEM.replace("history", "null: NA, history"));
    assert_eq!(site.indexed_load(4, "id,n\n3,x\n1,NA\n2,6\n"), ([0, 1, 0], "all"));
    assert_eq!(site.indexed_load(5, "n,id\nx,3\nNA,1\n6,2\n").0, [0, 0, 0]);
    assert_eq!(site.indexed_load(6, "n,id\nx,3\nNA,1\n6,2\n"), ([0, 0, 0], SAME));

    // The same records under a header that swaps two columns are other rows.
    let site = Site::new(maker, ITEM);
    site.indexed_load(1, "id,a,b\n1,x,y\n");
    assert_eq!(site.indexed_load(2, "id,b,a\n1,x,y\n"), ([0, 1, 0], "all"));
}

pub fn no_guard_is_skipped_for_an_index(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.indexed_load(1, &night(0));
    assert_eq!(site.indexed_load(2, &night(15)), ([0, 15, 0], INDEXED));
    let refusals = [
        (night(15) + "39,0\n", "duplicate key id = 39"),
        (night(15).replace("20,0", "20,many"), "line 22"),
        (night(15).replace("20,0", "20,0,0"), "3 fields"),
        (night(15).lines().take(26).map(|line| format!("{line}\n")).collect(), "cut off"),
        (night(0), "stale"),
    ];
    for (csv, words) in refusals {
        site.export("item", &csv);
        site.run(3, &[]).refused(&[words]);
    }
    assert_eq!(site.indexed_load(3, &night(15)), ([0, 0, 0], SAME));
    // A value that needs a wider type is found among the changed records too.
    assert_eq!(site.indexed_load(4, &night(15).replace("20,0", "20,0.5")).0, [0, 1, 0]);
}

pub fn an_index_does_not_outlive_its_rows(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.indexed_load(1, &night(0));
    site.indexed_load(2, &night(3));
    site.undo().success();
    assert_eq!(site.indexed_load(3, &night(3)).0, [0, 3, 0]);
    site.indexed_load(5, &night(4));

    // Taking the newest night out changes the current rows.
    site.export("item", &night(2));
    site.run(4, &["--restate"]).success();
    site.sandbox.run(&["undo", "plan.yaml", "--run", "5"]).success();
    assert_eq!(site.lines(CURRENT), lines(&night(2)));
    assert_eq!(site.indexed_load(6, &night(4)), ([0, 4, 0], "all"));

    site.sandbox.run(&["erase", "plan.yaml", "item", "--key", "id=30"]).success();
    assert_eq!(site.index_files(), [""; 0]);
    assert_eq!(site.indexed_load(7, &night(4)), ([0, 0, 0], "all"));
    assert_eq!(site.indexed_load(8, &night(5)), ([0, 5, 0], INDEXED));
    assert_eq!(site.lines(CURRENT), lines(&night(5).replace("30,0\n", "")));
}

pub fn a_damaged_or_missing_index_costs_only_time(maker: Maker) {
    let (site, mut random) = (Site::new(maker, ITEM), Rng::with_seed(1));
    // Each night lacks rows that the last had, so that no damaged key goes unused.
    let export = |day: usize| {
        let rows = (0..40)
            .filter(|id| id % 2 == 0 || day.is_multiple_of(2))
            .map(|id| format!("{id},{}\n", day * usize::from(id == day)));
        format!("id,n\n{}", rows.format(""))
    };
    site.indexed_load(1, &export(0));
    for day in 1..25 {
        let file = random.choice(site.index_files()).unwrap();
        match (day % 6, site.database()) {
            (0, Some(database)) => database.execute(&format!("truncate {file}")),
            (0, None) => std::fs::remove_file(file).unwrap(),
            _ => site.damage(&file, random.f64() * random.f64()),
        }
        site.indexed_load(day + 1, &export(day));
        assert_eq!(site.lines(CURRENT), lines(&export(day)), "night {day}");
    }
    assert_eq!(site.indexed_load(30, &export(25)).1, INDEXED);
}

pub fn a_kill_leaves_no_index_that_misleads(maker: Maker) {
    let site = Site::new(maker, ITEM);
    let night = |value: usize| night(0).replace("\n7,0", &format!("\n7,{value}"));
    site.indexed_load(1, &night(0));
    for step in 1.. {
        site.export("item", &night(2 * step));
        if !crashes(site.command(2 * step, &[]), step) {
            break;
        }
        assert_eq!(site.indexed_load(2 * step + 1, &night(2 * step + 1)).1, INDEXED, "step {step}");
        assert_eq!(site.lines(CURRENT), lines(&night(2 * step + 1)), "step {step}");
        let warehouse = site.open();
        let head = warehouse.head().unwrap().unwrap();
        assert_eq!(
            site.index_files().len(),
            head.tables["item"].index.as_ref().unwrap().file_names().len()
        );
    }
}
