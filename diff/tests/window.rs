//! What the sifts save, and the paper's inexact window.

use std::collections::BTreeMap;

use lockstep_diff::{Changes, Side, sample_order};
use lockstep_plan::{Algorithm, WindowOverflow};

use crate::harness::{Row, Settings, Tables, rows, run};
use crate::random::{Nights, numbers};

fn emitting(mut settings: Settings) -> Settings {
    settings.window.overflow = WindowOverflow::Emit;
    settings
}

#[test]
fn emitted_changes_applied_in_order_give_the_new_snapshot() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let tables = Nights::new(&mut random).tables(&mut random);
        let keyed = |batch| {
            rows(batch).into_iter().map(|row| (row[..tables.layout.key.len()].to_vec(), row))
        };
        let mut settings = emitting(Settings::random(Algorithm::Window, &mut random));
        settings.memory /= random.choice([1, 20]).unwrap();
        let (changes, _) = run(&tables, settings).unwrap();
        let mut table: BTreeMap<Row, Row> = keyed(&tables.sides[0]).collect();
        for change in &changes {
            match change {
                Changes::Deleted { old, .. } => {
                    keyed(old).for_each(|(key, _)| assert!(table.remove(&key).is_some()))
                }
                Changes::Updated { new, .. } => {
                    keyed(new).for_each(|(key, row)| assert!(table.insert(key, row).is_some()))
                }
                Changes::Inserted { new } => keyed(new).for_each(|(key, row)| {
                    assert!(table.insert(key, row).is_none(), "seed {seed}")
                }),
            }
        }
        assert_eq!(table, keyed(&tables.sides[1]).collect(), "seed {seed}");
    }
}

#[test]
fn only_the_emitting_window_takes_a_moved_row_for_a_change() {
    let tables = Tables::new(
        numbers((0..3000).map(|n| (n, 0))),
        numbers((0..3000).rev().map(|n| (n, 0))),
        1,
    );
    let mut settings = Settings::new(Algorithm::Window);
    settings.window.bytes = Some(4 << 10);
    assert_eq!(run(&tables, settings).unwrap().1.stats.counts.unchanged, 3000);
    let counts = run(&tables, emitting(settings)).unwrap().1.stats.counts;
    assert!(counts.inserted > 2500 && counts.inserted == counts.deleted, "{counts:?}");
}

#[test]
fn matching_first_shuffles_little_even_when_deletes_pull_the_sides_apart() {
    let old = numbers((0..20_000).map(|n| (n, n)));
    let new = numbers((0..20_000).filter(|n| n % 25 != 0).map(|n| (n, n)));
    let tables = Tables { split_rows: 500, block_rows: 50, ..Tables::new(old, new, 1) };
    let shuffled = |algorithm| {
        let mut settings = Settings { tasks: 4, ..Settings::new(algorithm) };
        settings.window.bytes = Some(8 << 10);
        run(&tables, settings).unwrap().1.bytes_sent
    };
    for algorithm in [Algorithm::Window, Algorithm::Merge] {
        assert!(shuffled(algorithm) * 5 < shuffled(Algorithm::Hash), "{algorithm}");
    }
}

#[test]
fn the_window_matches_again_after_a_stretch_of_scattered_rows() {
    let mut ids: Vec<_> = (0..60_000).collect();
    let old = numbers(ids.iter().map(|id| (*id, 0)));
    fastrand::Rng::with_seed(3).shuffle(&mut ids[..30_000]);
    let new = numbers(ids.iter().map(|id| (*id, i64::from(id % 100 == 0))));
    let tables = Tables { split_rows: 2000, block_rows: 200, ..Tables::new(old, new, 1) };
    let [window, hash] = [Algorithm::Window, Algorithm::Hash].map(|algorithm| {
        let mut settings = Settings { tasks: 1, ..Settings::new(algorithm) };
        settings.window.bytes = Some(16 << 10);
        run(&tables, settings).unwrap().1
    });
    assert_eq!(window.stats, hash.stats);
    assert!(window.bytes_sent < hash.bytes_sent / 3 * 2, "{window:?} {hash:?}");
}

#[test]
fn the_sample_tells_sorted_from_nearby_from_scattered() {
    let order = |shuffle_old: usize, shuffle_new: usize| {
        let mut random = fastrand::Rng::with_seed(7);
        let mut ids: Vec<_> = (0..30_000).collect();
        let [old, new] = [shuffle_old, shuffle_new].map(|among| {
            ids.chunks_mut(among).for_each(|near| random.shuffle(near));
            numbers(ids.iter().map(|id| (*id, 0)))
        });
        let order = sample_order(
            &Tables { split_rows: 1000, block_rows: 500, ..Tables::new(old, new, 1) },
            30_000,
            100,
        )
        .unwrap();
        (order.sorted, order.nearby > 0.7)
    };
    assert_eq!(
        [order(1, 1), order(30_000, 100), order(1, 30_000)],
        [(true, true), (false, true), (false, false)]
    );
}

#[test]
fn a_task_that_ends_early_takes_over_rows_and_each_is_still_read_once() {
    let old = numbers((0..6000).map(|n| (n, 0)));
    let new = numbers((0..6100).filter(|n| n % 25 != 0).map(|n| (n, i64::from(n % 50 == 1))));
    let tables = Tables { split_rows: 200, block_rows: 50, ..Tables::new(old, new, 1) };
    for algorithm in [Algorithm::Window, Algorithm::Merge] {
        let (_, apart) = run(&tables, Settings { tasks: 3, ..Settings::new(algorithm) }).unwrap();
        for overtaken_after in (0..90).step_by(3) {
            let settings = Settings {
                old_rows: Some(6000),
                overtaken_after,
                tasks: 3,
                ..Settings::new(algorithm)
            };
            tables.splits_read.lock().clear();
            let (_, report) = run(&tables, settings).unwrap();
            assert_eq!((&report.stats, report.rows_read), (&apart.stats, apart.rows_read));
            assert!(report.bytes_sent < apart.bytes_sent * 2, "the cuts do not correspond");
            if overtaken_after == 0 {
                let read = tables.splits_read.lock();
                let turn = |split| read.iter().position(|read| *read == (Side::Old, split));
                assert!(turn(9) < turn(1), "the first task kept its last split");
            }
        }
    }
}
