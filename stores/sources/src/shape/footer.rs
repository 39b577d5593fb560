//! The last rows that are no data: notes, totals and row counts.

use itertools::Itertools;
use lockstep_plan::{DecimalMark, Error, Result};

use super::cells::{CellKind, Row, is_sum, typical_rows};
use super::{Clues, Doubt, Head, stray_rows};

/// A footer is found among this many last rows.
pub const LAST_ROWS: usize = 100;

#[derive(Default)]
pub struct Footer {
    /// How many of the last rows are no data.
    pub rows: usize,
    /// How many lines they take, with the blank ones between them.
    pub lines: u64,
    pub count: Option<RowCount>,
    pub notes: Vec<String>,
}

/// The number of rows that a file says it has.
pub struct RowCount {
    stated: u64,
    text: String,
    /// A database's client wrote it, so it counts nothing but rows.
    is_exact: bool,
}

impl RowCount {
    /// Reads `(37 rows affected)`, `37 rows selected.`, `Total records: 37` and `TRAILER,37`.
    fn of(row: &Row) -> Option<Self> {
        const NOUNS: [&str; 7] = ["row", "rows", "record", "records", "lines", "trailer", "trl"];
        const OTHERS: &str =
            "s affected selected returned exported in set total count of number no";
        let text = row.quoted();
        let lower = text.to_lowercase();
        // MySQL's client adds the time that the query took.
        let said = lower.split_once(" in set").map_or(&*lower, |(count, _)| count);
        let words = said.split(|it: char| !it.is_alphabetic()).filter(|it| !it.is_empty());
        let is_known = |word| NOUNS.contains(&word) || OTHERS.split(' ').any(|it| it == word);
        let number = said.trim_matches(|it: char| !it.is_ascii_digit());
        let stated = number.replace([',', '.'], "").parse().ok()?;
        let is_exact = row.filled_count() == 1 && said.trim_start_matches('(').starts_with(number);
        (words.clone().any(|it| NOUNS.contains(&it)) && { words }.all(is_known)).then_some(Self {
            stated,
            text,
            is_exact,
        })
    }

    pub fn check(&self, label: &str, rows: u64) -> Result<()> {
        if rows == self.stated {
            return Ok(());
        }
        let message = format!("{label} ends with {:?}, but it has {rows} rows", self.text);
        Err(Error::input(message).hint(match self.is_exact {
            true => {
                "rows are missing, or a value holds a line end that is not quoted; export it again"
            }
            false => "export it again; if that line counts something else, skip it with --footer 1",
        }))
    }
}

/// `data` are the table's first rows below its header, and `last` its last ones. With `is_whole`,
/// `data` has them all.
pub fn find(
    head: &Head,
    data: &[Row],
    last: &[Row],
    is_whole: bool,
    clues: &Clues,
) -> Result<Footer, Doubt> {
    let mut footer = Footer::default();
    let width = head.names.len();
    let typical = typical_rows(data, width, &head.names);
    let has_gaps = typical.iter().skip(1).rev().skip(1).any(|row| row.follows_blank);
    let last_line = last.last().map_or(0, |row| row.line);
    let table = Table { head, typical, data, is_whole };
    for (at, row) in last.iter().enumerate().rev() {
        let count = RowCount::of(row).filter(|it| it.is_exact || table.is_out_of_place(row));
        // A block below a blank line is set apart only if none of its rows could be data.
        let block = || last[..=at].iter().rev().take_while_inclusive(|row| !row.follows_blank);
        let is_apart = || {
            !has_gaps
                && block().last().is_some_and(|row| row.follows_blank)
                && block().all(|row| table.is_out_of_place(row) || table.is_remark(row))
        };
        let what = match clues.options.footer {
            Some(lines) if last_line - row.line < lines => "the footer",
            Some(_) => break,
            None if count.as_ref().is_some_and(|it| !it.is_exact || table.may_be_note(row)) => {
                "the row count"
            }
            None if row.is_dashes() || ["\u{1a}", "\\."].contains(&&*row.quoted()) => "the line",
            None if table.is_total(row, clues)? => "the total",
            None if table.is_out_of_place(row) && (is_apart() || table.is_note(row)) => {
                "the footer"
            }
            None if table.is_remark(row) && is_apart() => return Err(doubt(row, "a note", clues)),
            None => break,
        };
        let is_checked = |it: &RowCount| it.is_exact || clues.options.footer.is_none();
        footer.count = footer.count.or(count.filter(is_checked));
        footer.notes.insert(0, clues.skipped(what, row));
        (footer.rows, footer.lines) = (footer.rows + 1, last_line - row.line + 1);
    }
    let end = last.get(last.len() - footer.rows).map_or(u64::MAX, |row| row.start);
    for rows in [data, last] {
        let rows = &rows[..rows.partition_point(|row| row.start < end)];
        stray_rows::refuse(head, rows, &table.typical, clues)?;
    }
    Ok(footer)
}

