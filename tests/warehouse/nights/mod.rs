//! Random settings, nights and undos, against a model of every stored row.
//!
//! `LOCKSTEP_TEST_SEEDS=0..500` tries other seeds than the usual few.

mod model;
mod repairs;
mod table;

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use self::model::{AMOUNT, Model, PREVIOUS, Version, trimmed};
pub use self::repairs::the_order_of_nights_does_not_matter;
use self::table::{Export, PARENT, Table};
use super::{Maker, Site, sorted};
use crate::support::counts;

const NIGHTS: usize = 5;

/// A parent and its child.
type Models = [Model; 2];

/// The values that are not NULL, by their column.
type Row = BTreeMap<String, String>;

fn seeds(usual: &str) -> std::ops::Range<u64> {
    let seeds = std::env::var("LOCKSTEP_TEST_SEEDS").unwrap_or(usual.to_owned());
    let (first, end) = seeds.split("..").map(|it| it.parse().unwrap()).collect_tuple().unwrap();
    first..end
}

pub fn random_nights_match_a_model(maker: Maker) {
    for seed in seeds("0..6") {
        println!("seed {seed}");
        run_nights(maker, &mut Rng::with_seed(seed));
    }
}

fn run_nights(maker: Maker, rng: &mut Rng) {
    let mut tables = ["parent", "child"].map(|name| Table::random(name, rng));
    let site = Site::new(maker, "");
    // The models after each load that still stands, and after each ledger entry.
    let (mut standing, mut entries) = (vec![Models::default()], Vec::new());
    let mut surrogates = HashMap::new();
    for night in 1..=NIGHTS {
        let parent = tables[0].next_night(night, &[], rng);
        let child = tables[1].next_night(night, &parent.rows.keys().copied().collect_vec(), rng);
        let exports = [parent, child];
        site.plan(&tables.iter().map(|table| table.plan(night)).join(", "));
        tables
            .iter()
            .zip(&exports)
            .for_each(|(table, export)| site.export(table.name, &export.csv));

        let mut models = standing.last().unwrap().clone();
        let expected = [0, 1].map(|at| load(&mut models[at], &tables[at], night, &exports[at]));
        let run = site.run(night, &["--allow-deletes", "--allow-stale"]);
        if models[1].has_orphan(PARENT, &models[0]) {
            run.refused(&["table child", "no parent"]);
            continue;
        }
        let report = run.json();
        assert_eq!(
            tables.each_ref().map(|it| counts(&report["tables"][it.name])),
            expected,
            "night {night}"
        );
        check(&site, &tables, &models, &[], &mut surrogates);
        entries.push(models.clone());
        standing.push(models);
        while standing.len() > 2 && rng.u8(..5) == 0 {
            site.undo().success();
            standing.pop();
            entries.extend(standing.last().cloned());
            check(&site, &tables, standing.last().unwrap(), &[], &mut surrogates);
        }
    }
    if !entries.is_empty() {
        let past = rng.usize(..entries.len());
        check(&site, &tables, &entries[past], &["--run", &(past + 1).to_string()], &mut surrogates);
    }
    site.assert_tidy();
}

fn load(model: &mut Model, table: &Table, night: usize, export: &Export) -> [u64; 3] {
    match (model.amount_is_text, table.is_text_on(night)) {
        (false, true) => model.amounts_become_text(&export.rows),
        (true, false) => model.amounts_become_numbers(),
        _ => {}
    }
    model.scale = model.scale.max(export.scale);
    model.load(&table.settings, night, &export.columns, &export.rows)
}

/// Every stored row equals the model's. `surrogates` has the row that each number was first seen in.
#[track_caller]
fn check(
    site: &Site,
    tables: &[Table; 2],
    models: &Models,
    flags: &[&str],
    surrogates: &mut HashMap<String, String>,
) {
    for (table, model) in tables.iter().zip(models) {
        let stored = site.exact_rows(table.name, flags);
        let found = stored.iter().map(|row| plain_row(row, model.amount_is_text));
        let expected = model.rows.iter().map(|row| expected_row(table, row));
        assert_eq!(
            sorted(found),
            sorted(expected),
            "{} {flags:?}: {}",
            table.name,
            table.plan(NIGHTS)
        );

        if table.surrogate_key {
            assert!(stored.iter().map(|row| &row["sk"]).all_unique());
            for row in &stored {
                let version = format!("{} {:?}", unquoted(&row["id"]), row.get("_valid_from"));
                let first = surrogates
                    .entry(format!("{} {}", table.name, row["sk"]))
                    .or_insert(version.clone());
                assert_eq!(*first, version, "a surrogate key moved to another row");
            }
        }
    }
}

/// A stored row as the model has it.
fn plain_row(row: &Row, amount_is_text: bool) -> Row {
    let mut row = row.clone();
    for name in [AMOUNT, PREVIOUS] {
        if let Some(value) = row.get_mut(name) {
            assert_eq!(value.starts_with('"'), amount_is_text, "the type of {value}");
            *value = if amount_is_text { value.clone() } else { trimmed(value) };
        }
    }
    row.retain(|name, _| !["sk", "part"].contains(&name.as_str()));
    row.into_iter().map(|(name, value)| (name, unquoted(&value))).collect()
}

fn unquoted(json: &str) -> String {
    match serde_json::from_str(json).unwrap() {
        Value::String(text) => text,
        _ => json.to_owned(),
    }
}

fn expected_row(table: &Table, row: &Version) -> Row {
    let has_history = table.settings.history.is_some();
    let times = [
        ("_valid_from", Some(row.from).filter(|_| has_history)),
        ("_valid_to", row.to),
        ("_deleted_at", row.deleted),
    ];
    let times = times
        .into_iter()
        .filter_map(|(name, night)| Some((name, format!("2031-01-{:02}T00:00:00Z", night?))));
    let cells = Table::stored_columns()
        .into_iter()
        .filter_map(|name| Some((name, row.cells.get(name)?.clone())));
    cells
        .chain(times)
        .chain([("id", row.key.to_string())])
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}
