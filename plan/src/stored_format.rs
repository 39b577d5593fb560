//! The version of something that Lockstep stores.

use crate::{Error, Result};

/// Refuses what a later release stored at `place`. `format` is what messages call its version.
pub fn check_format(place: &str, format: &str, found: u64, newest: u32) -> Result<()> {
    if found <= newest.into() {
        return Ok(());
    }
    let message = format!("{place} has {format} {found}, and this Lockstep reads up to {newest}");
    Err(Error::input(message).hint("upgrade Lockstep"))
}
