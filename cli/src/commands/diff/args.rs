//! The flags of `lockstep diff`.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use lockstep_diff::{Side, WindowSettings};
use lockstep_output::{ChangeFile, RowFileOptions};
use lockstep_plan::{
    Algorithm, ColumnType, CompareOptions, Duplicates, Error, Format, ReadOptions, Result,
    WindowOverflow,
};
use lockstep_sources::inputs::STANDARD_INPUT;
use lockstep_storage::Location;

use crate::report::ReportArgs;

const SIDES: &str = "Flags marked [SIDE=] apply to both snapshots, or to one after old= or new=.";

#[derive(clap::Args)]
#[command(after_help = SIDES)]
pub struct Args {
    /// The earlier snapshot: a file, folder, glob, s3:// address, DATABASE_URL#TABLE, or - for
    /// standard input
    pub old: String,
    /// The later snapshot, likewise
    pub new: String,
    #[command(flatten)]
    pub compare: Comparing,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub read: Reading,
    #[command(flatten)]
    pub tuning: Tuning,
}

impl Args {
    pub fn check(&self) -> Result<()> {
        if self.old == STANDARD_INPUT && self.new == STANDARD_INPUT {
            return Err(Error::input("only one snapshot can come from standard input")
                .hint("name a file or a pipe for the other"));
        }
        let real = |path: &str| Path::new(path).canonicalize().unwrap_or(path.into());
        match &self.output.out {
            Some(out) if [&self.old, &self.new].iter().any(|side| real(side) == real(out)) => {
                Err(Error::input(format!("--out {out} would overwrite a snapshot"))
                    .hint("name another file"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing")]
pub struct Comparing {
    /// The columns that identify a row [default: a database table's primary key]
    #[arg(short, long, value_name = "COLUMNS", value_delimiter = ',')]
    key: Vec<String>,
    /// Columns whose changes make no update
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Numbers outside the key that differ by no more than this are equal
    #[arg(long, value_name = "NUMBER", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// What a repeated key means: `refuse`, or `latest by COLUMN`
    #[arg(long, value_name = "RULE", default_value = "refuse", value_parser = parsed::<Duplicates>)]
    duplicates: Duplicates,
    /// How changes are found; all give the same answer
    #[arg(long, value_name = "NAME", default_value = "auto")]
    #[arg(value_parser = word::<Algorithm>(Algorithm::WORDS))]
    algorithm: Algorithm,
}

impl Comparing {
    pub fn options(&self) -> CompareOptions {
        CompareOptions {
            key: self.key.clone(),
            ignore: self.ignore.clone(),
            tolerance: self.tolerance,
            duplicates: self.duplicates.clone(),
            algorithm: self.algorithm,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write every change to this .parquet, .csv, .tsv or .jsonl file
    #[arg(short, long, value_name = "FILE")]
    out: Option<String>,
    /// Follow each column of the file with its old value, as _old_COLUMN
    #[arg(long, requires = "out")]
    old_values: bool,
    /// The file's column for insert, update or delete
    #[arg(long, value_name = "NAME", default_value = "_op", requires = "out")]
    op_column: String,
    /// In CSV, put no apostrophe before text that a spreadsheet would run as a formula
    #[arg(long, requires = "out")]
    raw_text: bool,
    /// Show this many inserts, updates and deletes
    #[arg(long, value_name = "ROWS", default_value_t = 5)]
    pub sample: usize,
    /// Exit with 1 if rows differ, or a column was added or removed
    #[arg(long)]
    pub exit_code: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl Output {
    pub fn file(&self) -> Result<Option<ChangeFile>> {
        let Some(out) = &self.out else { return Ok(None) };
        let mut file = RowFileOptions::new(Location::parse(out)?)?;
        file.raw_text = self.raw_text;
        Ok(Some(ChangeFile {
            file,
            op_column: self.op_column.clone(),
            old_values: self.old_values,
        }))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// csv, parquet, jsonl, excel, xml or delta [default: by extension, else by content]
    #[arg(long, value_name = "[SIDE=]FORMAT", value_parser = sided(parsed::<Format>))]
    format: Vec<Sided<Format>>,
    /// The character between CSV fields, or `tab` [default: found from the header]
    #[arg(long, value_name = "[SIDE=]CHAR", value_parser = sided(delimiter))]
    delimiter: Vec<Sided<char>>,
    /// The encoding of text with no byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "[SIDE=]NAME", value_parser = sided(plain::<String>))]
    encoding: Vec<Sided<String>>,
    /// A workbook's sheet [default: the one that holds the key]
    #[arg(long, value_name = "[SIDE=]NAME", value_parser = sided(plain::<String>))]
    sheet: Vec<Sided<String>>,
    /// The XML element of one record [default: the outermost that holds the key]
    #[arg(long, value_name = "[SIDE=]NAME", value_parser = sided(plain::<String>))]
    record: Vec<Sided<String>>,
    /// A Delta table's version [default: the latest]
    #[arg(long, value_name = "[SIDE=]N", value_parser = sided(plain::<u64>))]
    delta_version: Vec<Sided<u64>>,
    /// Text that stands for NULL, beside the empty field
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Option<String>,
    /// How dates are spelled, such as %d/%m/%Y
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<String>,
    /// A column's type: text, boolean, integer, decimal(P,S), float, date, time, timestamp or
    /// timestamptz. May be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = declared)]
    types: Vec<(String, ColumnType)>,
    /// Compare every column as text
    #[arg(long)]
    text: bool,
}

impl Reading {
    pub fn options(&self, side: Side) -> ReadOptions {
        ReadOptions {
            format: value_for(side, &self.format),
            delimiter: value_for(side, &self.delimiter),
            encoding: value_for(side, &self.encoding),
            null: self.null.clone(),
            date_format: self.date_format.clone(),
            text: self.text,
            types: self.types.iter().cloned().collect(),
            sheet: value_for(side, &self.sheet),
            record: value_for(side, &self.record),
            version: value_for(side, &self.delta_version),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tuning")]
pub struct Tuning {
    /// Spill to disk past this much memory, such as 512MiB [default: follows the machine]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// The size of each aging buffer of the window algorithm [default: follows --memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    window: Option<u64>,
    /// What becomes of a row that leaves the window unmatched. `emit` reports it at once, so a row
    /// that only moved far shows as a delete and an insert
    #[arg(long, value_name = "RULE", default_value = "join")]
    #[arg(value_parser = word::<WindowOverflow>(WindowOverflow::WORDS))]
    window_overflow: WindowOverflow,
}

impl Tuning {
    pub fn window(&self) -> WindowSettings {
        WindowSettings { bytes: self.window, overflow: self.window_overflow }
    }
}

/// A value for one side, or for both.
type Sided<T> = (Option<Side>, T);
type Parsed<T> = Result<T, String>;

fn value_for<T: Clone>(side: Side, given: &[Sided<T>]) -> Option<T> {
    let last = |wanted| given.iter().rev().find(|(side, _)| *side == wanted);
    last(Some(side)).or(last(None)).map(|(_, value)| value.clone())
}

fn sided<T>(parse: fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Sided<T>> + Clone {
    move |text| match text.split_once('=') {
        Some(("old", value)) => Ok((Some(Side::Old), parse(value)?)),
        Some(("new", value)) => Ok((Some(Side::New), parse(value)?)),
        _ => Ok((None, parse(text)?)),
    }
}

fn plain<T: FromStr<Err: Display>>(text: &str) -> Parsed<T> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn parsed<T: FromStr<Err = Error>>(text: &str) -> Parsed<T> {
    text.parse().map_err(|error: Error| match error.hint {
        Some(hint) => format!("{}; {hint}", error.message),
        None => error.message,
    })
}

fn word<T>(words: &'static [&str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}

pub fn size(text: &str) -> Parsed<u64> {
    let bytes = text.parse::<ByteSize>().ok().map(|size| size.0).filter(|bytes| *bytes > 0);
    bytes.ok_or("give a size such as 512MiB or 2GB".to_owned())
}

fn tolerance(text: &str) -> Parsed<f64> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number.ok_or("give a number that is not negative, such as 0.001".to_owned())
}

fn delimiter(text: &str) -> Parsed<char> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "give one character, or `tab`".to_owned()),
    }
}

fn declared(text: &str) -> Parsed<(String, ColumnType)> {
    let (column, kind) = text.rsplit_once('=').ok_or("write COLUMN=TYPE, as in zip=text")?;
    Ok((column.to_owned(), parsed(kind)?))
}
