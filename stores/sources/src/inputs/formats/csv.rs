//! CSV is read where it lies, unless it must first be decompressed or turned into UTF-8.

use lockstep_plan::Result;

use super::{Content, FileFormat, Prepared, Staging};

pub struct Csv;

impl FileFormat for Csv {
    fn extensions(&self) -> &'static [&'static str] {
        &["csv", "tsv", "psv", "tab"]
    }

    fn prepare(&self, content: Content, staging: &Staging) -> Result<Prepared> {
        content.not_empty()?.in_utf8(staging.options, None)?.into_file(staging).map(Prepared::Csv)
    }
}
