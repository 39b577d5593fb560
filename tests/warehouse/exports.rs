//! An export that is not whole, or not new, is refused. Ordinary nights are not.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use itertools::Itertools;

use super::{Maker, Site};
use crate::support::{Sandbox, counts};

fn csv(rows: impl IntoIterator<Item = (usize, usize)>) -> String {
    rows.into_iter().fold("id,v\n".to_owned(), |all, (id, v)| all + &format!("{id},{v}\n"))
}

fn plain(ids: impl IntoIterator<Item = usize>) -> String {
    csv(ids.into_iter().map(|id| (id, 123_456)))
}

/// These guards are the same for every warehouse, so the long tests use the quickest.
fn in_a_folder(tables: &str) -> Site {
    Site::new(|_| "warehouse".to_owned(), tables)
}

pub fn an_export_that_is_not_whole_is_refused(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    let whole = plain(0..1000);
    site.load(1, &whole);
    let refused = |text: &str, words: &[&str]| {
        site.export("item", text);
        site.run(2, &[]).refused(&[&["table item", "item.csv", "--allow-deletes"], words].concat());
    };
    refused(&whole[..whole.len() - 4], &["cut off", "line end"]);
    refused(&format!("{whole}1000,12"), &["cut off", "line end"]);
    refused(&plain(0..989), &["cut off", "11 of 1000"]);
    refused(&plain((0..1000).filter(|id| id % 5 != 2)), &["not whole", "1000 rows to 800"]);
    assert_eq!(site.lines("select count(*), min(v) from item"), ["1000|123456"]);

    // An accepted night is a precedent.
    assert_eq!(counts(&site.run(2, &["--allow-deletes"]).json()["tables"]["item"]), [0, 0, 200]);
    assert_eq!(
        site.load(3, &plain((0..1000).filter(|id| id % 5 != 2 && id % 10 != 3))),
        [0, 0, 100]
    );
    site.plan("item: {key: [id], max_deletes: 60%}");
    assert_eq!(
        site.load(4, &plain((0..500).filter(|id| id % 5 != 2 && id % 10 != 3))),
        [0, 0, 350]
    );
}

pub fn an_export_that_came_before_is_refused(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], deletes: soft, ignore: [stamp]}");
    let night = |changed: Range<usize>, value: &str, stamp: usize| {
        let row =
            |id| format!("{id},{},{stamp}\n", if changed.contains(&id) { value } else { "1" });
        format!("id,v,stamp\n{}", (changed.start..100).map(row).join(""))
    };
    site.load(1, &night(0..0, "", 1));
    site.load(2, &night(3..20, "2", 2));
    site.load(3, &night(5..40, "2.5", 3));
    for old in [night(0..0, "", 1), night(3..20, "2", 2)] {
        let (header, rows) = old.split_once('\n').unwrap();
        site.export("item", &format!("{header}\n{}\n", rows.lines().rev().join("\n")));
        site.run(4, &[]).refused(&["table item", "item.csv", "stale", "--allow-stale"]);
    }
    site.run(4, &["--allow-stale"]).success();

    // A few rows may change back, unless the file is older than the last.
    site.load(5, &night(3..22, "2", 5));
    site.export("item", &night(3..20, "2", 2));
    let file = std::fs::File::options().write(true).open(site.sandbox.path("exports/item.csv"));
    file.unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    site.run(6, &[]).refused(&["stale", "older"]);
    assert_eq!(site.load(6, &night(3..20, "2", 6)), [0, 2, 0]);

    // What an undo took back may be loaded again.
    site.load(7, &night(3..90, "7", 7));
    site.undo().success();
    assert_eq!(site.load(7, &night(3..90, "7", 7)), [0, 87, 0]);
}

#[test]
fn a_folder_with_a_bad_part_is_refused() {
    let site = in_a_folder("item: {key: [id]}");
    let part = |n: usize| plain((n..1200).step_by(20));
    (0..20).for_each(|n| site.export(&format!("item/{n:02}"), &part(n)));
    site.run(1, &[]).success();
    let (name, path) = ("item/07", site.sandbox.path("exports/item/07.csv"));

    site.export(name, &plain((7..900).step_by(20)));
    site.run(2, &[]).refused(&["07.csv", "cut off"]);
    site.export(name, &part(7).replace("id,v", "id").replace(",123456", ""));
    site.run(2, &[]).refused(&["07.csv", "`v`"]);
    std::fs::remove_file(&path).unwrap();
    site.run(2, &[]).refused(&["19 of the last export's 20 parts", "--allow-deletes"]);
    std::os::unix::fs::symlink("nowhere.csv", &path).unwrap();
    site.run(2, &["--allow-deletes"]).refused(&["07.csv", "link"]);
    site.plan("item: {key: [id], from: 'exports/item/*.csv'}");
    site.run(2, &["--allow-deletes"]).refused(&["07.csv", "link"]);

    // A column that only the newer parts have is no loss, night after night.
    std::fs::remove_file(&path).unwrap();
    site.export(name, &part(7));
    site.export("item/20", "id,v,w\n5000,1,2\n");
    assert_eq!(counts(&site.run(2, &[]).json()["tables"]["item"]), [1, 0, 0]);
    assert_eq!(counts(&site.run(3, &[]).json()["tables"]["item"]), [0, 0, 0]);
}

