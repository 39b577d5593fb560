//! Counts the threads of this process that may still write a run's files.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

static BUSY: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

/// Held by whatever may still write a run's files. A cancelled stage's threads stop a moment after
/// the stage does, and a clean-up that did not wait for them would miss their last files.
pub struct Busy(String);

impl Busy {
    pub fn new(run: &str) -> Self {
        *BUSY.lock().entry(run.to_owned()).or_default() += 1;
        Self(run.to_owned())
    }

    /// Gives up after a while: the next run removes what comes later.
    pub async fn wait(run: &str) {
        let idle = async {
            while BUSY.lock().contains_key(run) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(10), idle).await;
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut busy = BUSY.lock();
        match busy.get_mut(&self.0) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(busy.remove(&self.0)),
        }
    }
}
