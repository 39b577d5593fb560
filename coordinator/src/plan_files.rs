//! Notices that a plan's files were edited, so that a retry does not run the plan as it was.
//!
//! Only a coordinator that shares its clients' disk can do this. Everything here blocks.

use std::collections::BTreeMap;

use lockstep_formats::MAX_PLAN_BYTES;

use crate::scheduler::{Refusal, RunRequest};

const MOST_FILES: usize = 100;

/// The digest of each file that can be read, by its path.
pub fn digests(paths: Vec<String>) -> BTreeMap<String, u64> {
    let paths = paths.into_iter().take(MOST_FILES);
    paths.filter_map(|path| digest(&path).map(|digest| (path, digest))).collect()
}

/// A file that has been removed does not count as edited.
pub fn check_unedited(run: &str, request: &RunRequest) -> Result<(), Refusal> {
    let mut files = request.trigger.plan_files.iter();
    match files.find(|(path, before)| digest(path).is_some_and(|now| now != **before)) {
        Some((path, _)) => Err(Refusal::PlanChanged { run: run.to_owned(), place: path.clone() }),
        None => Ok(()),
    }
}

fn digest(path: &str) -> Option<u64> {
    // Reading a pipe could wait for ever.
    std::fs::metadata(path)
        .ok()
        .filter(|it| it.is_file() && it.len() <= MAX_PLAN_BYTES.as_u64())?;
    Some(xxhash_rust::xxh3::xxh3_64(&std::fs::read(path).ok()?))
}
