//! Keeps the hashes of each large data file's rows beside it, so that a diff need not read the file.
//!
//! Closing a version moves no row and changes no hashed column, so a patched file keeps them.

use std::io::Write;

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use crate::files::RunFolder;
use crate::manifest::{DataFile, Fingerprints};
use lockstep_sources::source::FingerprintFile;
use lockstep_storage::parquet_io::ParquetReader;

/// A smaller file is as quick to read as its fingerprints.
const FEWEST_ROWS: u64 = 32 << 10;

fn header(format: &FingerprintFile) -> String {
    format!("{:02x}", format.header().iter().format(""))
}

pub fn are_lacking(file: &DataFile, format: &FingerprintFile) -> bool {
    file.rows - file.closed >= FEWEST_ROWS
        && file.fingerprints.as_ref().is_none_or(|stored| stored.header != header(format))
}

pub fn write(folder: &RunFolder, file: &DataFile, format: &FingerprintFile) -> Result<DataFile> {
    // Delta's own clean-up spares names that start with an underscore.
    let path = format!("{}/_{}.fingerprints", folder.name, uuid::Uuid::new_v4().simple());
    let location = folder.table.join(&path);
    let mut out = location.create()?;
    let mut put = |bytes: &[u8]| out.write_all(bytes).map_err(|error| Error::io(&location, &error));
    put(&format.header())?;
    ParquetReader::open(&file.pin(&folder.table))?.for_each(|rows| put(&format.entries(&rows)?))?;
    let stored = Fingerprints { path, size: out.finish_durably()?.size, header: header(format) };
    Ok(DataFile { fingerprints: Some(stored), ..file.clone() })
}
