//! Every algorithm gives a sorted map's answer, under any settings.

use std::collections::BTreeMap;

use lockstep_diff::Changes;
use lockstep_plan::{Algorithm, Counts};

use crate::harness::{ALGORITHMS, Row, Settings, Tables, rows, run};
use crate::random::{Nights, numbers};

/// For each changed key, its old and its new row.
type Answer = BTreeMap<Row, (Option<Row>, Option<Row>)>;

fn oracle(tables: &Tables) -> (Answer, u64) {
    let key = |row: &Row| row[..tables.layout.key.len()].to_vec();
    let mut all = Answer::new();
    for row in rows(&tables.sides[0]) {
        let entry = all.entry(key(&row)).or_default();
        entry.0 = Some(row);
    }
    for row in rows(&tables.sides[1]) {
        let entry = all.entry(key(&row)).or_default();
        entry.1 = Some(row);
    }
    let keys = all.len();
    all.retain(|_, (old, new)| old != new);
    let unchanged = keys - all.len();
    (all, unchanged as u64)
}

/// Also checks each old row's position, and which cells are marked as changed.
fn answer(tables: &Tables, changes: &[Changes]) -> Answer {
    let (mut answer, old_rows) = (Answer::new(), rows(&tables.sides[0]));
    let mut add = |old: Option<Row>, new: Option<Row>| {
        let key = old.as_ref().or(new.as_ref()).unwrap()[..tables.layout.key.len()].to_vec();
        assert!(answer.insert(key, (old, new)).is_none(), "a key changed twice");
    };
    for change in changes {
        if let Changes::Deleted { old, old_at } | Changes::Updated { old, old_at, .. } = change {
            let found: Vec<_> = old_at.iter().map(|at| old_rows[tables.row(*at)].clone()).collect();
            assert_eq!(found, rows(old));
        }
        match change {
            Changes::Inserted { new } => rows(new).into_iter().for_each(|row| add(None, Some(row))),
            Changes::Deleted { old, .. } => {
                rows(old).into_iter().for_each(|row| add(Some(row), None))
            }
            Changes::Updated { old, new, changed, .. } => {
                for (row, (old, new)) in rows(old).into_iter().zip(rows(new)).enumerate() {
                    assert!(
                        changed
                            .iter()
                            .enumerate()
                            .all(|(c, rows)| rows.value(row) == (old[c] != new[c]))
                    );
                    add(Some(old), Some(new));
                }
            }
        }
    }
    answer
}

#[test]
fn every_algorithm_agrees_with_a_sorted_map() {
    let mut spilled = 0;
    for seed in 0..250 {
        let mut random = fastrand::Rng::with_seed(seed);
        let tables = Nights::new(&mut random).tables(&mut random);
        let (expected, unchanged) = oracle(&tables);
        let count = |old, new| {
            expected.values().filter(|(o, n)| (o.is_some(), n.is_some()) == (old, new)).count()
                as u64
        };
        let counts = Counts {
            inserted: count(false, true),
            updated: count(true, true),
            deleted: count(true, false),
            unchanged,
        };
        for algorithm in ALGORITHMS {
            let settings = Settings::random(algorithm, &mut random);
            let (changes, report) =
                run(&tables, settings).unwrap_or_else(|e| panic!("seed {seed}: {e}"));
            assert_eq!(answer(&tables, &changes), expected, "seed {seed}, {settings:?}");
            assert_eq!(report.stats.counts, counts, "seed {seed}, {settings:?}");
            spilled += usize::from(report.bytes_spilled > 0);
        }
    }
    assert!(spilled > 50, "the small budgets hardly spilled");
}

