//! A table with random settings, and its random exports.

use fastrand::Rng;
use itertools::Itertools;

use super::model::{AMOUNT, Cells, PREVIOUS, Settings, Snapshot};

pub const KEYS: usize = 12;
/// The child's column that refers to the parent.
pub const PARENT: &str = "parent";
const ALWAYS: [&str; 4] = [AMOUNT, "Unit Cost", "order", PARENT];
/// Exports have these on some nights only.
pub const SOMETIMES: [&str; 2] = ["größe", "last"];
/// `latest by` keeps the row that is greatest in this column.
const SEQUENCE: &str = "seq";

pub struct Table {
    pub name: &'static str,
    pub settings: Settings,
    pub surrogate_key: bool,
    two_part_key: bool,
    latest_by: bool,
    /// The table has no reference, and each export changes every row that it does not cover.
    is_for_repairs: bool,
    /// The nights on which the amount and the key are declared as text.
    text_nights: std::ops::Range<usize>,
    /// What the source holds, of which a night exports some columns.
    source: Snapshot,
}

/// One night's export.
#[derive(Clone)]
pub struct Export {
    pub columns: Vec<&'static str>,
    pub rows: Snapshot,
    pub csv: String,
    /// The most digits that an amount has after its point.
    pub scale: usize,
}

impl Table {
    pub fn random(name: &'static str, rng: &mut Rng) -> Self {
        let ignore = ["order", PARENT].into_iter().filter(|_| rng.u8(..4) == 0).collect_vec();
        let all = [&ALWAYS[..], &SOMETIMES, &[SEQUENCE]].concat();
        let history =
            rng.choice([None, Some(vec![AMOUNT]), Some(vec!["Unit Cost"]), Some(all)]).unwrap();
        let covers = if rng.u8(..4) == 0 { KEYS / 2 } else { KEYS };
        let first_as_text = rng.usize(1..8);
        Self {
            name,
            settings: Settings {
                history,
                ignore,
                previous: rng.bool(),
                soft_deletes: rng.u8(..3) == 0,
                covers,
            },
            surrogate_key: rng.bool(),
            two_part_key: name == "child" && rng.bool(),
            latest_by: rng.u8(..3) == 0,
            text_nights: first_as_text..first_as_text + rng.usize(1..3),
            is_for_repairs: false,
            source: Snapshot::new(),
        }
    }

    /// A table whose versions tell which rows each night held.
    pub fn for_repairs(name: &'static str, rng: &mut Rng) -> Self {
        let mut table = Self { is_for_repairs: true, ..Self::random(name, rng) };
        let (all, settings) =
            ([&ALWAYS[..], &SOMETIMES, &[SEQUENCE]].concat(), &mut table.settings);
        if settings.covers < KEYS || rng.u8(..3) == 0 {
            settings.history = Some(all);
        }
        table
    }

    pub fn is_text_on(&self, night: usize) -> bool {
        self.text_nights.contains(&night)
    }

    /// The amount is declared as a decimal from the night after its nights as text.
    pub fn is_declared_on(&self, night: usize) -> bool {
        night >= self.text_nights.start
    }

    pub fn plan(&self, night: usize) -> String {
        let Settings { history, ignore, previous, soft_deletes, covers } = &self.settings;
        let key = if self.two_part_key { "key: [id, part]" } else { "key: [id]" };
        let types = match self.is_text_on(night) {
            true => "types: {amount: text, id: text}",
            false => "types: {amount: 'decimal(24,2)', id: integer}",
        };
        let history = history.as_ref().map(|tracked| match tracked[..] {
            [only] => format!("history: [{only}]"),
            _ => "history: all".to_owned(),
        });
        let (ignore, covers) = (
            format!("ignore: [{}]", ignore.join(", ")),
            format!("where: 'cast(id as integer) < {covers}'"),
        );
        let settings = [
            (true, key),
            (true, "allow_missing_columns: true"),
            (true, &ignore),
            (history.is_some(), history.as_deref().unwrap_or_default()),
            (self.settings.covers < KEYS, &covers),
            (*previous, "previous: [amount]"),
            (*soft_deletes, "deletes: soft"),
            (self.surrogate_key, "surrogate_key: sk"),
            (self.latest_by, "duplicates: latest by seq"),
            (self.is_declared_on(night), types),
            (self.name == "child" && !self.is_for_repairs, "references: {parent: parent}"),
        ];
        format!(
            "{}: {{{}}}",
            self.name,
            settings.iter().filter(|(on, _)| *on).map(|(_, it)| it).join(", ")
        )
    }

