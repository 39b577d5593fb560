//! Finds the header below any titles, or that there is none.

use std::cmp::Reverse;

use itertools::Itertools;
use lockstep_plan::{Header, NameIndex, fold_name, same_name};

use super::cells::{CellKind, Row, column_kinds, typical_rows};
use super::units::has_units;
use super::{Clues, Doubt, is_numbered_name};

/// The header is among this many first rows.
const SEARCHED_ROWS: usize = 100;

/// The top of a table.
pub struct Head {
    /// One for each field of a row. A column that has no name has an empty one.
    pub names: Vec<String>,
    /// The header's index among the rows.
    pub header: Option<usize>,
    /// The index of the first row of data.
    pub first_data: usize,
    /// The names are those of the file's header, so that a nameless column may be no column at all.
    pub is_named_by_file: bool,
    /// For each column, the kind of value that the first rows agree on.
    pub(super) kinds: Vec<Option<CellKind>>,
    /// A setting, the key or the last load says that this is the header.
    pub(super) is_confirmed: bool,
    pub notes: Vec<String>,
}

impl Head {
    /// Whether the header, were it to come again, could not be taken for a row.
    pub fn is_unlike_data(&self) -> bool {
        self.names.len() > 1 || self.kinds.iter().any(Option::is_some)
    }
}

/// The number of fields that most cells stand in.
pub fn commonest_width(rows: &[Row]) -> usize {
    let counts = rows.iter().map(Row::width).counts();
    let first = |width| rows.iter().position(|row| row.width() == width);
    let rank = |&(width, count): &(usize, usize)| {
        (
            count > 1 && width > 1,
            width > 1,
            if count > 1 { count * width } else { 0 },
            Reverse(first(width)),
        )
    };
    counts.into_iter().max_by_key(rank).map_or(0, |(width, _)| width)
}

/// Whether `header` has a name for each field of rows of `width`, but for separators at line ends.
pub fn fits(header: &Row, rows: &[Row], width: usize) -> bool {
    let ends_within = |row: &Row, fields| row.filled().all(|(column, _)| column < fields);
    match header.width() {
        own if own >= width => ends_within(header, width),
        own if own + 1 == width => {
            rows.iter().filter(|row| row.width() == width).all(|row| ends_within(row, own))
        }
        _ => false,
    }
}

impl Clues<'_> {
    fn holds_all(&self, row: &Row, names: &[&String]) -> bool {
        let holds = |name: &&String| {
            row.filled().any(|(_, cell)| {
                same_name(cell, name) || same_name(&self.selection.stored_name(cell), name)
            })
        };
        !names.is_empty() && names.iter().all(holds)
    }

    /// Whether the row names the key. A number or a date in a row may be data, whatever the key is.
    pub fn holds_key(&self, row: &Row) -> bool {
        let is_telling =
            |name: &&String| !is_numbered_name(name) && name.chars().any(char::is_alphabetic);
        self.holds_all(row, &self.expected.key.iter().filter(is_telling).collect_vec())
    }

    /// Whether most of the row's cells are among `names`.
    fn is_mostly(&self, row: &Row, names: &NameIndex) -> bool {
        let is_known =
            |cell: &str| names.contains(cell) || names.contains(&self.selection.stored_name(cell));
        2 * row.filled().filter(|(_, cell)| is_known(cell)).count() > row.filled_count()
    }

    /// Whether the row names the key, or the columns of the last load.
    fn knows(&self, row: &Row) -> bool {
        self.holds_key(row) || self.is_mostly(row, &NameIndex::new(self.expected.columns))
    }

    /// The names that the settings give the columns.
    fn given_names(&self) -> Option<Vec<String>> {
        match (&self.options.header, &self.options.widths.0[..]) {
            (Some(Header::Names(names)), _) => Some(names.clone()),
            (_, []) => None,
            (_, widths) => Some(widths.iter().map(|(name, _)| name.clone()).collect()),
        }
    }
}

