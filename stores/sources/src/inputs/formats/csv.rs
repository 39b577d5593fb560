//! CSV is read where it lies, unless it must first be decompressed, decoded or made plain.

use lockstep_plan::Result;

use super::{Content, FileFormat, Prepared, Staging};
use crate::inputs::staging::check_not_stopped;
use crate::scan::csv::CsvFile;

pub struct Csv;

impl FileFormat for Csv {
    fn prepare(&self, content: Content, staging: &Staging) -> Result<Prepared> {
        let file = content.not_empty()?.in_utf8(staging.options, None)?.into_file(staging)?;
        let (copy, check_stop) =
            (staging.scratch.join("plain"), || check_not_stopped(staging.stop));
        Ok(Prepared::Csv(CsvFile::open(file, staging.clues, &copy, &check_stop)?.into()))
    }
}
