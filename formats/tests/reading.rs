//! What a valid plan means.

use lockstep_formats::{Surroundings, parse_plan};
use lockstep_plan::{ColumnType, Duplicates, History, Origin, Reference, RowLimit, TableLoad};

use crate::parse;

fn tables(text: &str) -> Vec<TableLoad> {
    parse(text).unwrap().tables().unwrap()
}

fn named(source: &str, name: &str) -> Origin {
    Origin::Named { source: source.to_owned(), name: name.to_owned() }
}

#[test]
fn a_table_finds_its_snapshot() {
    let origins = tables(
        "source: exports/${NIGHT}
sources: {erp: 'postgres://u:${SECRET}@db/erp', old: ../archive}
tables:
  a:
  b: {from: B.csv}
  c: {from: 'c-*.csv'}
  d: {from: other/d.csv}
  e: {source: erp, from: sales.e}
  f: {source: erp, query: 'select ''$${x}'''}
  g: {source: old}
  h: {source: 'sqlite:h.data'}
  i: {from: 's3://bucket/i'}",
    );
    let (exports, erp) = ("/plans/sales/exports/night2", "postgres://u:s3: {cret}@db/erp");
    let expected = [
        named(exports, "a"),
        named(exports, "B.csv"),
        Origin::Files(format!("{exports}/c-*.csv")),
        Origin::Files("/plans/sales/other/d.csv".to_owned()),
        named(erp, "sales.e"),
        Origin::Query { source: erp.to_owned(), sql: "select '${x}'".to_owned() },
        named("/plans/archive", "g"),
        named("sqlite:/plans/sales/h.data", "h"),
        Origin::Files("s3://bucket/i".to_owned()),
    ];
    assert_eq!(origins.into_iter().map(|table| table.read.origin).collect::<Vec<_>>(), expected);
}

#[test]
fn settings_read_as_people_write_them() {
    let [line, order] = &tables(
        "\u{feff}source: .\r
tables:\r
  line:\r
    key: [no, 007]\r
    null: NULL\r
    delimiter: tab\r
    types: {price: decimal(12,2), zip: TEXT}\r
    duplicates: latest by changed at\r
    max_deletes: 2.5%\r
    references: {[shop, number]: ORDER}\r
  order: {key: id, max_deletes: 0}",
    )[..] else {
        panic!("not two tables")
    };
    assert_eq!(line.compare.key, ["no", "007"]);
    assert_eq!(line.read.options.null.0, ["NULL"]);
    assert_eq!(line.read.options.delimiter, Some('\t'.into()));
    assert_eq!(line.read.options.types["price"], ColumnType::Decimal { precision: 12, scale: 2 });
    assert_eq!(line.read.options.types["zip"], ColumnType::Text);
    assert_eq!(line.compare.duplicates, Duplicates::LatestBy("changed at".to_owned()));
    assert_eq!(line.apply.max_deletes, Some(RowLimit::Percent(2.5)));
    let (columns, parent) = (vec!["shop".to_owned(), "number".to_owned()], "order".to_owned());
    assert_eq!(line.apply.references, [Reference { columns, parent, ..Reference::default() }]);
    assert_eq!(order.compare.key, ["id"]);
    assert_eq!(order.apply.max_deletes, Some(RowLimit::Rows(0)));
}

#[test]
fn a_table_overrides_what_it_merges_and_that_overrides_the_defaults() {
    let tables = tables(
        "source: .
x-dimension: &dimension {history: [tier], key: [code]}
defaults: {history: all, key: [id]}
tables: {a: {}, b: *dimension, c: {<<: *dimension, history: none}}",
    );
    let settings = tables.iter().map(|it| (it.apply.history.clone(), it.compare.key[0].as_str()));
    let tier = History::Columns(vec!["tier".to_owned()]);
    assert_eq!(
        settings.collect::<Vec<_>>(),
        [(History::All, "id"), (tier, "code"), (History::None, "code")]
    );
}

#[test]
fn a_given_warehouse_spares_the_plans_variables() {
    let around = Surroundings { warehouse: Some("/given"), ..Surroundings::default() };
    let text = "source: /in\nwarehouse: ${UNSET}\ntables: {a: {}}";
    let plan = parse_plan("nightly.yml", text, around).unwrap();
    assert_eq!((plan.name.as_str(), plan.warehouse.as_deref()), ("nightly", Some("/given")));
}
