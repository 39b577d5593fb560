//! The scheduler in a world made from one seed: a time of faults, then a healed time in which every
//! run must end. `LOCKSTEP_SIMULATIONS=10000` runs more seeds.

mod checks;
mod cluster;
mod warehouse;

use std::collections::BTreeMap;

/// How often each kind of fault and outcome came up.
type Tally = BTreeMap<&'static str, u64>;

#[test]
fn every_run_ends_and_commits_at_most_once() {
    let seeds = std::env::var("LOCKSTEP_SIMULATIONS").map_or(300, |count| count.parse().unwrap());
    let mut tally = Tally::new();
    for seed in 0..seeds {
        let seen = std::panic::catch_unwind(|| cluster::simulate(seed));
        for (what, count) in seen.unwrap_or_else(|_| panic!("seed {seed} fails")) {
            *tally.entry(what).or_default() += count;
        }
    }
    println!("{seeds} simulations: {tally:#?}");
    let expected = [
        "message lost",
        "message late",
        "message repeated",
        "leader crashed",
        "write timed out, and landed",
        "write cut short",
        "worker killed",
        "worker frozen",
        "upgrade",
        "zombie commit",
        "run started over",
        "cancel lost to the commit",
        "schedule fired",
        "a copy ran",
        "succeeded",
        "failed",
        "cancelled",
    ];
    for what in expected {
        assert!(tally.contains_key(what), "never happened: {what}");
    }
}