#[test]
fn changes_are_counted_for_each_column_and_ignored_columns_make_none() {
    let mut tables = Tables::new(numbers([(1, 5), (2, 6)]), numbers([(1, 7), (2, 6)]), 1);
    for algorithm in ALGORITHMS {
        tables.layout.compared = vec![1];
        assert_eq!(
            run(&tables, Settings::new(algorithm)).unwrap().1.stats.changes_per_column,
            [0, 1]
        );
        tables.layout.compared.clear();
        assert_eq!(run(&tables, Settings::new(algorithm)).unwrap().1.stats.counts.unchanged, 2);
    }
}

#[test]
fn a_first_load_keeps_the_order_of_its_rows() {
    let new = numbers((0..1000).map(|n| (n * 7919 % 1000, n)));
    let tables = Tables::new(numbers([]), new.clone(), 1);
    let inserted = |changes: &Changes| match changes {
        Changes::Inserted { new } => rows(new),
        other => panic!("{other:?}"),
    };
    let (changes, _) = run(&tables, Settings::new(ALGORITHMS[0])).unwrap();
    assert_eq!(changes.iter().flat_map(inserted).collect::<Vec<_>>(), rows(&new));
}

#[test]
fn fingerprints_in_one_process_read_the_new_rows_once() {
    let new = (0..1000).rev().map(|n| (n, i64::from(n % 50 == 0)));
    let tables = Tables::new(numbers((0..1000).map(|n| (n, 0))), numbers(new), 1);
    for (old_rows, fetched) in [(None, [20, 20]), (Some(1000), [20, 0])] {
        let settings = Settings { tasks: 1, old_rows, ..Settings::new(Algorithm::Fingerprint) };
        assert_eq!(run(&tables, settings).unwrap().1.stats.counts.updated, 20);
        assert_eq!(std::mem::take(&mut *tables.fetched.lock()), fetched);
    }
}

#[test]
fn a_look_up_agrees_with_a_sorted_map_under_any_budget_and_collision() {
    let (mut looked_up, mut started_again) = (0, 0);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let tables = Nights::new(&mut random).tables(&mut random);
        let mut settings = Settings::random(Algorithm::Fingerprint, &mut random);
        settings.old_rows = Some(tables.sides[0].num_rows() as u64);
        // With few bits, an inserted key now and then has the hash of a deleted one.
        settings.hash_mask = random.choice([!0, 0xFC00_0000_0000_00FF, 0xF]).unwrap();
        let (changes, report) = run(&tables, settings).unwrap();
        let (expected, unchanged) = oracle(&tables);
        assert_eq!(answer(&tables, &changes), expected, "seed {seed}, {settings:?}");
        assert_eq!(report.stats.counts.unchanged, unchanged, "seed {seed}, {settings:?}");
        if report.stats.counts.updated > 0 {
            let new_rows_fetched = tables.fetched.lock()[1];
            *(if new_rows_fetched == 0 { &mut looked_up } else { &mut started_again }) += 1;
        }
    }
    assert!(looked_up > 10 && started_again > 10, "{looked_up} and {started_again}");
}

#[test]
fn a_new_key_with_the_hash_of_an_old_one_is_no_update() {
    let tables = Tables::new(numbers([(1, 5)]), numbers([(2, 6)]), 1);
    let settings =
        Settings { hash_mask: 0, old_rows: Some(1), ..Settings::new(Algorithm::Fingerprint) };
    let counts = run(&tables, settings).unwrap().1.stats.counts;
    assert_eq!(counts, Counts { inserted: 1, deleted: 1, ..Counts::default() });
}

#[test]
fn many_updates_in_place_are_reported_without_a_shuffle() {
    let rows = |changed| numbers((0..2000).map(move |n| (n, changed * (n % 2))));
    let tables = Tables { split_rows: 1000, block_rows: 500, ..Tables::new(rows(0), rows(1), 1) };
    for algorithm in [Algorithm::Merge, Algorithm::Window] {
        let (_, report) = run(&tables, Settings::new(algorithm)).unwrap();
        assert_eq!(report.stats.counts.updated, 1000);
        assert_eq!(report.bytes_sent, 8 * 2000, "only the keys' hashes travel");
    }
}
