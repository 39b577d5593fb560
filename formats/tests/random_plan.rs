//! Valid plans that use every setting, with names that are awkward to write down.

use std::time::Duration;

use fastrand::Rng;
use lockstep_plan::{
    Algorithm, Apply, ColumnType, CompareOptions, DeleteLimit, Deletes, Duplicates, Format,
    History, Origin, Plan, Read, ReadOptions, Reference, TableLoad,
};

const NAMES: &[&str] = &[
    "id",
    "null",
    "no",
    "007",
    "a b",
    "a: b",
    "a, b",
    "#x",
    "'",
    "\"",
    "${X}",
    "$${",
    "~",
    "<<",
    "é",
    "a\nb",
    "[x]",
    "x-y",
    "a\\b",
    "- a",
    "a/b",
    "*",
    "a\u{7f}\u{85}\u{2028}z",
];

struct Dice(Rng);

impl Dice {
    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.0.usize(..among.len())].clone()
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.0.u8(..3) == 0).then(|| make(self))
    }

    fn name(&mut self) -> String {
        self.pick(NAMES).to_owned()
    }

    fn names(&mut self, at_least: usize) -> Vec<String> {
        (0..self.0.usize(at_least..3)).map(|_| self.name()).collect()
    }

    fn origin(&mut self, table: &str) -> Origin {
        let sources =
            ["/plans/sales", "/plans/sales/in", "/elsewhere", "s3://b/p", "mysql://u@h/d"];
        let source = self.pick(&sources).to_owned();
        match self.0.u8(..4) {
            0 => {
                Origin::Files(self.pick(&["/plans/sales/a.csv", "/x/*.csv", "s3://b/t"]).to_owned())
            }
            1 => Origin::Query { source, sql: self.name() },
            2 => Origin::Named { source, name: "other.csv".to_owned() },
            _ => Origin::Named { source, name: table.to_owned() },
        }
    }

    fn read_options(&mut self) -> ReadOptions {
        let kinds = [ColumnType::Date, ColumnType::Decimal { precision: 9, scale: 2 }];
        ReadOptions {
            format: self.maybe(|dice| dice.pick(Format::ALL)),
            delimiter: self.maybe(|dice| dice.pick(&['\t', ';', ' ', '$'])),
            encoding: self.maybe(Self::name),
            null: self.maybe(Self::name),
            date_format: self.maybe(Self::name),
            text: self.0.bool(),
            types: self.names(0).into_iter().map(|name| (name, self.pick(&kinds))).collect(),
            sheet: self.maybe(Self::name),
            record: self.maybe(Self::name),
            version: self.maybe(|dice| dice.0.u64(..)),
        }
    }

    fn table(&mut self, name: &str, all: &[&str]) -> TableLoad {
        let read = Read { origin: self.origin(name), options: self.read_options() };
        let compare = CompareOptions {
            key: self.names(0),
            ignore: self.names(0),
            tolerance: self.maybe(|dice| dice.0.f64()),
            duplicates: self.maybe(|dice| Duplicates::LatestBy(dice.name())).unwrap_or_default(),
            algorithm: self.pick(Algorithm::ALL),
        };
        let references = (0..self.0.u8(..3)).map(|_| {
            let columns = self.names(1);
            let parent_columns = self.maybe(|_| columns.clone()).unwrap_or_default();
            Reference { columns, parent: self.pick(all).to_owned(), parent_columns }
        });
        let references = references.collect();
        let (columns, limits) = (self.names(1), [DeleteLimit::Rows(7), DeleteLimit::Percent(0.5)]);
        let apply = Apply {
            table: name.to_owned(),
            references,
            history: self.pick(&[History::None, History::All, History::Columns(columns)]),
            previous: self.names(0),
            surrogate_key: self.maybe(Self::name),
            deletes: self.pick(Deletes::ALL),
            max_deletes: self.maybe(|dice| dice.pick(&limits)),
            covers: self.maybe(Self::name),
            allow_missing_columns: self.0.bool(),
        };
        let table = TableLoad { read, compare, apply };
        if table.mistakes().is_empty() { table } else { self.table(name, all) }
    }
}

pub fn random_plan(seed: u64) -> Plan {
    let mut dice = Dice(Rng::with_seed(seed));
    let count = dice.0.usize(1..4);
    let names = dice.0.choose_multiple(NAMES.iter().copied(), count);
    let tables = names.iter().map(|name| dice.table(name, &names)).collect();
    let mut plan = Plan::from_tables(dice.name(), dice.maybe(|_| "/plans/sales/w".into()), tables);
    plan.objectives.freshness = dice.maybe(|dice| Duration::from_millis(dice.0.u64(1..1 << 30)));
    plan
}
