//! Takes one core's changes, by the quicker of the two ways that a load has.

use lockstep_diff::Changes;
use lockstep_plan::{Error, Result};
use lockstep_warehouse::{ChangeWriter, RepairWriter, RowRepair};

use crate::bulk::BulkWriter;
use crate::staging::{StagingReceipt, StagingWriter};

pub enum PostgresWriter {
    Staging(Box<StagingWriter>),
    Bulk(Box<BulkWriter>),
}

impl ChangeWriter for PostgresWriter {
    type Receipt = StagingReceipt;

    fn write(&mut self, changes: Changes) -> Result<()> {
        match self {
            Self::Staging(writer) => writer.write(changes),
            Self::Bulk(writer) => writer.write(changes),
        }
    }

    fn finish(self) -> Result<StagingReceipt> {
        match self {
            Self::Staging(writer) => writer.finish(),
            Self::Bulk(writer) => writer.finish(),
        }
    }
}

impl RepairWriter for PostgresWriter {
    fn repair(&mut self, rows: RowRepair) -> Result<()> {
        match self {
            Self::Staging(writer) => writer.repair(rows),
            Self::Bulk(_) => Err(Error::bug("a table that does not exist is repaired")),
        }
    }
}
