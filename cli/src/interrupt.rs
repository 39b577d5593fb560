//! Ctrl-C and SIGTERM.
//!
//! A signal drops the running command, whose destructors remove its scratch files. A command that
//! has more to do, such as settling a commit, is only asked by the first signal, and dropped by
//! the second.

use std::time::Duration;

use lockstep_plan::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// After this, a command that is stuck in blocking code is not waited for.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Interrupt {
    pub asked: CancellationToken,
    pub forced: CancellationToken,
}

impl Interrupt {
    pub fn listen(ask_first: bool) -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|error| Error::io("handling signals", &error));
        let mut interrupts = listen(SignalKind::interrupt())?;
        let mut terminations = listen(SignalKind::terminate())?;
        let interrupt = Self::default();
        let Self { asked, forced } = interrupt.clone();
        tokio::spawn(async move {
            for _ in 0..=usize::from(ask_first) {
                tokio::select! {
                    _ = interrupts.recv() => asked.cancel(),
                    _ = terminations.recv() => asked.cancel(),
                }
            }
            forced.cancel();
            tokio::time::sleep(PATIENCE).await;
            std::process::exit(crate::FAILURE.into());
        });
        Ok(interrupt)
    }
}
