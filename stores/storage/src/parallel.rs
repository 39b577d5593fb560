//! Spreads blocking work over this machine's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use lockstep_plan::{Error, Result};

/// Returns the results in the order of `items`. The first failure stops the work that has not begun.
pub fn in_parallel<I: Sync, O: Send>(
    items: &[I],
    work: impl Fn(usize, &I) -> Result<O> + Sync,
) -> Result<Vec<O>> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return done };
            let answer = work(index, item);
            if answer.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            done.push((index, answer));
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let mut answers = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut answers = take_turns();
        for thread in others {
            answers.extend(thread.join().map_err(|_| Error::bug("a reader thread panicked"))?);
        }
        Ok::<_, Error>(answers)
    })?;
    answers.sort_by_key(|(index, _)| *index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
