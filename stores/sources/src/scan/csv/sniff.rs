//! Settles a text file's syntax by its first records: its separator, its quotes and its padding.

use std::cmp::Reverse;

use itertools::Itertools;
use lockstep_plan::{Error, NullMarkers, ReadOptions};

use super::syntax::QuoteError;
use super::tokenizer::{Field, Padding, Record, Separator, Syntax};
use crate::shape::{Clues, Doubt, Row, commonest_width, fits, likely_header};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// The separator is chosen by this many rows.
const SNIFFED_ROWS: usize = 120;

/// Some bytes of a file, from the start of a record on.
#[derive(Clone, Copy)]
pub(super) struct Excerpt<'a> {
    pub bytes: &'a [u8],
    /// Where the bytes start in the file, and on which line.
    pub offset: u64,
    pub line: u64,
    /// The file ends with these bytes.
    pub is_last: bool,
}

impl<'a> Excerpt<'a> {
    /// The file's first bytes, less a byte-order mark and Excel's `sep=` line. Gives that separator.
    pub fn at_start(head: &'a [u8], is_last: bool) -> (Self, Option<u8>) {
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
        let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let said = line.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(line);
        let (bytes, named) = match said.split_at_checked(4) {
            Some((word, [separator, rest @ ..]))
                if word.eq_ignore_ascii_case(b"sep=")
                    && separator.is_ascii()
                    && rest.iter().all(|it| it == separator) =>
            {
                (&text[line.len()..], Some(*separator))
            }
            _ => (text, None),
        };
        (Self { bytes, offset: (head.len() - bytes.len()) as u64, line: 1, is_last }, named)
    }

    /// The records that are not blank, each beside its row.
    pub fn rows(
        self,
        syntax: &Syntax,
        null: &NullMarkers,
    ) -> impl Iterator<Item = (Record<'a>, Row)> {
        let (mut at, mut line, mut last_line) = (0, self.line, self.line - 1);
        std::iter::from_fn(move || {
            loop {
                let record = syntax.record(&self.bytes[at..], self.is_last)?;
                let (start, lines) = (self.offset + at as u64, (last_line, line));
                (at, line) = (at + record.length, line + record.line_ends());
                if !record.is_blank() {
                    last_line = line - 1;
                    let cells = record.fields.iter().map(cell).collect();
                    let row = Row::new(start..start + record.length as u64, lines, cells, null);
                    return Some((record, row));
                }
            }
        })
    }

    fn first_rows(self, syntax: &Syntax, clues: &Clues) -> (Vec<Record<'a>>, Vec<Row>) {
        self.rows(syntax, &clues.options.null).take(SNIFFED_ROWS).unzip()
    }
}

fn cell(field: &Field) -> String {
    String::from_utf8_lossy(field.text.as_deref().unwrap_or_default()).trim().to_owned()
}

/// Gives the syntax, and a note on each thing that it assumes. `named` is from a `sep=` line.
pub(super) fn sniff(
    text: Excerpt,
    named: Option<u8>,
    clues: &Clues,
) -> Result<(Syntax, Vec<String>), Doubt> {
    let ReadOptions { delimiter, quote, escape, widths, .. } = clues.options;
    if !widths.0.is_empty() {
        let separator = Separator::Widths(widths.0.iter().map(|it| it.1 as usize).collect());
        return Ok((
            Syntax { separator, quote: None, escape: None, padding: Padding::Both },
            Vec::new(),
        ));
    }
    let syntax_with = |delimiter: &[u8]| {
        let standard = Syntax::standard(delimiter);
        let quote = quote.map_or(standard.quote, |it| it.0);
        // Quotes that escape themselves are doubled, as they always may be.
        let escape = escape.and_then(|it| it.0).filter(|it| Some(*it) != quote);
        Syntax { quote, escape, padding: Padding::Both, ..standard }
    };
    let given = delimiter.as_ref().map(|it| it.0.clone().into_bytes()).or(named.map(|it| vec![it]));
    let candidates = given.clone().map_or_else(|| candidates(text.bytes), |it| vec![it]);
    let readings = candidates.iter().map(|delimiter| {
        let syntax = syntax_with(delimiter);
        let (records, rows) = text.first_rows(&syntax, clues);
        (rank(delimiter, &rows, clues), syntax, records, rows)
    });
    let Some((_, mut syntax, records, rows)) = readings.min_by_key(|it| Reverse(it.0)) else {
        return Ok((syntax_with(b","), Vec::new()));
    };
    let mut notes = Vec::new();
    let header = if rows.is_empty() { 0 } else { likely_header(&rows, clues) };
    syntax.padding = padding(&records[header..]);
    if syntax.padding != Padding::None {
        notes.push("its fields are padded with spaces, which were removed".to_owned());
    }
    if let Some(row) = rows.get(header).filter(|_| given.is_none()) {
        refuse_other_separator(row, &rows[header + 1..], clues)?;
    }
    if escape.is_none() {
        refuse_escapes(&records, &rows)?;
    }
    if quote.is_none() && records.get(header).is_some_and(is_in_single_quotes) {
        notes.push("its fields are in single quotes".to_owned());
        syntax.quote = Some(b'\'');
    } else if quote.is_none() && syntax.separator == Separator::Text(b"\t".to_vec()) {
        let bare = Syntax { quote: None, ..syntax.clone() };
        if has_bare_quotes(text, &syntax, &bare, header, clues)? {
            notes.push("it does not quote its fields, so each quote is part of a value".to_owned());
            syntax = bare;
        }
    }
    Ok((syntax, notes))
}

