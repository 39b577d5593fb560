//! Runs the target that `LOCKSTEP_FUZZ_TARGET` names under libFuzzer. `fuzz/run` starts it.
#![no_main]

use std::sync::LazyLock;

use lockstep_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("LOCKSTEP_FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name).expect("no such target");
    let corpus = std::env::args().next_back().expect("the last argument is the corpus");
    for (number, seed) in target.seeds.iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is writable");
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| (TARGET.run)(bytes));
