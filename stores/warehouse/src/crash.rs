//! Lets a test end the process on either side of every durable step.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// With `LOCKSTEP_CRASH_AT=N`, the Nth call ends the process at once, as a kill would.
pub fn crash_point(name: &str) {
    static CHOSEN: LazyLock<Option<u64>> =
        LazyLock::new(|| std::env::var("LOCKSTEP_CRASH_AT").ok()?.parse().ok());
    static PASSED: AtomicU64 = AtomicU64::new(0);
    if CHOSEN.is_some_and(|chosen| PASSED.fetch_add(1, Ordering::SeqCst) + 1 == chosen) {
        eprintln!("crashing {name}");
        std::process::exit(137);
    }
}
