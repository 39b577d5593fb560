//! A pinned CSV file with its header read.

use itertools::Itertools;
use lockstep_plan::{Error, ReadOptions, Result};
use serde::{Deserialize, Serialize};

use super::header::{self, DELIMITERS};
use super::records::{Dialect, SyntaxError, utf8};
use crate::limits::{check_names, require_columns};
use crate::scan::InputFile;
use lockstep_storage::OpenFile;

/// The header must end within this many bytes.
const HEAD_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvFile {
    pub input: InputFile,
    pub names: Vec<String>,
    pub dialect: Dialect,
    /// Where the header ends.
    pub(super) body: u64,
    /// Where each split starts, once the whole file has been read to find out.
    pub(super) exact_starts: Option<Vec<u64>>,
}

impl CsvFile {
    pub fn open(input: InputFile, key: &[String], options: &ReadOptions) -> Result<Self> {
        let (file, label) = (input.file.open()?, &input.label);
        let head = file.read(0..HEAD_BYTES)?;
        let delimiters = match options.delimiter {
            None => DELIMITERS.to_vec(),
            Some(given) if given.is_ascii() && !"\"\r\n".contains(given) => vec![given as u8],
            Some(given) => {
                return Err(Error::input(format!("{given:?} cannot separate fields"))
                    .hint("give one ASCII character that is no quote and no line end"));
            }
        };
        let is_partition = |key: &&String| {
            input.partition_values.iter().any(|(name, _)| lockstep_plan::same_name(name, key))
        };
        let key = key.iter().filter(|key| !is_partition(key)).cloned().collect_vec();
        let whole = head.len() as u64 == input.file.size;
        let Some(row) = header::find(&head, whole, &delimiters, &key) else {
            return Err(no_header(&file, label, &head, whole));
        };
        let locate = |fault| locate(&file, label, 0, fault);
        if utf8(&head[..row.end]).map_err(locate)?.contains('\0') {
            return Err(Error::input(format!("{label} is not UTF-8 text"))
                .hint("name its encoding, as in --encoding utf-16le, or its --format"));
        }
        let numbered = |(index, name): (usize, String)| match name.is_empty() {
            true => format!("column_{}", index + 1),
            false => name,
        };
        let names = row.names.into_iter().enumerate().map(numbered).collect_vec();
        require_columns(label, &key, &names)?;
        check_names(&names).map_err(|error| locate(SyntaxError { offset: row.start, error }))?;
        let dialect = Dialect {
            delimiter: row.delimiter,
            fields: names.len(),
            quotes_everything: row.all_quoted,
            null: options.null.clone(),
        };
        let body = input.file.size.min(row.end as u64 + 1);
        Ok(Self { input, names, dialect, body, exact_starts: None })
    }

    /// Names the line at `offset`, for which it reads the file up to there.
    pub fn place(&self, offset: u64) -> Result<String> {
        place(&self.input.file.open()?, &self.input.label, offset)
    }
}

fn no_header(file: &OpenFile, label: &str, head: &[u8], whole: bool) -> Error {
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || DELIMITERS.contains(byte);
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    if whole && text.iter().all(is_filler) {
        return Error::input(format!("{label} is empty"))
            .hint("export it again; a table with no rows still has its header");
    }
    let error = Error::input("no header that ends within 1 MiB and closes its quotes")
        .hint("check that this is a CSV file, or name its --format");
    locate(file, label, 0, SyntaxError { offset: 0, error })
}

/// Adds the file and line to a fault in the piece that starts at `base`.
pub(super) fn locate(file: &OpenFile, label: &str, base: u64, fault: SyntaxError) -> Error {
    place(file, label, base + fault.offset as u64)
        .map_or_else(|error| error, |place| fault.error.within(place))
}

fn place(file: &OpenFile, label: &str, offset: u64) -> Result<String> {
    const PIECE: usize = 4 << 20;
    let (mut line, mut after_cr) = (1_u64, false);
    for start in (0..offset).step_by(PIECE) {
        let piece = file.read(start..offset.min(start + PIECE as u64))?;
        let follows_cr =
            |at: usize| at.checked_sub(1).map_or(after_cr, |before| piece[before] == b'\r');
        let ends = memchr::memchr2_iter(b'\n', b'\r', &piece);
        line += ends.filter(|&at| piece[at] == b'\r' || !follows_cr(at)).count() as u64;
        after_cr = piece.last() == Some(&b'\r');
    }
    Ok(format!("{label} line {line}"))
}