/// The row that is the header, if the table has one. `rows` is not empty.
pub fn likely_header(rows: &[Row], clues: &Clues) -> usize {
    if let Some(Header::Line(line)) = clues.options.header {
        return rows.iter().position(|row| row.line >= line).unwrap_or(rows.len() - 1);
    }
    let width = commonest_width(rows);
    let has_header = clues.options.header != Some(Header::Absent);
    let searched = || (0..rows.len().min(SEARCHED_ROWS)).filter(|&at| !rows[at].is_dashes());
    let fitting = searched().filter(|&at| fits(&rows[at], &rows[at + 1..], width)).collect_vec();
    let with_key = |at: &usize| has_header && clues.holds_key(&rows[*at]);
    let mut candidates = fitting.iter().copied().filter(with_key).collect_vec();
    let has_key = !candidates.is_empty();
    if !has_key {
        // A header of another width is still the header, and its rows are the ones at fault.
        if let Some(at) = searched().filter(with_key).min_by_key(|&at| Reverse(rows[at].width())) {
            return at;
        }
        // A title is narrow, also where separators pad it to the table's width.
        let fullest = fitting.iter().map(|&at| rows[at].filled_count()).max().unwrap_or(0);
        candidates =
            fitting.into_iter().filter(|&at| 2 * rows[at].filled_count() > fullest).collect();
    }
    let Some((&first, later)) = candidates.split_first() else { return 0 };
    let is_better = |best: usize, at: usize| {
        let (row, above) = (&rows[at], &rows[best..at]);
        let fullest_above = above.iter().map(Row::filled_count).max().unwrap_or(0);
        let is_fuller = row.filled_count() > fullest_above;
        // Some files have a blank line after every row.
        let is_alone = rows[at + 1..].iter().take(2).all(|next| next.follows_blank);
        let starts_block = row.follows_blank && !is_alone && row.filled_count() == fullest_above;
        let follows_comments =
            above.iter().all(|it| it.cells[0].starts_with("# ") || it.cells[0].ends_with(':'));
        let heads_values = || {
            let kinds = column_kinds(&typical_rows(&rows[at + 1..], width, &row.cells), width);
            let misfits = row.misfits(&kinds).len();
            misfits > 0 && misfits == kinds.iter().flatten().count()
        };
        has_header
            && !row.has_values()
            && row.cells != rows[best].cells
            && !has_units(row)
            && (has_key && is_fuller
                || (is_fuller || starts_block || follows_comments) && heads_values())
    };
    later.iter().fold(first, |best, &at| if is_better(best, at) { at } else { best })
}

/// What the first full row of a table is.
#[derive(PartialEq)]
enum Verdict {
    Header,
    /// Nothing shows that the row is data, and nothing that it is not.
    PresumedHeader,
    Data,
    Unclear,
}

fn judge(row: &Row, below: &[Row], width: usize) -> Verdict {
    let data = typical_rows(below, width, &row.cells);
    let kinds = column_kinds(&data, width);
    let is_year = |cell: &String| cell.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year));
    let (mut alike, mut years, mut others) = (0, 0, 0);
    let mut misfits = row.misfits(&kinds).len();
    for (column, usual) in kinds.iter().enumerate() {
        let Some(&own) = row.kinds.get(column).filter(|kind| kind.is_value()) else { continue };
        let has_years = || data.iter().any(|row| is_year(&row.cells[column]));
        match usual {
            _ if is_year(&row.cells[column]) && !has_years() => years += 1,
            Some(usual) if *usual == own => alike += 1,
            Some(_) => misfits += 1,
            None => others += 1,
        }
    }
    let counts_from =
        |start: usize| row.filled().all(|(at, cell)| cell == (start + at).to_string());
    match (alike, years, misfits) {
        (0, _, 1..) | (0, 2.., _) => Verdict::Header,
        (0, 0, 0) if others == 0 && !resembles(row, &data) => Verdict::PresumedHeader,
        (1.., _, 0) if row.width() < 3 || !(counts_from(0) || counts_from(1)) => Verdict::Data,
        _ if misfits > alike => Verdict::Header,
        _ => Verdict::Unclear,
    }
}

/// Whether a row of text has a value that comes again below it, or is spelled as its column is.
fn resembles(row: &Row, data: &[&Row]) -> bool {
    let pattern = |cell: &str| match cell.contains('@') {
        true => Some("@".to_owned()),
        false => cell
            .contains(|it: char| it.is_ascii_digit())
            .then(|| cell.chars().map(|it| if it.is_alphanumeric() { 'x' } else { it }).collect()),
    };
    row.filled().any(|(column, cell)| {
        let mut below = data.iter().filter_map(|row| row.cells.get(column));
        let own = pattern(cell).filter(|_| !data.is_empty());
        below.clone().any(|it| it == cell) || own.is_some() && below.all(|it| pattern(it) == own)
    })
}