fn doubt(row: &Row, what: &str, clues: &Clues) -> Doubt {
    Doubt::new(
        row,
        format!("{} may be {what} or data", clues.describe("the row", row)),
        "say with --footer how many last lines are no data; that is 0 if all are",
    )
}

/// The rows that a last row is compared with.
struct Table<'a> {
    head: &'a Head,
    typical: Vec<&'a Row>,
    data: &'a [Row],
    is_whole: bool,
}

impl Table<'_> {
    fn width(&self) -> usize {
        self.head.names.len()
    }

    /// Whether the row cannot be one of the table's. One that was cut off starts as the others do.
    fn is_out_of_place(&self, row: &Row) -> bool {
        let Some((first, _)) = row.filled().next() else { return false };
        match self.head.kinds.get(first) {
            Some(Some(_)) => {
                let is_sparse = 2 * row.filled_count() <= self.width() + 1;
                row.kinds[first] == CellKind::Text
                    && row.cells[first].contains(char::is_alphabetic)
                    && (row.width() != self.width() || is_sparse)
            }
            _ => {
                let is_label = row.filled_count() == 1 || row.cells[first].contains(':');
                row.width() < self.width() && is_label
            }
        }
    }

    fn may_be_note(&self, row: &Row) -> bool {
        row.filled_count() == 1 && (self.width() != 1 || row.quoted().starts_with('('))
            || row.follows_blank
    }

    /// Whether the row is a lone sentence, and the table's rows are fuller.
    fn is_remark(&self, row: &Row) -> bool {
        let is_fuller = |other: &&Row| other.start >= row.start || other.filled_count() > 1;
        row.filled_count() == 1
            && !row.has_values()
            && row.starts_with_sentence()
            && self.width() > 1
            && self.typical.iter().all(is_fuller)
    }

    /// Whether a row that is out of place is a note, though no blank line sets it apart.
    fn is_note(&self, row: &Row) -> bool {
        let is_among_values = !row.misfits(&self.head.kinds).is_empty();
        let is_comment = row.cells[0].starts_with("# ");
        self.width() > 1 && (is_among_values && row.starts_with_sentence() || is_comment)
    }

    fn is_total(&self, row: &Row, clues: &Clues) -> Result<bool, Doubt> {
        if row.width() != self.width() || self.width() == 1 {
            let label = row.total_label(&self.head.kinds);
            return Ok(label.is_some_and(|_| self.is_out_of_place(row)) && self.width() > 1);
        }
        let is_always_filled = |column: usize| {
            self.typical.iter().all(|it| it.start >= row.start || !it.cells[column].is_empty())
        };
        let lacks_first = row.cells[0].is_empty() && is_always_filled(0);
        let first = row.filled().next().map(|(column, _)| column);
        let is_misplaced = first.is_some_and(|it| row.misfits(&self.head.kinds).contains(&it));
        let has_gap =
            || (0..self.width()).any(|it| row.cells[it].is_empty() && is_always_filled(it));
        match row.total_label(&self.head.kinds) {
            Some(at) if self.head.kinds[at].is_some() || has_gap() || self.adds_up(row, 2) => {
                Ok(true)
            }
            Some(_) => Err(doubt(row, "a total", clues)),
            None if !lacks_first && !is_misplaced => Ok(false),
            None if self.is_whole => Ok(self.adds_up(row, 3)),
            None if self.sums(row).any(|(own, first)| own > first && first > 0.0) => {
                Err(doubt(row, "a total", clues))
            }
            None => Ok(false),
        }
    }

    /// Whether one of the row's numbers is the sum of at least so many above it.
    fn adds_up(&self, row: &Row, least: usize) -> bool {
        self.is_whole
            && self.above(row).count() >= least
            && self.sums(row).any(|(own, sum)| is_sum(own, sum))
    }

    fn above(&self, row: &Row) -> impl Iterator<Item = &Row> + Clone {
        let (start, width) = (row.start, self.width());
        self.data.iter().filter(move |it| it.start < start && it.width() == width)
    }

    /// Each of the row's numbers beside the sum of those above it, under either decimal mark.
    fn sums<'r>(&'r self, row: &'r Row) -> impl Iterator<Item = (f64, f64)> + 'r {
        let columns = row.kinds.iter().positions(|kind| *kind == CellKind::Number);
        let both = columns.cartesian_product(DecimalMark::ALL.iter().copied());
        both.filter_map(move |(column, mark)| {
            let number = |row: &Row| row.number(column, mark);
            let numbers = self.above(row).filter_map(number).collect_vec();
            (numbers.len() > 1).then_some((number(row)?, numbers.iter().sum()))
        })
    }
}
