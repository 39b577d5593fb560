//! What this machine or container offers.

use std::path::PathBuf;

use lockstep_plan::{Error, Result};
use sysinfo::System;

/// Half of the machine's memory, or of the container's limit. The other half is for the program
/// itself, for decoders, and for the page cache that keeps spill files fast.
pub fn default_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    (system.total_memory().min(limit) / 2).max(64 << 20)
}

/// Where embedded state and scratch files go.
pub fn state_folder() -> Result<PathBuf> {
    let named = std::env::var_os("LOCKSTEP_STATE").filter(|folder| !folder.is_empty());
    let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("lockstep"));
    let folder = named.map(PathBuf::from).or_else(usual).ok_or_else(|| {
        Error::input("there is no home folder to keep state in")
            .hint("set LOCKSTEP_STATE to a folder")
    })?;
    std::path::absolute(&folder).map_err(|error| Error::io(folder.display(), &error))
}
