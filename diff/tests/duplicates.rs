//! A repeated key is refused or folded, wherever its rows lie.

use std::collections::BTreeMap;

use lockstep_diff::Side;
use lockstep_plan::{Counts, ErrorKind, WindowOverflow};

use crate::harness::{ALGORITHMS, Settings, Tables, run};
use crate::random::{Nights, numbers};

#[test]
fn every_algorithm_names_both_rows_of_a_duplicate() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut nights = Nights::new(&mut random);
        let side = random.choice(Side::BOTH).unwrap();
        let rows = &mut nights.rows[side as usize];
        let Some(repeated) = random.choice(rows.iter()).cloned() else { continue };
        rows.insert(random.usize(..=rows.len()), repeated.clone());
        let at: Vec<_> = (0..rows.len()).filter(|&row| rows[row] == repeated).collect();
        let places = format!("at {side} row {} and at {side} row {}", at[0], at[1]);
        let tables = nights.tables(&mut random);
        for algorithm in ALGORITHMS {
            let mut settings = Settings::random(algorithm, &mut random);
            settings.window.overflow = *random.choice(WindowOverflow::ALL).unwrap();
            let error =
                run(&tables, settings).err().unwrap_or_else(|| panic!("seed {seed}, {settings:?}"));
            assert_eq!(error.kind, ErrorKind::Input);
            assert!(error.message.ends_with(&places), "seed {seed}: {error} is not {places}");
        }
    }
}

#[test]
fn a_duplicate_that_both_sides_share_is_found_though_every_row_has_its_twin() {
    let rows = || numbers((0..2000).map(|n| (if n == 1999 { 42 } else { n }, 0)));
    for algorithm in ALGORITHMS {
        let error = run(&Tables::new(rows(), rows(), 1), Settings::new(algorithm)).err().unwrap();
        assert!(error.message.starts_with("duplicate key id = 42: "), "{error}");
    }
}

#[test]
fn folding_keeps_the_latest_row_of_each_key() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keys = random.choice([2, 60, 900]).unwrap();
        let sides: [Vec<_>; 2] =
            [0, 1].map(|_| (0..600).map(|_| (random.i64(0..keys), random.i64(0..4))).collect());
        let [old, new] = sides.clone().map(|mut rows| {
            rows.sort_unstable();
            BTreeMap::from_iter(rows)
        });
        let unchanged =
            new.iter().filter(|(key, latest)| old.get(key) == Some(latest)).count() as u64;
        let shared = new.keys().filter(|key| old.contains_key(key)).count() as u64;
        let (inserted, deleted) = (new.len() as u64 - shared, old.len() as u64 - shared);

        let [old_rows, new_rows] = sides.map(numbers);
        let mut tables = Tables::new(old_rows, new_rows, 1);
        tables.layout.latest_by = Some(1);
        for algorithm in ALGORITHMS {
            let stats = run(&tables, Settings::random(algorithm, &mut random)).unwrap().1.stats;
            assert_eq!(
                stats.counts,
                Counts { inserted, updated: shared - unchanged, deleted, unchanged }
            );
            assert_eq!(stats.folded as usize, 1200 - old.len() - new.len());
        }
    }
}
