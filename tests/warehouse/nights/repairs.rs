//! Random nights in a random order, with restatements and removals, against a model that loads the
//! surviving nights in order.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;

use super::model::{AMOUNT, Model, PREVIOUS};
use super::table::{Export, SOMETIMES, Table};
use super::{Row, expected_row, plain_row, seeds};
use crate::warehouse::{Maker, Site, sorted};

const DAYS: usize = 6;
const STEPS: usize = 10;

/// For each day, the run that loaded it and each table's export.
type Nights = BTreeMap<usize, (u64, [Export; 2])>;

pub fn the_order_of_nights_does_not_matter(maker: Maker) {
    for seed in seeds("0..3") {
        println!("seed {seed}");
        repair_nights(maker, &mut Rng::with_seed(seed));
    }
}

fn repair_nights(maker: Maker, rng: &mut Rng) {
    let mut tables = ["parent", "child"].map(|name| Table::for_repairs(name, rng));
    let site = Site::new(maker, &tables.iter().map(|table| table.plan(0)).join(", "));
    // Values without history are known as long as the newest night is the one that wrote them.
    let (mut nights, mut knows_newest) = (Nights::new(), true);
    for step in 1..=STEPS {
        let (day, earlier) = (rng.usize(1..=DAYS), (nights.clone(), knows_newest));
        let is_newest = nights.keys().all(|other| *other <= day);
        if let Some((run, _)) = nights.remove(&day).filter(|_| !nights.is_empty() && rng.bool()) {
            println!("remove day {day}");
            site.sandbox.json(&["undo", "plan.yaml", "--run", &run.to_string()]);
            knows_newest &= !is_newest;
        } else {
            let exports = tables.each_mut().map(|it| it.next_night(step, &[1, 2, 3], rng));
            tables.iter().zip(&exports).for_each(|(table, it)| site.export(table.name, &it.csv));
            println!("load day {day}");
            let report = site.run(day, &["--restate", "--allow-deletes", "--allow-stale"]).json();
            nights.insert(day, (report["entry"].as_u64().unwrap(), exports));
            knows_newest |= is_newest;
            if step > 1 && rng.u8(..6) == 0 {
                println!("undo that");
                site.undo().success();
                (nights, knows_newest) = earlier;
            }
        }
        (0..tables.len()).for_each(|at| check(&site, &tables[at], at, &nights, knows_newest));
    }
    site.assert_tidy();
}

fn check(site: &Site, table: &Table, at: usize, nights: &Nights, knows_newest: bool) {
    let mut model = Model::default();
    for (day, (_, exports)) in nights {
        model.load(&table.settings, *day, &exports[at].columns, &exports[at].rows);
    }
    let stored = site.exact_rows(table.name, &[]);
    assert!(!table.surrogate_key || stored.iter().map(|row| &row["sk"]).all_unique());
    assert!(stored.iter().map(|row| (&row["id"], row.get("_valid_from"))).all_unique());
    let known = |row| what_history_tells(table, row, knows_newest);
    assert_eq!(
        sorted(stored.iter().map(|row| plain_row(row, false)).filter_map(known)),
        sorted(model.rows.iter().map(|row| expected_row(table, row)).filter_map(known)),
        "{}",
        table.plan(0)
    );
}

/// Leaves out the values that later nights have overwritten, and those that no diff looks at.
fn what_history_tells(table: &Table, mut row: Row, knows_newest: bool) -> Option<Row> {
    let settings = &table.settings;
    let is_live = !row.contains_key("_valid_to") && !row.contains_key("_deleted_at");
    let is_newest = is_live && knows_newest;
    let is_tracked = |name: &str| settings.history.as_ref().is_some_and(|it| it.contains(&name));
    row.retain(|name, _| match name.as_str() {
        name if settings.ignore.contains(&name) => false,
        PREVIOUS => is_tracked(AMOUNT),
        name if name == "id" || name.starts_with('_') || is_tracked(name) => true,
        name => is_newest && !SOMETIMES.contains(&name),
    });
    (settings.history.is_some() || is_newest).then_some(row)
}
