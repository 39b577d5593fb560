//! Removes the rows that killed processes left in the spill folder.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// How DataFusion's folders and the console's start.
const OWN: [&str; 2] = ["datafusion-", ".tmp"];

/// Gives a shared lock, which tells others that the folder is in use for as long as it is held.
pub fn claim(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    if lock.try_lock().is_ok() {
        for left in fs::read_dir(folder)?.flatten() {
            if OWN.iter().any(|start| left.file_name().to_string_lossy().starts_with(start)) {
                let _ = fs::remove_dir_all(left.path());
            }
        }
    }
    // Where there are no locks, nobody gets the one above either.
    let _ = lock.lock_shared();
    Ok(lock)
}