/// The comma, the other usual separators that occur, and the commonest runs of unusual ones.
fn candidates(bytes: &[u8]) -> Vec<Vec<u8>> {
    const SEARCHED_BYTES: usize = 16 << 10;
    const TELLING: &[u8] = b"|~^\x01\x1e\x1f";
    let usual = DELIMITERS.iter().filter(|&&it| it == b',' || bytes.contains(&it));
    let is_symbol = |byte: &u8| TELLING.contains(byte) || b":#@!$*".contains(byte);
    let runs = bytes[..bytes.len().min(SEARCHED_BYTES)].split(|byte| !is_symbol(byte));
    let runs = runs.filter(|run| {
        *run == b"::" || *run != b"|" && run.len() <= 4 && run.iter().any(|it| TELLING.contains(it))
    });
    let runs = runs.counts().into_iter().sorted_by_key(|&(run, count)| (Reverse(count), run));
    usual.map(|it| vec![*it]).chain(runs.take(3).map(|(run, _)| run.to_vec())).collect()
}

/// How well a separator explains the rows. Of equal ranks, the first candidate wins.
fn rank(delimiter: &[u8], rows: &[Row], clues: &Clues) -> impl Ord + Copy + use<> {
    let width = commonest_width(rows);
    let with_key = rows.iter().positions(|row| clues.holds_key(row)).collect_vec();
    let shaped = || rows.iter().filter(|row| row.width() == width);
    let heads_rows = |&at: &usize| width > 1 && fits(&rows[at], &rows[at + 1..], width);
    let has_other_header = rows
        .iter()
        .any(|row| row.width() != width && row.filled_count() > 1 && fits(row, rows, width));
    let values = shaped().flat_map(|row| &row.kinds).filter(|kind| kind.is_value()).count();
    (
        with_key.iter().any(heads_rows),
        with_key.iter().any(|&at| rows[at].width() > 1),
        // A table of one column has no separator, and is read as comma-separated.
        !with_key.is_empty() && delimiter == b",",
        width > 1,
        shaped().count() + usize::from(has_other_header),
        // `~|~` explains whatever `|` does.
        if delimiter.contains(&b'|') { delimiter.len() } else { 1 },
        values,
    )
}

/// Refuses text that has `\N` for NULL and other escapes too, as MySQL and PostgreSQL write it.
fn refuse_escapes(records: &[Record], rows: &[Row]) -> Result<(), Doubt> {
    let is_null = |field: &Field| field.raw == br"\N";
    let has_escape = |field: &Field| field.raw.contains(&b'\\') && !is_null(field);
    let has_only_escapes = |field: &Field| {
        let mut bytes = field.raw.iter();
        while bytes.any(|byte| *byte == b'\\') {
            if !bytes.next().is_none_or(|next| br#"Ntnr0\""#.contains(next)) {
                return false;
            }
        }
        // With escapes, a Windows path would have two backslashes after its drive.
        !matches!(field.text.as_deref(), Some([_, b':', b'\\', next, ..]) if *next != b'\\')
    };
    let fields = || records.iter().flat_map(|record| &record.fields);
    let escaped = records.iter().position(|record| record.fields.iter().any(has_escape));
    let Some(at) = escaped.filter(|_| fields().any(is_null) && fields().all(has_only_escapes))
    else {
        return Ok(());
    };
    let error =
        Error::input("a backslash here may be an escape, as the file's `\\N` is, or plain text")
            .hint("say --escape '\\' if a database wrote the file, and else --escape none");
    Err(Doubt { start: rows[at].start, error })
}

