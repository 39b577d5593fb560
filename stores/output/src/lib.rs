//! Writes rows to a file that a person named, and reports a diff's changes.

mod changes;
mod csv;
mod examples;
mod file;
mod json_lines;
mod parquet;
mod report;

pub use changes::ChangeFile;
pub use examples::{ChangedCell, Example, Operation};
pub use file::{RowEncoder, RowFile, RowFileOptions};
pub use json_lines::encode as encode_json_lines;
pub use report::{Findings, Report, ReportId};