#[test]
fn every_cut_that_loses_more_than_ten_rows_is_refused() {
    let site = in_a_folder("item: {key: [id]}");
    site.load(1, &plain((0..4000).step_by(10)));
    // Tonight has new rows among the old ones, so a short cut leaves the table no smaller.
    let whole = plain((0..4000).filter(|id| id % 10 == 0 || id % 100 == 55 && *id < 3500));
    let line_ends = whole.match_indices('\n').map(|(at, _)| at + 1).collect_vec();
    let (rng, last) = (&mut Rng::with_seed(7), line_ends[line_ends.len() - 12]);
    let anywhere = (0..20).map(|_| rng.usize(..=last)).collect_vec();
    let between_rows = (0..20).map(|_| line_ends[line_ends.len() - rng.usize(12..80)]);
    for cut in anywhere.into_iter().chain(between_rows).chain([last]) {
        site.export("item", &whole[..cut]);
        site.run(2, &[]).refused(&["table item"]);
    }
    assert_eq!(site.load(2, &whole), [35, 0, 0]);
}

/// Ten shapes of table, for a hundred nights each.
#[test]
fn a_thousand_ordinary_nights_raise_no_alarm() {
    let shapes = [
        "log",
        "newest_first",
        "window",
        "window_down",
        "churn",
        "shuffled",
        "flip",
        "queue",
        "days",
        "recut",
    ];
    let site = in_a_folder(&shapes.iter().map(|name| format!("{name}: {{key: [id]}}")).join(", "));
    let rng = &mut Rng::with_seed(1);
    let (mut starts, mut live) = (vec![0], (0..600).map(|id| (id, 0)).collect_vec());
    // A window of thirty days, whose days differ in size.
    (0..130).for_each(|day| starts.push(starts[day] + rng.usize(15..25)));
    let mut steady = vec![0];
    (0..130).for_each(|day| {
        steady.push(steady[day] + if day < 35 { rng.usize(26..36) } else { rng.usize(20..42) })
    });
    for night in 0..100 {
        live.retain(|_| rng.u8(..25) > 0);
        live.iter_mut().filter(|_| rng.u8(..20) == 0).for_each(|(_, v)| *v = night);
        live.extend((0..rng.usize(..50)).map(|n| (600 + 50 * night + n, night)));
        let mut shuffled = live.clone();
        rng.shuffle(&mut shuffled);
        site.export("log", &plain(0..starts[night + 1]));
        site.export("newest_first", &plain((0..starts[night + 1]).rev()));
        site.export("window", &plain(steady[night]..steady[night + 30]));
        site.export("window_down", &plain((steady[night]..steady[night + 30]).rev()));
        site.export("churn", &csv(live.clone()));
        site.export("shuffled", csv(shuffled).trim_end());
        site.export("flip", &csv((0..8).map(|id| (id, night % 2))));
        site.export(
            "queue",
            &plain([0].into_iter().chain(starts[night] + 1..starts[night] + rng.usize(1..10))),
        );
        for folder in ["days", "recut"] {
            std::fs::remove_dir_all(site.sandbox.path(&format!("exports/{folder}"))).ok();
        }
        (night..night + 12).for_each(|day| {
            site.export(&format!("days/{day:03}"), &plain(starts[day]..starts[day + 1]))
        });
        for (part, rows) in live.chunks(live.len().div_ceil(rng.usize(2..6))).enumerate() {
            site.export(&format!("recut/{part}"), &csv(rows.iter().copied()));
        }
        let run = site.sandbox.run(&["run", "plan.yaml"]);
        assert_eq!(run.code, Some(0), "night {night}: {}", run.stderr);
    }
}

#[test]
fn sync_names_a_table_that_it_no_longer_finds() {
    let sandbox = Sandbox::new();
    for file in ["monday/shelf", "monday/crate", "tuesday/shelf", "other/bin"] {
        sandbox.write(&format!("{file}.csv"), plain(0..2));
    }
    sandbox.run(&["sync", "monday", "warehouse"]).success();
    sandbox.run(&["sync", "other", "warehouse"]).success();
    sandbox
        .run(&["sync", "tuesday", "warehouse"])
        .refused(&["missing the table crate", "--except crate"]);
    std::fs::remove_file(sandbox.path("monday/crate.csv")).unwrap();
    sandbox.run(&["sync", "monday", "warehouse"]).refused(&["missing the table crate"]);
    sandbox.run(&["sync", "monday", "warehouse", "--only", "shelf"]).success();
    sandbox.run(&["sync", "monday", "warehouse", "--except", "crate"]).success();
    sandbox.run(&["sync", "monday", "warehouse", "--except", "crat"]).refused(&["no table `crat`"]);

    sandbox.write("other/bin.csv", "id,v\n0,123456\n1,many\n");
    sandbox.run(&["sync", "other", "warehouse"]).refused(&["many", "--type"]);
    sandbox.run(&["sync", "other", "warehouse", "--type", "bni.v=text"]).refused(&["`bin`"]);
    let report = sandbox.json(&["sync", "other", "warehouse", "--type", "bin.v=text"]);
    assert_eq!(counts(&report["tables"]["bin"]), [0, 1, 0]);
}
