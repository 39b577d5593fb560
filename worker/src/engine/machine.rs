//! What this machine or container offers.

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use lockstep_plan::{Endpoint, Error, Result, redact};
use sysinfo::System;

/// What Lockstep keeps in the state folder: these folders, and files whose names start so.
const STATE_FOLDERS: [&str; 5] = ["diffs", "files", "runs", "scratch", "spill"];
const STATE_FILES: [&str; 4] =
    ["embedded.db", "embedded.lock", "coordinator.db", "coordinator.lock"];
/// The permissions of the group and of everyone else.
const OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// Half of the machine's memory, or of the container's limit. The other half is for the program
/// itself, for decoders, and for the page cache that keeps spill files fast.
pub fn default_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    (system.total_memory().min(limit) / 2).max(64 << 20)
}

/// Where embedded state and scratch files go. They hold plans and rows, so only their owner may
/// read them: this creates the folder, and closes what an earlier release left open.
pub fn state_folder() -> Result<PathBuf> {
    let named = std::env::var_os("LOCKSTEP_STATE").filter(|folder| !folder.is_empty());
    let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("lockstep"));
    let folder = named.map(PathBuf::from).or_else(usual).ok_or_else(|| {
        Error::input("there is no home folder to keep state in")
            .hint("set LOCKSTEP_STATE to a folder")
    })?;
    if !matches!(Endpoint::parse(&folder.to_string_lossy()), Ok(Endpoint::Path(_))) {
        let shown = redact(&folder.to_string_lossy());
        return Err(Error::input(format!("LOCKSTEP_STATE is {shown}, which is no local folder"))
            .hint("set it to a path; LOCKSTEP_SCRATCH may name a bucket for scratch files"));
    }
    let made = std::path::absolute(&folder).and_then(|it| make_private(&it).map(|()| it));
    made.map_err(|error| {
        Error::io(folder.display(), &error).hint("set LOCKSTEP_STATE to a writable folder")
    })
}

fn make_private(state: &Path) -> io::Result<()> {
    let create = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    create(state)?;
    let mut is_shared = state.metadata()?.mode() & STICKY != 0;
    for entry in state.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !STATE_FOLDERS.contains(&&*name) && !STATE_FILES.iter().any(|it| name.starts_with(it)) {
            is_shared = true;
        } else if !entry.path().is_symlink() {
            close_to_others(&entry.path());
        }
    }
    // A folder such as /tmp or a home is not ours to close, so each of ours in it must be closed.
    if is_shared || !close_to_others(state) {
        STATE_FOLDERS.iter().try_for_each(|name| create(&state.join(name)))?;
    }
    Ok(())
}

/// Returns whether the path is now private. Only an owner can do this, and not on every volume.
fn close_to_others(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| {
        let closed = Permissions::from_mode(meta.mode() & !OTHERS);
        meta.mode() & OTHERS == 0 || std::fs::set_permissions(path, closed).is_ok()
    })
}
