//! The file formats that a snapshot can come in, and how a file's format is recognized.
//!
//! A new format is a module that implements [`FileFormat`], and a line in [`handler`].

mod csv;
pub mod json_lines;
mod parquet;
mod workbook;
mod xml;

use lockstep_plan::{Format, Result};

use super::content::{COMPRESSED_EXTENSIONS, Content};
use super::staging::Staging;
use crate::scan::{InputFile, ParquetInput};

pub fn handler(format: Format) -> &'static dyn FileFormat {
    match format {
        Format::Csv => &csv::Csv,
        Format::Parquet | Format::Delta => &parquet::Parquet,
        Format::JsonLines => &json_lines::JsonLines,
        Format::Excel => &workbook::Workbook,
        Format::Xml => &xml::XmlFormat,
    }
}

pub trait FileFormat {
    fn extensions(&self) -> &'static [&'static str];

    /// Whether a file's first bytes prove this format, whatever its name or `--format` says.
    fn has_signature(&self, _head: &[u8]) -> bool {
        false
    }

    /// Whether text of no known extension is taken for this format. `start` has its first two
    /// visible characters.
    fn resembles(&self, _start: &[u8]) -> bool {
        false
    }

    /// Whether a record leaves out the columns in which it has no value. A part that lacks a column
    /// is then no sign of a broken export.
    fn omits_nulls(&self) -> bool {
        false
    }

    /// Turns one part of a snapshot into files that can be read in splits.
    fn prepare(&self, content: Content, staging: &Staging) -> Result<Prepared>;
}

pub enum Prepared {
    Csv(InputFile),
    /// A part that shows that its table is empty may have no files.
    Parquet(Vec<ParquetInput>),
    /// The part has no records, and nothing in it shows that its export finished.
    Blank,
}

fn find(test: impl Fn(&dyn FileFormat) -> bool) -> Option<Format> {
    Format::ALL.iter().copied().find(|format| test(handler(*format)))
}

/// A file name without its extensions, and the format that they stand for.
pub fn split_name(name: &str) -> (&str, Option<Format>) {
    let among = |known: &[&str], found| known.iter().any(|k| k.eq_ignore_ascii_case(found));
    let name = match name.rsplit_once('.') {
        Some((stem, extension)) if among(&COMPRESSED_EXTENSIONS, extension) => stem,
        _ => name,
    };
    let Some((stem, extension)) = name.rsplit_once('.') else { return (name, None) };
    (stem, find(|format| among(format.extensions(), extension)))
}

/// Goes by the file's signature, then by what was `asked`, by its name, and by its first characters.
pub fn recognize(head: &[u8], name: &str, asked: Option<Format>) -> Format {
    let start: Vec<_> = head.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
    let known = find(|format| format.has_signature(head)).or(asked).or(split_name(name).1);
    known.or_else(|| find(|format| format.resembles(&start))).unwrap_or(Format::Csv)
}
