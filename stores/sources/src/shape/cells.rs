//! The kinds of value in a row's cells, and the kind that a column's other rows agree on.

use itertools::Itertools;
use lockstep_plan::{DecimalMark, NullMarkers};

use crate::text::{approximate_number, is_date_or_time, is_number};

/// How much of a row a message quotes.
const QUOTED_CHARACTERS: usize = 200;
/// A column has a kind if at least nine in ten of its filled cells do, so that a bad row is no matter.
const AGREEMENT: (usize, usize) = (9, 10);
const PLACEHOLDERS: [&str; 9] = ["null", "\\n", "n/a", "#n/a", "na", "nan", "none", "?", "-"];
const TOTAL_LABELS: [&str; 22] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sub total",
    "sum",
    "balance",
    "opening balance",
    "closing balance",
    "beginning balance",
    "ending balance",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "saldo",
    "anfangssaldo",
    "endsaldo",
    "totaal",
    "totale",
    "total général",
    "solde",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CellKind {
    /// Nothing, or a word for nothing, such as `N/A`.
    Empty,
    Number,
    Date,
    Boolean,
    Text,
}

impl CellKind {
    fn of(text: &str, null: &NullMarkers) -> Self {
        let is_among = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
        match text {
            _ if text.is_empty() || null.matches(text) || is_among(&PLACEHOLDERS) => Self::Empty,
            _ if is_among(&["true", "false"]) => Self::Boolean,
            _ if !text.bytes().any(|byte| byte.is_ascii_digit()) => Self::Text,
            _ if is_number(text.trim_matches(['$', '€', '£', '%']).as_bytes()) => Self::Number,
            _ if is_date_or_time(text.as_bytes()) => Self::Date,
            _ => Self::Text,
        }
    }

    /// Whether a cell of this kind is unlikely to be a column's name.
    pub fn is_value(self) -> bool {
        !matches!(self, Self::Empty | Self::Text)
    }
}

/// A row that has a filled cell.
#[derive(Clone, Debug)]
pub struct Row {
    /// Where the row starts and ends, in the unit of its reader.
    pub start: u64,
    pub end: u64,
    /// The row's first line. At the end of a long file, only differences between lines are known.
    pub line: u64,
    pub follows_blank: bool,
    /// The cells, without outer spaces.
    pub cells: Vec<String>,
    pub kinds: Vec<CellKind>,
}

impl Row {
    /// `last_line` is where the row before ended.
    pub fn new(
        span: std::ops::Range<u64>,
        (last_line, line): (u64, u64),
        cells: Vec<String>,
        null: &NullMarkers,
    ) -> Self {
        let kinds = cells.iter().map(|cell| CellKind::of(cell, null)).collect();
        let follows_blank = line > last_line + 1;
        Self { start: span.start, end: span.end, line, follows_blank, cells, kinds }
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Each filled cell with its column.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn filled_count(&self) -> usize {
        self.filled().count()
    }

    pub fn has_values(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_value())
    }

    pub fn quoted(&self) -> String {
        self.filled().map(|(_, cell)| cell).join(", ").chars().take(QUOTED_CHARACTERS).collect()
    }

    /// Whether the first filled cell reads like prose, a label or a comment.
    pub fn starts_with_sentence(&self) -> bool {
        self.filled()
            .next()
            .is_some_and(|(_, it)| it.contains([' ', ':']) || it.starts_with(['#', '*']))
    }

    /// Whether the row is a drawn line. Single dashes may stand for NULLs, and are none.
    pub fn is_dashes(&self) -> bool {
        let is_drawn = |cell: &str| cell.chars().all(|it| "-=_+| ─═".contains(it));
        self.filled().all(|(_, cell)| is_drawn(cell))
            && self.filled().any(|(_, cell)| cell.chars().count() > 1)
    }

    /// The column of the label, if the row reads like a total: a word for one, and then only values.
    /// Where `column_kinds` allow no text, the label may also have more words.
    pub fn total_label(&self, column_kinds: &[Option<CellKind>]) -> Option<usize> {
        let texts = self.kinds.iter().positions(|kind| *kind == CellKind::Text);
        let at =
            texts.clone().next().filter(|at| !self.kinds[..*at].contains(&CellKind::Number))?;
        let words = self.cells[at].split(|it: char| !it.is_alphabetic());
        let label = words.filter(|it| !it.is_empty()).join(" ").to_lowercase();
        let is_misplaced = column_kinds.get(at).is_some_and(Option::is_some);
        let is_label = |known: &&str| {
            let padded = format!(" {label} ");
            label == *known || is_misplaced && padded.contains(&format!(" {known} "))
        };
        let is_alone = is_misplaced || texts.count() == 1;
        (is_alone && self.kinds.contains(&CellKind::Number) && TOTAL_LABELS.iter().any(is_label))
            .then_some(at)
    }

