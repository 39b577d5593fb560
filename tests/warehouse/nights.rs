//! Random schemas and random nights, against a model that is a map from key to row.
//!
//! The warehouse equals the last snapshot, history as of any night equals that night's snapshot,
//! and undo restores the night before.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{Maker, Row, Site, sorted};
use crate::support::counts;

const SEEDS: u64 = 6;
const NIGHTS: usize = 4;
const KEYS: usize = 12;

type Snapshot = BTreeMap<usize, Row>;

#[derive(Clone, Copy)]
enum Kind {
    /// Whole at first, with decimals from some night on.
    Number,
    Text,
    Date,
    Boolean,
}

struct Column {
    name: String,
    kind: Kind,
    /// The night from which exports have it.
    since: usize,
    /// The night from which it has values.
    filled: usize,
    tracked: bool,
}

struct Table {
    name: String,
    key: Vec<&'static str>,
    columns: Vec<Column>,
    versioned: bool,
    soft_deletes: bool,
    surrogate_key: bool,
    /// One for each night so far.
    snapshots: Vec<Snapshot>,
}

impl Table {
    fn random(name: &str, rng: &mut Rng) -> Self {
        let (versioned, tracks_all) = (rng.u8(..4) > 0, rng.bool());
        let column = |index: usize| Column {
            name: ["first", "Unit Cost", "order", "größe", "last"][index].to_owned(),
            kind: rng.choice([Kind::Number, Kind::Text, Kind::Date, Kind::Boolean]).unwrap(),
            since: if index < 2 { 1 } else { rng.usize(1..NIGHTS) },
            filled: rng.usize(..3),
            tracked: versioned && (tracks_all || index == 0),
        };
        let columns = (0..5).map(column).collect();
        Self {
            name: name.to_owned(),
            key: if rng.bool() { vec!["id"] } else { vec!["id", "part"] },
            columns,
            versioned,
            soft_deletes: rng.u8(..3) == 0,
            surrogate_key: rng.bool(),
            snapshots: Vec::new(),
        }
    }

    fn settings(&self) -> String {
        let history = self.versioned.then(|| match self.columns.iter().all(|c| c.tracked) {
            true => "history: all",
            false => "history: [first]",
        });
        let soft = self.soft_deletes.then_some("deletes: soft");
        let optional = [history, soft, self.surrogate_key.then_some("surrogate_key: sk")];
        let optional: String = optional.into_iter().flatten().map(|it| format!(", {it}")).collect();
        format!("{}: {{key: [{}], previous: [first]{optional}}}", self.name, self.key.join(", "))
    }

    /// Makes the next night's snapshot, and gives its CSV.
    fn next_night(&mut self, rng: &mut Rng) -> String {
        let night = self.snapshots.len() + 1;
        let columns: Vec<_> = self.columns.iter().filter(|column| column.since <= night).collect();
        let mut rows = self.snapshots.last().cloned().unwrap_or_default();
        for key in 0..KEYS {
            if key > 0 && rng.u8(..5) == 0 {
                rows.remove(&key);
                continue;
            }
            let is_new = !rows.contains_key(&key);
            let row = rows.entry(key).or_default();
            let parts = self.key.len();
            let key = [(key / parts).to_string(), format!("p{}", key % parts)];
            row.extend(self.key.iter().zip(key).map(|(name, part)| (name.to_string(), Some(part))));
            for column in &columns {
                let cell = row.entry(column.name.clone()).or_default();
                if night >= column.filled && (is_new || rng.u8(..6) == 0) {
                    *cell = value(column.kind, night, rng);
                }
            }
        }
        let mut names: Vec<_> = rows[&0].keys().collect();
        rng.shuffle(&mut names);
        let quoted = |text: &String| format!("\"{}\"", text.replace('"', "\"\""));
        let cell = |text: &String| match text.is_empty() || text.contains([',', '"', '\n']) {
            true => quoted(text),
            false => text.clone(),
        };
        let line = |row: &Row| {
            let cells = names.iter().map(|name| row[*name].as_ref().map(cell).unwrap_or_default());
            cells.collect::<Vec<_>>().join(",") + "\n"
        };
        let mut lines: Vec<_> = rows.values().map(line).collect();
        rng.shuffle(&mut lines);
        let header = names.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(",");
        self.snapshots.push(rows);
        format!("{header}\n{}", lines.concat())
    }

