//! Names this build by a digest of its source code, so that a coordinator can tell whether a worker
//! runs the same program.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Result;
use std::path::Path;

/// What travels between processes is defined in these.
const SOURCES: &[&str] = &[
    "../Cargo.lock",
    "../coordinator/src",
    "../diff/src",
    "../plan/src",
    "../proto/lockstep",
    "../proto/src",
    "../stores",
    "../worker/src",
];

fn main() -> Result<()> {
    let mut digest = DefaultHasher::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
        add(Path::new(source), &mut digest)?;
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={:012x}", digest.finish() >> 16);
    Ok(())
}

fn add(path: &Path, digest: &mut DefaultHasher) -> Result<()> {
    if !path.is_dir() {
        return std::fs::read(path).map(|bytes| bytes.hash(digest));
    }
    let mut children =
        path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| add(child, digest))
}