    /// The column of the label, if that has a word for a total among any others.
    pub fn total_word(&self) -> Option<usize> {
        self.total_label(&vec![Some(CellKind::Number); self.width()])
    }

    /// The column of the row's only filled cell, if that reads like prose.
    pub fn lone_remark(&self) -> Option<usize> {
        let (column, cell) = self.filled().exactly_one().ok()?;
        let has_words = self.kinds[column] == CellKind::Text && cell.contains(char::is_alphabetic);
        (self.width() > 1 && has_words && self.starts_with_sentence()).then_some(column)
    }

    pub fn number(&self, column: usize, mark: DecimalMark) -> Option<f64> {
        approximate_number(self.cells[column].as_bytes(), mark)
    }

    /// The columns in which the row has text, though their kind is another.
    pub fn misfits(&self, column_kinds: &[Option<CellKind>]) -> Vec<usize> {
        let pairs = self.kinds.iter().zip(column_kinds);
        pairs.positions(|(own, usual)| *own == CellKind::Text && usual.is_some()).collect()
    }
}

/// Whether a total is this sum, but for the rounding of floats.
pub fn is_sum(total: f64, sum: f64) -> bool {
    total != 0.0 && (total - sum).abs() <= 1e-9 * total.abs()
}

/// For each column, the kind of value that `rows` agree on. It is `None` for text.
pub fn column_kinds(rows: &[&Row], width: usize) -> Vec<Option<CellKind>> {
    let kind = |column: usize| {
        let kinds = rows.iter().filter_map(|row| row.kinds.get(column).copied());
        let filled = kinds.filter(|kind| *kind != CellKind::Empty);
        let is_agreed = |kind: &CellKind| {
            let count = filled.clone().filter(|it| it == kind).count();
            count > 0 && count * AGREEMENT.1 >= filled.clone().count() * AGREEMENT.0
        };
        [CellKind::Number, CellKind::Date, CellKind::Boolean].into_iter().find(is_agreed)
    };
    (0..width).map(kind).collect()
}

/// The rows that show what a table's data looks like. Those that could be something else, such as
/// totals and remarks, are left out, unless that leaves none.
pub fn typical_rows<'a>(rows: &'a [Row], width: usize, header: &[String]) -> Vec<&'a Row> {
    const MOST_AT_TOP: usize = 3;
    let is_data = |row: &&Row| row.width() == width && !row.is_dashes() && row.cells != header;
    let all = rows.iter().filter(is_data).filter(|row| row.total_word().is_none());
    let (remarks, others): (Vec<_>, Vec<_>) = all.partition(|row| row.lone_remark().is_some());
    let all = if others.is_empty() { remarks } else { others };
    let top = all.iter().take(MOST_AT_TOP).take_while(|row| !row.has_values()).count();
    let is_last_word = |row: &&&Row| {
        let starts_with_text = row.filled().next().is_some_and(|it| !row.kinds[it.0].is_value());
        starts_with_text && width > 1 && 2 * row.filled_count() <= width + 1
    };
    let bottom = all[top..].iter().rev().take_while(is_last_word).count();
    match &all[top..all.len() - bottom] {
        [] => all,
        typical => typical.to_vec(),
    }
}

/// A type that a hint may suggest for a column of values.
pub fn type_for(rows: &[&Row], column: usize) -> &'static str {
    let mut values =
        rows.iter().filter(|row| row.kinds.get(column).is_some_and(|it| it.is_value()));
    match values.clone().next().map(|row| row.kinds[column]) {
        Some(CellKind::Boolean) => "boolean",
        Some(CellKind::Date) if values.clone().all(|row| !row.cells[column].contains(':')) => {
            "date"
        }
        Some(CellKind::Date) => "timestamp",
        _ if values.all(|row| row.cells[column].parse::<i64>().is_ok()) => "integer",
        _ => "decimal(18,6)",
    }
}
