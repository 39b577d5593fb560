//! How long a warehouse keeps what undo and queries of the past need.

use chrono::TimeDelta;
use lockstep_plan::{Error, Result};

const DEFAULT_RETENTION: TimeDelta = TimeDelta::days(7);

pub fn retention() -> Result<TimeDelta> {
    let Ok(text) = std::env::var("LOCKSTEP_RETENTION") else { return Ok(DEFAULT_RETENTION) };
    let duration = humantime::parse_duration(&text).ok().and_then(|d| TimeDelta::from_std(d).ok());
    duration.ok_or_else(|| {
        Error::input(format!("LOCKSTEP_RETENTION: `{text}` is not a duration"))
            .hint("give one such as `30 days` or `12h`")
    })
}
