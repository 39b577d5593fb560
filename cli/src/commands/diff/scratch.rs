//! One diff's folder for staged inputs and spilled rows.
//!
//! It is locked while the diff runs and removed when it ends. A folder that is not locked belongs
//! to a diff that was killed, so the next diff removes it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lockstep_plan::{Error, Result};
use lockstep_worker::engine::state_folder;

static DROPPED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn create() -> Result<Self> {
        let all = state_folder()?.join("diffs");
        Self::create_in(&all).map_err(|error| {
            Error::io(all.display(), &error).hint("set LOCKSTEP_STATE to a writable folder")
        })
    }

    fn create_in(all: &Path) -> io::Result<Self> {
        fs::create_dir_all(all)?;
        // Held until the new folder is locked, so that no other diff takes it for abandoned.
        let turn = File::open(all)?;
        let has_locks = turn.lock().is_ok();
        for folder in fs::read_dir(all)?.flatten().map(|entry| entry.path()) {
            if has_locks && File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok()) {
                remove(&folder);
            }
        }
        let path = all.join(uuid::Uuid::new_v4().simple().to_string());
        fs::DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        if has_locks {
            lock.lock()?;
        }
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes what cancelled work wrote after its folder was dropped. Call it once threads ended.
    pub fn remove_stragglers() {
        if let Ok(dropped) = DROPPED.lock() {
            dropped.iter().filter(|folder| folder.exists()).for_each(|folder| remove(folder));
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
        if let Ok(mut dropped) = DROPPED.lock() {
            dropped.push(self.path.clone());
        }
    }
}

fn remove(folder: &Path) {
    // A thread that has not yet seen the cancellation may add a file meanwhile.
    let _ = (0..5).any(|_| fs::remove_dir_all(folder).is_ok());
}
