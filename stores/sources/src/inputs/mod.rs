//! Turns what a person names (a file, a folder, a glob, a pipe) into a [`Source`].
//!
//! Plain CSV and Parquet files are read where they lie. Everything else is staged once, to the
//! caller's scratch folder, as one of those two. Errors name the original, never the staged copy.

mod content;
mod delta;
mod folder;
mod formats;
mod parts;
mod staging;

use lockstep_plan::{Error, Format, ReadOptions, Result};
use lockstep_storage::damage::without_panic;
use lockstep_storage::parallel::in_parallel;
use lockstep_storage::{Location, PinnedFile};
use tokio_util::sync::CancellationToken;

use self::content::Content;
pub use self::folder::{find, list};
use self::formats::Prepared;
pub use self::formats::json_lines::{JsonMembers, MemberName};
use self::parts::InputPart;
pub use self::parts::STANDARD_INPUT;
use self::staging::{StagedColumns, Staging};
use crate::limits::empty;
use crate::source::{DeliveredFiles, Source};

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
    let parts = parts::expand(location)?;
    if options.version.is_some() || options.format == Some(Format::Delta) {
        return Err(Error::input(format!("{location} is no Delta table: it has no _delta_log"))
            .hint("name the table's folder; only a Delta table has versions"));
    }
    let name = if location == STANDARD_INPUT { &parts[0].label } else { location };
    let cores = std::thread::available_parallelism().map_or(1, usize::from) / parts.len();
    let columns = StagedColumns::default();
    let prepare = |index, part: &InputPart| {
        let (content, scratch) = (Content::open(part)?, scratch.join(index));
        let format = formats::recognize(&content.head, &part.label, options.format);
        let staging = Staging { part, key, options, scratch, cores, stop, columns: &columns };
        Ok((format, formats::handler(format).prepare(content, &staging)?))
    };
    let prepared =
        in_parallel(&parts, |index, part| without_panic(&part.label, || prepare(index, part)))?;
    let (format, mut csv, mut parquet) = (prepared[0].0, Vec::new(), None::<Vec<_>>);
    for (part, (other_format, files)) in parts.iter().zip(prepared) {
        if other_format != format {
            let (first, other) = (&parts[0].label, &part.label);
            return Err(Error::input(format!(
                "{name} mixes formats: {first} is {format} and {other} is {other_format}"
            ))
            .hint("pick the snapshot's files with a quoted glob, such as 'exports/*.csv'"));
        }
        match files {
            Prepared::Csv(file) => csv.push(file),
            Prepared::Parquet(files) => parquet.get_or_insert_default().extend(files),
            Prepared::Blank => {}
        }
    }
    let mut source = match parquet {
        Some(mut files) => {
            columns.apply(&mut files);
            Source::parquet(name, files, None)?
        }
        None if csv.is_empty() => return Err(empty(name)),
        None => Source::csv(name, csv, key, options)?,
    };
    let (files, omits_nulls) = (parts::files(&parts), formats::handler(format).omits_nulls());
    let written = |file: &PinnedFile| file.location.local()?.metadata().ok()?.modified().ok();
    source.delivery = Some(DeliveredFiles {
        location: location.to_owned(),
        modified: files.iter().filter_map(written).max().map(Into::into),
        files,
        lacking: if omits_nulls { Vec::new() } else { source.lacking_columns()? },
    });
    Ok(source)
}

/// Fails with a conflict if a file has grown, come or gone since `source` was opened, as happens
/// while an export is still being written.
pub fn check_unchanged(source: &Source) -> Result<()> {
    let Some(DeliveredFiles { location, files, .. }) = &source.delivery else { return Ok(()) };
    if files.is_empty() || parts::files(&parts::expand(location)?) == *files {
        return Ok(());
    }
    Err(Error::conflict(format!("{location} changed while it was being read"))
        .hint("run again once the export has finished"))
}
