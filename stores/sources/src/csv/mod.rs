//! Delimited text in UTF-8: its header, its records and their fields.

mod file;
mod header;
mod records;
mod splits;
mod syntax;

pub(crate) use file::CsvFile;
pub(crate) use records::Records;
pub(crate) use splits::CsvReader;