/// `rows` are the first ones, and at least one.
pub fn find(rows: &[Row], clues: &Clues) -> Result<Head, Doubt> {
    let (at, is_header, given) = match clues.given_names() {
        Some(names) => {
            let (at, is_header) = first_under_names(rows, &names, clues);
            (at, is_header, Some(names))
        }
        None => {
            let at = likely_header(rows, clues);
            (at, is_header(rows, at, clues)?, None)
        }
    };
    let (row, is_named_by_file) = (&rows[at], is_header && given.is_none());
    let mut names = given.unwrap_or_else(|| match is_header {
        true => row.cells.clone(),
        false => vec![String::new(); row.width()],
    });
    let below = &rows[at + usize::from(is_header)..];
    let width = commonest_width(below);
    let named = Row { cells: names.clone(), ..row.clone() };
    if !below.is_empty() && fits(&named, below, width) && is_uniform(below, width, names.len()) {
        names.resize(width, String::new());
    }
    let kinds = column_kinds(&typical_rows(below, names.len(), &row.cells[..]), names.len());
    let is_like_data = |title: &&Row| {
        let is_full = title.width() == names.len() && 2 * title.filled_count() > names.len();
        let mut pairs = title.kinds.iter().zip(&kinds);
        is_full
            && title.misfits(&kinds).is_empty()
            && pairs.any(|(own, usual)| Some(*own) == *usual)
    };
    let is_given = matches!(clues.options.header, Some(Header::Line(_)));
    let block = rows[..=at].iter().rposition(|row| row.follows_blank).unwrap_or(0);
    if let Some(title) = rows[block..at].iter().find(is_like_data).filter(|_| !is_given) {
        return Err(Doubt::new(
            title,
            format!("{} may be a title or data", clues.describe("the row", title)),
            format!(
                "say --header {} if that line is the header, and else --header false",
                row.line
            ),
        ));
    }
    let mut head = Head {
        names,
        header: is_header.then_some(at),
        first_data: at + usize::from(is_header),
        is_named_by_file,
        is_confirmed: clues.options.header.is_some() || !is_named_by_file || clues.knows(row),
        kinds,
        notes: rows[..at].iter().map(|row| clues.skipped("the title", row)).collect(),
    };
    match is_header {
        true if !is_named_by_file => head.notes.push(clues.skipped("the header", row)),
        false if clues.options.header.is_none() && clues.options.widths.0.is_empty() => {
            let note = "it has no header, so its columns are numbered; `header` can name them";
            head.notes.push(note.to_owned());
        }
        _ => {}
    }
    Ok(head)
}

/// One row with a field more than the header has a stray separator in a value. All rows have a habit.
fn is_uniform(rows: &[Row], width: usize, header_width: usize) -> bool {
    width == header_width || rows.iter().all(|row| row.width() != header_width || !row.has_values())
}

fn is_header(rows: &[Row], at: usize, clues: &Clues) -> Result<bool, Doubt> {
    let (row, last) = (&rows[at], clues.expected.columns);
    match clues.options.header {
        Some(Header::Line(line)) if row.line < line => {
            let message = format!("this is the last row, so there is no header on line {line}");
            return Err(Doubt::new(row, message, "give --header the header's line, from 1"));
        }
        Some(Header::Line(_)) => return Ok(true),
        Some(_) => return Ok(false),
        None if clues.knows(row) => return Ok(true),
        None => {}
    }
    let verdict = judge(row, &rows[at + 1..], commonest_width(rows));
    let had_none = !last.is_empty() && last.iter().all(|name| is_numbered_name(name));
    if had_none {
        return Ok(verdict == Verdict::Header);
    }
    // A row just above may be the header of rows that have too many separators, or too few.
    let above = at.checked_sub(1).map(|above| &rows[above]).filter(|above| {
        let is_sentence = above.filled_count() == 1 && above.starts_with_sentence();
        let is_padded = above.width() == row.width() && verdict == Verdict::PresumedHeader;
        !row.follows_blank
            && !is_padded
            && !above.has_values()
            && !above.is_dashes()
            && !is_sentence
    });
    let (line, lacks_key) = (row.line, clues.expected.key.iter().any(|it| !is_numbered_name(it)));
    match (verdict, above) {
        (Verdict::Header, _) | (Verdict::PresumedHeader, None) => Ok(true),
        (Verdict::Data, None) => Ok(false),
        // The error for the key lists the columns, which says more.
        (Verdict::PresumedHeader, _) if lacks_key => Ok(true),
        (_, Some(above)) => Err(Doubt::new(
            above,
            format!(
                "{} may be a title or the header; it has {} fields, and the next row has {}",
                clues.describe("the row", above),
                above.width(),
                row.width()
            ),
            format!(
                "give --header the names of all columns, or --header {line} if the next row is the \
                 header; or name the right --delimiter"
            ),
        )),
        (Verdict::Unclear, None) => Err(Doubt::new(
            row,
            format!("{} may be the header or data", clues.describe("the row", row)),
            format!("say --header {line} if it is the header, and else --header false"),
        )),
    }
}

/// The first row of a table whose names are given, and whether that row is a header all the same.
fn first_under_names(rows: &[Row], names: &[String], clues: &Clues) -> (usize, bool) {
    if let Some(Header::Line(_)) = clues.options.header {
        return (likely_header(rows, clues), true);
    }
    let index = NameIndex::new(names.iter().map(|name| fold_name(name)));
    let is_named = |row: &Row| {
        let is_name = |(at, cell): (usize, &str)| !row.kinds[at].is_value() || index.contains(cell);
        row.width() >= names.len() && clues.is_mostly(row, &index) && row.filled().all(is_name)
    };
    if let Some(at) = rows.iter().take(SEARCHED_ROWS).position(is_named) {
        return (at, true);
    }
    // A narrow row that starts with a value is a bad row, and no title.
    let is_title = |row: &&Row| row.width() < names.len() && !row.kinds[0].is_value();
    match rows.iter().take_while(is_title).count() {
        at if at == rows.len() => (0, false),
        at => {
            let may_have_header = clues.options.header != Some(Header::Absent);
            let is_header = !rows[at].has_values()
                && judge(&rows[at], &rows[at + 1..], names.len()) == Verdict::Header;
            (at, may_have_header && is_header)
        }
    }
}
