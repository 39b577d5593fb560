//! Random tables, written in random combinations of the shapes that exports come in. Each reads as
//! the clean table does, or is refused. None is misread.

use fastrand::Rng;
use itertools::Itertools;
use lockstep_plan::{
    CompareOptions, Delimiter, ErrorKind, Header, ReadOptions, Result, SpecialCharacter, Widths,
};
use lockstep_sources::source::{Pair, Side, Source};
use lockstep_sources::{Expected, inputs};

use crate::files::{Folder, Row, by_id, rows};

const WORDS: [&str; 14] = [
    "cog",
    "cam shaft",
    "Zürich",
    "a,b",
    "x;y",
    "p|q",
    "5\" pipe",
    "\"Big\" cam",
    "two\nlines",
    "C:\\temp",
    "Total",
    "id",
    "tab\there",
    "north",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Id,
    Code,
    Word,
    Count,
    Amount,
    Day,
}

/// A table's values as Lockstep prints them.
struct Table {
    names: Vec<&'static str>,
    kinds: Vec<Kind>,
    rows: Vec<Row>,
}

impl Table {
    fn random(random: &mut Rng, words: &[&str]) -> Self {
        let others = [
            ("name", Kind::Word),
            ("qty", Kind::Count),
            ("price", Kind::Amount),
            ("due", Kind::Day),
            ("depot", Kind::Word),
        ];
        let key = if random.u8(..4) == 0 { Kind::Code } else { Kind::Id };
        let mut columns = others.into_iter().filter(|_| random.u8(..3) > 0).collect_vec();
        columns.extend(columns.is_empty().then_some(others[1]));
        columns.insert(0, ("id", key));
        let count = [random.usize(2..6), random.usize(6..40), random.usize(250..270)]
            [random.usize(..7) / 3];
        let row = |number: usize| {
            let cell = |&(_, kind): &(&str, Kind)| match kind {
                Kind::Id => Some((3 * number + 11).to_string()),
                Kind::Code => Some(format!("0{number:03}")),
                // A column without values has no type, so the first row is full.
                _ if number > 0 && random.u8(..6) == 0 => None,
                Kind::Word => Some((*random.choice(words).unwrap()).to_owned()),
                Kind::Count => Some(random.u32(..900).to_string()),
                Kind::Amount => Some(format!(
                    "{}.{:02}",
                    random.i32(-3_000_000..3_000_000) | 1,
                    random.u8(..100)
                )),
                Kind::Day => Some(format!("2031-{:02}-{:02}", random.u8(1..13), random.u8(1..29))),
            };
            columns.iter().map(cell).collect()
        };
        let rows = (0..count).map(row).collect();
        let (names, kinds) = columns.into_iter().unzip();
        Self { names, kinds, rows }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quoting {
    WhereNeeded,
    Everything,
    Backslashes,
    Never,
    FixedWidths,
}

/// How one export is written.
#[derive(Debug)]
struct Export {
    delimiter: &'static str,
    quoting: Quoting,
    line_end: &'static str,
    has_header: bool,
    null: &'static str,
    decimal_comma: bool,
    /// The seed of the other choices.
    seed: u64,
}

impl Export {
    fn random(random: &mut Rng) -> Self {
        use Quoting::*;
        let quoting =
            [WhereNeeded, WhereNeeded, WhereNeeded, Everything, Backslashes, Never, FixedWidths];
        let quoting = random.choice(quoting).unwrap();
        let delimiter = random.choice([",", ",", ";", "\t", "|", "~|~", "^"]).unwrap();
        let delimiter = if quoting == Never { "\t" } else { delimiter };
        Self {
            delimiter,
            quoting,
            line_end: random.choice(["\n", "\r\n"]).unwrap(),
            has_header: random.u8(..5) > 0,
            null: random.choice(["", "", "NULL", "\\N"]).unwrap(),
            decimal_comma: delimiter == ";" && random.bool(),
            seed: random.u64(..),
        }
    }

    /// The words that this way of writing can hold.
    fn words(&self) -> Vec<&'static str> {
        let is_bare = matches!(self.quoting, Quoting::Never | Quoting::FixedWidths);
        WORDS.into_iter().filter(|word| !is_bare || !word.contains(['\n', '\t'])).collect()
    }

    fn amount(&self, text: &str, style: u8) -> String {
        let (whole, cents) = text.trim_start_matches('-').split_once('.').unwrap();
        let (between, mark) = if self.decimal_comma { ('.', ',') } else { (',', '.') };
        let between = ["".to_owned(), between.to_string(), "'".into(), " ".into()]
            [usize::from(style % 4)]
        .clone();
        let groups = whole.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
        let digits = format!("{}{mark}{cents}", { groups }.join(&between));
        match (text.starts_with('-'), style / 4) {
            (false, _) => digits,
            (true, 0) => format!("({digits})"),
            (true, 1) => format!("{digits}-"),
            (true, _) => format!("-{digits}"),
        }
    }

    fn field(&self, text: &str) -> String {
        let must = text.contains(['"', '\n']) || self.delimiter.chars().any(|it| text.contains(it));
        match self.quoting {
            Quoting::Everything => format!("\"{}\"", text.replace('"', "\"\"")),
            Quoting::WhereNeeded if must => format!("\"{}\"", text.replace('"', "\"\"")),
            Quoting::Backslashes if must || text.contains('\\') => {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            _ => text.to_owned(),
        }
    }

    /// The file, and the settings that it is read with. They are only those that are never guessed.
    /// Last comes the number of lines below the data.
    fn write(&self, table: &Table) -> (String, ReadOptions, u64) {
        const WIDTH: usize = 18;
        let mut random = Rng::with_seed(self.seed);
        let mut maybe = |one_in: u8| random.u8(..one_in) == 0;
        let is_fixed = self.quoting == Quoting::FixedWidths;
        let [has_title, has_dashes, has_units, repeats_header, has_total, has_count, has_footer] =
            [4, 6, 6, 6, 5, 5, 5].map(&mut maybe);
        let [is_padded, is_spaced, has_formulas, names_separator] =
            [6, 6, 3, 8].map(|it| maybe(it) && !is_fixed);
        let [header_ends, rows_end] = [5, 5].map(|it| maybe(it) && !is_fixed);
        let style = random.u8(..12);
        let line = |fields: Vec<String>, ends: bool| {
            let pad = |(at, field): (usize, String)| match at {
                _ if is_fixed || is_padded && self.has_header => format!("{field:WIDTH$}"),
                1.. if is_spaced && self.has_header => format!(" {field}"),
                _ => field,
            };
            let delimiter = if is_fixed { "" } else { self.delimiter };
            fields.into_iter().enumerate().map(pad).join(delimiter)
                + if ends { delimiter } else { "" }
        };
        let each =
            |cell: &dyn Fn(Kind) -> String| table.kinds.iter().map(|it| cell(*it)).collect_vec();
        let header = line(table.names.iter().map(|it| self.field(it)).collect(), header_ends);
        let mut lines = Vec::new();
        if names_separator && self.delimiter.len() == 1 {
            lines.push(format!("sep={}", self.delimiter));
        }
        if has_title && self.has_header {
            lines.extend([
                "Stock by depot".to_owned(),
                ["id", "Equals: all"].join(self.delimiter),
                String::new(),
            ]);
        }
        if self.has_header {
            lines.push(header.clone());
            lines.extend(has_dashes.then(|| line(each(&|_| "----".into()), rows_end)));
            let unit = |kind| {
                if matches!(kind, Kind::Count | Kind::Amount) {
                    "[kg]".into()
                } else {
                    String::new()
                }
            };
            lines.extend((has_units && !is_fixed).then(|| line(each(&unit), rows_end)));
        }
        for (number, row) in table.rows.iter().enumerate() {
            let cell = |(cell, kind): (&Option<String>, &Kind)| match (cell, kind) {
                (None, Kind::Word) => String::new(),
                (None, _) => self.null.to_owned(),
                (Some(text), Kind::Amount) => self.field(&self.amount(text, style)),
                (Some(text), Kind::Code) if has_formulas => format!("=\"{text}\""),
                (Some(text), _) => self.field(text),
            };
            lines.push(line(row.iter().zip(&table.kinds).map(cell).collect(), rows_end));
            lines
                .extend((number == 0 && repeats_header && self.has_header).then(|| header.clone()));
        }
        let data_end = lines.len();
        if has_total && table.kinds.contains(&Kind::Count) {
            let total = |kind| match kind {
                Kind::Id | Kind::Code => "Total".into(),
                Kind::Count => "12345".into(),
                _ => String::new(),
            };
            lines.push(line(each(&total), rows_end));
        }
        if has_footer && !is_fixed {
            lines.extend([String::new(), "Run by: the night job".into()]);
        }
        if has_count && !is_fixed {
            lines.extend([String::new(), format!("({} rows affected)", table.rows.len())]);
        }
        let widths = table.names.iter().map(|name| ((*name).to_owned(), WIDTH as u64));
        let options = ReadOptions {
            escape: (self.quoting == Quoting::Backslashes).then_some(SpecialCharacter(Some(b'\\'))),
            widths: Widths(widths.filter(|_| is_fixed).collect()),
            ..ReadOptions::default()
        };
        (
            lines.iter().map(|line| format!("{line}{}", self.line_end)).join(""),
            options,
            (lines.len() - data_end) as u64,
        )
    }
}

/// The columns' names and the rows.
fn read(
    folder: &Folder,
    text: &str,
    key: &[String],
    options: &ReadOptions,
) -> Result<(Vec<String>, Vec<Row>)> {
    let file = folder.location("item.csv");
    file.write(text.as_bytes())?;
    let source =
        inputs::open(file.as_str(), Expected::key(key), options, &folder.location("scratch"))?;
    let names = source.column_names();
    let compare = CompareOptions { key: names[..1].to_vec(), ..CompareOptions::default() };
    let pair = Pair::new(Source::empty("old"), source, options, &compare)?.fully_profiled()?;
    Ok((names, rows(&pair, Side::New)?))
}

#[test]
fn a_table_in_any_shape_is_read_right_or_refused() {
    let range = std::env::var("LOCKSTEP_TEST_SEEDS").unwrap_or("0..1000".into());
    let (first, end) = range.split("..").map(|it| it.parse().unwrap()).collect_tuple().unwrap();
    let (folder, mut refused) = (Folder::default(), 0);
    for seed in first..end {
        let mut random = Rng::with_seed(seed);
        let export = Export::random(&mut random);
        let table = Table::random(&mut random, &export.words());
        let (text, mut options, footer) = export.write(&table);
        let is_named = export.has_header || export.quoting == Quoting::FixedWidths;
        let key = if is_named && random.bool() { by_id().key } else { Vec::new() };
        let shown = || {
            format!("seed {seed}, key {key:?}: {export:?}\n{}", text.lines().take(14).join("\n"))
        };
        let (names, rows) = read(&folder, &text, &key, &options).unwrap_or_else(|error| {
            let hint = error.hint.clone().unwrap_or_default();
            assert!(error.kind == ErrorKind::Input && hint.contains("--"), "{error}\n{}", shown());
            refused += 1;
            // The settings that say how the file was written always make it load.
            if export.quoting != Quoting::FixedWidths {
                options.delimiter = Some(Delimiter(export.delimiter.to_owned()));
                options.quote =
                    Some(SpecialCharacter((export.quoting != Quoting::Never).then_some(b'"')));
            }
            options.footer = Some(footer);
            options.header = (!export.has_header).then_some(Header::Absent);
            read(&folder, &text, &key, &options)
                .unwrap_or_else(|again| panic!("{error}\nand then {again}\n{}", shown()))
        });
        let numbered = (1..=table.names.len()).map(|it| format!("column_{it}"));
        let expected = if is_named {
            table.names.iter().map(|it| (*it).to_owned()).collect()
        } else {
            numbered.collect_vec()
        };
        assert_eq!(names, expected, "{}", shown());
        assert_eq!(rows.len(), table.rows.len(), "{}", shown());
        rows.iter().zip(&table.rows).for_each(|(found, row)| assert_eq!(found, row, "{}", shown()));
    }
    assert!(refused * 10 < end - first, "{refused} of {} needed a setting", end - first);
}
