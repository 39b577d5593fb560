//! Parquet is read where it lies, unless it comes compressed or through a pipe.

use lockstep_plan::Result;

use super::{Content, FileFormat, Prepared, Staging};

pub struct Parquet;

impl FileFormat for Parquet {
    fn has_signature(&self, head: &[u8]) -> bool {
        head.starts_with(b"PAR1\x15")
    }

    fn prepare(&self, content: Content, staging: &Staging) -> Result<Prepared> {
        Ok(Prepared::Parquet(vec![content.not_empty()?.into_file(staging)?.into()]))
    }
}