fn is_in_single_quotes(header: &Record) -> bool {
    let is_enclosed = |it: &Field| matches!(it.raw.trim_ascii(), [b'\'', .., b'\'']);
    header.fields.len() > 1 && header.fields.iter().all(is_enclosed)
}

/// The padding that the header, which is the first of `records`, shows the whole file to have.
fn padding(records: &[Record]) -> Padding {
    let Some(Record { fields: header, fault: None, .. }) = records.first() else {
        return Padding::None;
    };
    let named = header.iter().filter(|it| it.text.is_some()).collect_vec();
    let leads = |field: &&Field| field.raw.starts_with(b" ");
    let trailing = named.iter().filter(|field| field.raw.ends_with(b" ")).count();
    let widths = |fields: &[Field]| {
        let characters = |it: &Field| String::from_utf8_lossy(it.raw).chars().count();
        // An editor may have removed the spaces at the ends of lines.
        fields[..(fields.len() - 1).max(1)].iter().map(characters).collect_vec()
    };
    let mut rows = records[1..].iter().filter(|it| it.fields.len() == header.len()).peekable();
    let is_aligned = rows.peek().is_some() && rows.all(|it| widths(&it.fields) == widths(header));
    let is_spaced = named.len() > 1 && named[1..].iter().all(leads);
    match trailing {
        _ if is_aligned && (trailing > 0 || named.iter().any(leads)) => Padding::Both,
        2.. if 2 * trailing > named.len() => Padding::Both,
        1.. if is_spaced => Padding::Both,
        _ if is_spaced => Padding::Leading,
        _ => Padding::None,
    }
}

/// Refuses a table of one column that is several, under a separator which is never guessed.
fn refuse_other_separator(header: &Row, rows: &[Row], clues: &Clues) -> Result<(), Doubt> {
    let [name] = &header.cells[..] else { return Ok(()) };
    if rows.is_empty() || clues.holds_key(header) {
        return Ok(());
    }
    let is_in_all = |mark: &&str| {
        let count = name.matches(*mark).count();
        count > 0 && rows.iter().all(|row| row.cells[0].matches(*mark).count() == count)
    };
    let hint = match [":", "#", "!", "*", "¦", "§", " "].iter().find(|it| is_in_all(it)) {
        _ if name.contains("  ") => "give the columns' --widths, as in id=4,name=20".to_owned(),
        Some(_) if header.has_values() => return Ok(()),
        Some(mark) => format!("name the separator, as in --delimiter '{mark}'"),
        None => return Ok(()),
    };
    let error = Error::input("no usual separator splits this line, though it seems to have fields")
        .hint(format!("{hint}; if the table has one column, say --delimiter ,"));
    Err(Doubt { start: header.start, error })
}

/// Whether quotes in tab-separated text are plain characters, as they are where no writer added any.
fn has_bare_quotes(
    text: Excerpt,
    quoting: &Syntax,
    bare: &Syntax,
    header: usize,
    clues: &Clues,
) -> Result<bool, Doubt> {
    if !text.bytes.contains(&b'"') {
        return Ok(false);
    }
    let (records, rows) = text.first_rows(quoting, clues);
    let (Some(records), Some(rows)) = (records.get(header..), rows.get(header..)) else {
        return Ok(false);
    };
    let width = commonest_width(rows);
    let is_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == width;
    let hides_rows = |record: &Record| {
        let mut lines = record.raw.split(|it| b"\r\n".contains(it)).filter(|it| !it.is_empty());
        width > 1 && lines.clone().count() > 1 && lines.all(is_row)
    };
    let fields = || records.iter().flat_map(|record| &record.fields);
    let header_is_quoted =
        records.first().is_some_and(|it| it.fields.iter().any(|it| it.is_quoted));
    if let Some(at) = records.iter().position(hides_rows).filter(|_| !header_is_quoted) {
        let error = Error::input("a quote here may enclose the next lines, or be part of a value")
            .hint("say --quote none if the file does not quote its fields, and else --quote '\"'");
        return Err(Doubt { start: rows[at].start, error });
    }
    // An unclosed quote alone may be where the file was cut off.
    let has_inner_quote = |it: &Field| it.raw.iter().skip(1).any(|byte| *byte == b'"');
    let shows_it = |record: &Record| match record.fault {
        Some(QuoteError::TextAfter(_)) => true,
        Some(QuoteError::Unclosed(_)) => fields().any(has_inner_quote),
        None => false,
    };
    let splits_evenly = || {
        let rows = text.first_rows(bare, clues).1;
        rows.iter().skip(header).filter(|row| row.width() > 1).all(|row| row.width() == width)
    };
    Ok(records.iter().any(shows_it) && !fields().any(|it| it.is_quoted) && splits_evenly())
}