    /// The columns that a stored row may have beside its key and its times.
    pub fn stored_columns() -> Vec<&'static str> {
        [&ALWAYS[..], &SOMETIMES, &[SEQUENCE, PREVIOUS]].concat()
    }

    /// Changes the source, and exports it. Nearly every row refers to one of `parents`.
    pub fn next_night(&mut self, night: usize, parents: &[usize], rng: &mut Rng) -> Export {
        for key in 0..KEYS {
            if key > 0 && rng.u8(..5) == 0 {
                self.source.remove(&key);
                continue;
            }
            let is_new = !self.source.contains_key(&key);
            let cells = self.source.entry(key).or_default();
            for name in ALWAYS.into_iter().chain(SOMETIMES) {
                let has_lost_parent = name == PARENT
                    && cells.get(name).is_some_and(|it| !parents.contains(&it.parse().unwrap()));
                if is_new || rng.u8(..6) == 0 || has_lost_parent && rng.u8(..20) > 0 {
                    cells.remove(name);
                    cells.extend(value(name, night, parents, rng).map(|it| (name, it)));
                }
            }
            let is_stamped = self.is_for_repairs && key >= self.settings.covers;
            cells.insert(SEQUENCE, if is_stamped { night } else { 1 }.to_string());
        }
        // The first row gives the amount a type from the first night on.
        self.source.entry(0).or_default().entry(AMOUNT).or_insert("7".to_owned());

        let mut columns = [&ALWAYS[..], &[SEQUENCE]].concat();
        columns.extend(SOMETIMES.into_iter().filter(|_| rng.u8(..3) > 0));
        rng.shuffle(&mut columns);
        let mut rows = self.source.clone();
        rows.values_mut().for_each(|cells| cells.retain(|name, _| columns.contains(name)));
        let mut lines =
            rows.iter().map(|(key, cells)| self.line(*key, &columns, cells)).collect_vec();
        // A row that gives way has no parent, which must not matter.
        let outdated = Cells::from([(SEQUENCE, "0".to_owned()), (PARENT, "99".to_owned())]);
        let repeated = rows.keys().filter(|_| self.latest_by && rng.u8(..4) == 0);
        lines.extend(repeated.map(|key| self.line(*key, &columns, &outdated)));
        rng.shuffle(&mut lines);

        let key = if self.two_part_key { "id,part" } else { "id" };
        let csv = format!("{key},{}\n{}", columns.join(","), lines.concat());
        let fractions =
            rows.values().filter_map(|cells| Some(cells.get(AMOUNT)?.split_once('.')?.1.len()));
        Export { scale: fractions.max().unwrap_or(0), columns, rows, csv }
    }

    fn line(&self, key: usize, columns: &[&str], cells: &Cells) -> String {
        let cell = |name: &&str| match cells.get(name) {
            Some(text) if text.contains([',', '"', '\n']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            text => text.cloned().unwrap_or_default(),
        };
        let part = if self.two_part_key { format!(",p{}", key % 2) } else { String::new() };
        format!("{key}{part},{}\n", columns.iter().map(cell).join(","))
    }
}

fn value(column: &str, night: usize, parents: &[usize], rng: &mut Rng) -> Option<String> {
    let choices: &[&str] = match column {
        PARENT => return parents.get(rng.usize(..=parents.len())).map(usize::to_string),
        // No float tells the last two apart.
        AMOUNT if night < 2 => &["0", "-12", "9007199254740992", "9007199254740993"],
        AMOUNT => &["7", "1.5", "-0.25", "9007199254740992", "9007199254740993"],
        "Unit Cost" => &["cog", "Cog", "a,b", "say \"x\"", "two\nlines", "NULL!", "';--"],
        "order" => &["true", "false"],
        "größe" if night < 2 => &[],
        "größe" => &["1999-12-31", "2024-02-29", "9999-12-31"],
        _ => &["1", "2"],
    };
    choices.get(rng.usize(..=choices.len())).map(|text| (*text).to_owned())
}
