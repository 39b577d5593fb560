//! Turns what a person names (a file, a folder, a glob, a pipe) into a [`Source`].
//!
//! Plain CSV and Parquet files are read where they lie. Everything else is staged once, to the
//! caller's scratch folder, as one of those two. Errors name the original, never the staged copy.

mod catalog;
mod content;
mod delta;
mod json_lines;
mod parts;
mod staging;
mod workbook;
mod xml;

use lockstep_plan::{Error, Format, ReadOptions, Result};
use tokio_util::sync::CancellationToken;

pub use self::catalog::{find, list};
use self::content::Content;
pub use self::json_lines::{Members, Text};
use self::parts::Part;
use self::staging::{Records, Staged};
use crate::source::{Delivery, Labelled, ParquetInput, Source};
use lockstep_storage::damage::without_panic;
use lockstep_storage::parallel::in_parallel;
use lockstep_storage::{Location, PinnedFile};

/// The location that stands for standard input.
pub const STANDARD_INPUT: &str = "-";
/// How deep JSON values and XML elements may nest.
pub const MAX_NESTING: usize = 100;
/// How large a workbook may be once it is decompressed.
pub const MAX_WORKBOOK_BYTES: u64 = 4 << 30;

/// Pins a snapshot of any format. It may refer to files in `scratch`, which the caller removes.
pub fn open(
    location: &str,
    key: &[String],
    options: &ReadOptions,
    scratch: &Location,
) -> Result<Source> {
    open_until(&CancellationToken::new(), location, key, options, scratch)
}

/// As [`open`], but staging ends soon after `stop` is cancelled.
pub fn open_until(
    stop: &CancellationToken,
    location: &str,
    key: &[String],
    options: &ReadOptions,
    scratch: &Location,
) -> Result<Source> {
    let scratch = scratch.join(uuid::Uuid::new_v4().simple());
    let root = Location::parse(location)?;
    let location = root.as_str();
    if delta::is_table(&root)? {
        return without_panic(location, || delta::open(&root, options.version, &scratch, stop));
    }
    let parts = parts::expand(location, stop)?;
    if options.version.is_some() || options.format == Some(Format::Delta) {
        return Err(Error::input(format!("{location} is no Delta table: it has no _delta_log"))
            .hint("name the table's folder; only a Delta table has versions"));
    }
    let name = if location == STANDARD_INPUT { &parts[0].label } else { location };
    let cores_each = std::thread::available_parallelism().map_or(1, usize::from) / parts.len();
    let prepared = in_parallel(&parts, |index, part| {
        without_panic(&part.label, || prepare(part, key, options, &scratch.join(index), cores_each))
    })?;
    let (mut text, mut typed, mut staged) = (Vec::new(), Vec::new(), Vec::new());
    let first_format = prepared[0].0;
    for (part, (format, file)) in parts.iter().zip(prepared) {
        if format != first_format {
            let (first, other) = (&parts[0].label, &part.label);
            return Err(Error::input(format!(
                "{name} mixes formats: {first} is {first_format} and {other} is {format}"
            ))
            .hint("pick the snapshot's files with a quoted glob, such as 'exports/*.csv'"));
        }
        match file {
            Prepared::Text(file) => text.push(file),
            Prepared::Typed(file) => typed.push(ParquetInput::from(file)),
            Prepared::Staged(files) => staged.extend(files),
        }
    }
    let closed = staged.iter().any(|part| part.has_end_mark);
    typed.extend(staging::unite(staged));
    let mut source = match (text.is_empty(), typed.is_empty()) {
        (false, _) => Source::csv(name, text, key, options)?,
        (_, false) => Source::parquet(name, typed, None)?,
        _ if closed => Source::empty(name),
        _ => return Err(content::empty(name)),
    };
    let files = parts::files(&parts);
    let written = |file: &PinnedFile| file.location.local()?.metadata().ok()?.modified().ok();
    source.delivery = Some(Delivery {
        location: location.to_owned(),
        modified: files.iter().filter_map(written).max().map(Into::into),
        files,
        // JSON and XML leave a member out wherever it has no value.
        lacking: match first_format {
            Format::JsonLines | Format::Xml => Vec::new(),
            _ => source.lacking_columns()?,
        },
    });
    Ok(source)
}

/// A conflict if a file has grown, come or gone since `source` was opened, as happens while an
/// export is still being written.
pub fn check_unchanged(source: &Source) -> Result<()> {
    let Some(Delivery { location, files, .. }) = &source.delivery else { return Ok(()) };
    if files.is_empty()
        || parts::files(&parts::expand(location, &CancellationToken::new())?) == *files
    {
        return Ok(());
    }
    Err(Error::conflict(format!("{location} changed while it was being read"))
        .hint("run again once the export has finished"))
}

fn check_wanted(stop: &CancellationToken) -> Result<()> {
    if stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
}

enum Prepared {
    Text(Labelled),
    Typed(Labelled),
    Staged(Vec<Staged>),
}

fn prepare(
    part: &Part,
    key: &[String],
    options: &ReadOptions,
    scratch: &Location,
    cores: usize,
) -> Result<(Format, Prepared)> {
    let content = Content::open(part, options)?;
    let (format, records) = (content.format(), Records::new(part, scratch));
    let prepared = match format {
        Format::Csv => Prepared::Text(content.into_file(scratch)?),
        Format::Parquet | Format::Delta => Prepared::Typed(content.into_file(scratch)?),
        Format::JsonLines => {
            Prepared::Staged(json_lines::stage(content.into_reader(), part, scratch, cores)?)
        }
        Format::Xml => {
            Prepared::Staged(vec![xml::stage(content.into_reader(), key, options, records)?])
        }
        Format::Excel => {
            Prepared::Staged(vec![workbook::stage(content.into_reader(), key, options, records)?])
        }
    };
    Ok((format, prepared))
}