    /// The last night's inserts, updates and deletes.
    fn changes(&self) -> [u64; 3] {
        let (new, earlier) = self.snapshots.split_last().unwrap();
        let old = earlier.last().cloned().unwrap_or_default();
        let names: Vec<_> = new[&0].keys().map(String::as_str).collect();
        let differs = |key: &&usize| {
            old.get(key).is_some_and(|old| only(old, &names) != only(&new[key], &names))
        };
        let inserted = new.keys().filter(|key| !old.contains_key(key)).count();
        let deleted = old.keys().filter(|key| !new.contains_key(key)).count();
        [inserted, new.keys().filter(differs).count(), deleted].map(|count| count as u64)
    }

    /// `stored` is every row of the table after the last night.
    fn check(&self, stored: &[Row]) {
        let last = self.snapshots.len();
        for night in if self.versioned { 1 } else { last }..=last {
            // Untracked columns are overwritten, so only the last night's can be checked.
            let kept = self.columns.iter().filter(|column| column.tracked || night == last);
            let names: Vec<_> = self.key.iter().copied().chain(kept.map(|c| &*c.name)).collect();
            let day = |row: &Row, name: &str| {
                row.get(name)?.as_ref()?.strip_prefix("day ")?.parse::<usize>().ok()
            };
            let live = stored.iter().filter(|row| {
                day(row, "_valid_from").is_none_or(|from| from <= night)
                    && day(row, "_valid_to").is_none_or(|to| to > night)
                    && day(row, "_deleted_at").is_none()
            });
            let expected = self.snapshots[night - 1].values().map(|row| only(row, &names));
            let found = live.map(|row| only(row, &names));
            assert_eq!(sorted(found), sorted(expected), "{} as of night {night}", self.name);
        }
        if self.surrogate_key {
            let numbers: BTreeSet<_> = stored.iter().filter_map(|row| row["sk"].clone()).collect();
            assert_eq!(numbers.len(), stored.len(), "surrogate keys of {}", self.name);
        }
        if self.soft_deletes && !self.versioned {
            let ever: BTreeSet<_> = self.snapshots.iter().flat_map(BTreeMap::keys).collect();
            assert_eq!(stored.len(), ever.len(), "one row for each key of {}", self.name);
        }
    }
}

fn value(kind: Kind, night: usize, rng: &mut Rng) -> Option<String> {
    let choices: &[&str] = match kind {
        Kind::Number if night < 3 => &["0", "7", "-12"],
        Kind::Number => &["7", "1.5", "-0.25", "123456789012"],
        Kind::Text => &["cog", "Cog", "a,b", "say \"x\"", "two\nlines", "NULL", "';--"],
        Kind::Date => &["1999-12-31", "2024-02-29", "9999-12-31"],
        Kind::Boolean => &["true", "false"],
    };
    choices.get(rng.usize(..=choices.len())).map(|text| (*text).to_owned())
}

/// A column that a row lacks is NULL.
fn only(row: &Row, names: &[&str]) -> Vec<Option<String>> {
    names.iter().map(|name| row.get(*name).cloned().flatten()).collect()
}

/// Undo may leave an added column behind, empty.
fn filled(rows: &[Row]) -> Vec<Row> {
    sorted(rows.iter().map(|row| row.clone().into_iter().filter(|(_, v)| v.is_some()).collect()))
}

pub fn random_nights_match_a_model(maker: Maker) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut tables = ["one", "two"].map(|name| Table::random(name, &mut rng));
        let site = Site::new(maker, &tables.each_ref().map(Table::settings).join(", "));
        let dump = |flags: &[&str]| ["one", "two"].map(|name| site.rows(name, flags));
        let mut stored = Vec::new();
        for night in 1..=NIGHTS {
            for table in &mut tables {
                let csv = table.next_night(&mut rng);
                site.export(&table.name, &csv);
            }
            let report = site.run(night, &["--allow-deletes"]).json();
            stored.push(dump(&[]));
            for (table, rows) in tables.iter().zip(&stored[night - 1]) {
                assert_eq!(
                    counts(&report["tables"][&table.name]),
                    table.changes(),
                    "night {night}"
                );
                table.check(rows);
            }
        }
        let comparable = |dump: &[Vec<Row>; 2]| dump.each_ref().map(|rows| filled(rows));
        let past = rng.usize(1..NIGHTS);
        let then = dump(&["--run", &past.to_string()]);
        assert_eq!(comparable(&then), comparable(&stored[past - 1]), "as of run {past}");
        for night in [NIGHTS - 1, NIGHTS - 2] {
            site.undo().success();
            assert_eq!(comparable(&dump(&[])), comparable(&stored[night - 1]), "back to {night}");
        }
        site.assert_tidy();
    }
}
