//! A column keeps its type and spelling from night to night, and a conversion is no change.

use super::{Maker, Site};
use crate::support::{counts, output_of, python_script};

impl Site {
    /// Exports `item` as Parquet, with an `id` from 1 and those values of that pyarrow type in `v`.
    fn export_typed(&self, kind: &str, values: &str) {
        std::fs::remove_file(self.sandbox.path("exports/item.csv")).ok();
        let file = self.sandbox.write("exports/item.parquet", "");
        let script = format!(
            "import sys, pyarrow as pa, pyarrow.parquet as pq\nfrom decimal import Decimal as D\n\
             v = pa.array({values}, pa.{kind})\n\
             pq.write_table(pa.table({{'id': range(1, len(v) + 1), 'v': v}}), sys.argv[1])"
        );
        output_of(python_script(&script).arg(file));
    }

    /// Each value of a column as JSON, which shows its type and every digit.
    fn values(&self, column: &str, flags: &[&str]) -> Vec<String> {
        let rows = self.exact_rows("item", flags).into_iter();
        super::sorted(rows.map(|mut row| row.remove(column).unwrap_or_default()))
    }
}

pub fn a_stray_value_never_turns_a_column_into_text(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    let night = |last: &str| {
        format!("id,price,due,at,open\n1,5.5,2031-01-15,2031-01-15 08:00,true\n{last}\n")
    };
    site.load(1, &night("2,7,2031-01-16,2031-01-16 09:00,false"));
    for (line, column, value) in [
        ("2,N/A,2031-01-16,2031-01-16 09:00,false", "`price`", "N/A"),
        ("2,7,soon,2031-01-16 09:00,false", "`due`", "soon"),
        ("2,7,2031-01-16,infinity,false", "`at`", "infinity"),
        ("2,7,2031-01-16,2031-01-16 09:00,maybe", "`open`", "maybe"),
        ("two,7,2031-01-16,2031-01-16 09:00,false", "`id`", "two"),
    ] {
        site.export("item", &night(line));
        site.run(2, &[]).refused(&[
            "table item",
            "item.csv line 3",
            column,
            value,
            "`null:`",
            "`types:`",
        ]);
    }
    // The marker is remembered for the columns that are not text.
    site.plan("item: {key: [id], history: all, null: N/A}");
    assert_eq!(site.load(2, &night("2,N/A,2031-01-16,2031-01-16 09:00,false")), [0, 1, 0]);
    site.plan("item: {key: [id], history: all}");
    assert_eq!(site.load(3, &night("2,N/A,2031-01-16,2031-01-16 09:00,false")), [0, 0, 0]);
    assert_eq!(site.values("price", &[]), ["", "5.5", "7.0"]);
}

pub fn a_stray_value_is_found_beyond_the_sample(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    site.load(1, "id,price,note\n0,1,\n");
    let price = |id| ["2.25", "#N/A"][usize::from(id == 4321)];
    let rows = (0..5000).map(|id| format!("{id},{},{}\n", price(id), "x".repeat(1000)));
    site.export("item", &format!("id,price,note\n{}", rows.collect::<String>()));
    site.run(2, &[]).refused(&["line 4323", "`price`", "#N/A"]);
}

pub fn a_declared_type_converts_a_column_and_changes_no_row(maker: Maker) {
    let plan = |types: &str| {
        format!("item: {{key: [id], history: all, previous: [price], surrogate_key: sk, {types}}}")
    };
    let site = Site::new(maker, &plan(""));
    site.load(1, "id;price;due\n4,5;1;15.01.2031\n4,25;7;16.01.2031\n");
    site.load(2, "id;price;due\n4,5;5,5;15.01.2031\n4,25;7;16.01.2031\n6;8,25;17.01.2031\n");
    let (numbers, before) = (site.values("sk", &[]), site.exact_rows("item", &[]));

    site.plan(&plan("types: {id: text, price: text, due: text}"));
    site.export("item", "id;price;due\n4,5;5,50;15.01.2031\n4,25;7;16.01.2031\n6;free;open\n");
    assert_eq!(counts(&site.run(3, &["--dry-run"]).json()["tables"]["item"]), [0, 1, 0]);
    assert_eq!(site.exact_rows("item", &[]), before);
    let report = site.run(3, &[]).json()["tables"]["item"].take();
    assert_eq!(counts(&report), [0, 1, 0]);
    assert!(
        report["notes"].to_string().contains("column `due` went from date to text"),
        "{report}"
    );
    assert_eq!(
        site.lines("select id, price, due, previous_price, _valid_to from item"),
        [
            "4,25|7|16.01.2031||",
            "4,5|1.00|15.01.2031||day 2",
            "4,5|5,50|15.01.2031|1.00|",
            "6|8.25|2031-01-17||day 3",
            "6|free|open|8.25|"
        ]
    );
    assert_eq!(site.values("sk", &[])[..4], numbers);
    assert_eq!(counts(&site.sandbox.json(&["changes", &site.warehouse, "item"])), [0, 1, 0]);
    assert_eq!(counts(&site.run(4, &[]).json()["tables"]["item"]), [0, 0, 0]);

    assert_eq!(site.exact_rows("item", &["--run", "2"]), before);
    site.undo().success();
    site.undo().success();
    assert_eq!(site.exact_rows("item", &[]), before);
    assert_eq!(site.values("id", &["--run", "3"])[0], "\"4,25\"");
    site.assert_tidy();
}

pub fn text_becomes_a_number_only_if_every_stored_value_fits(maker: Maker) {
    let plan = |more: &str| {
        format!(
            "item: {{key: [id], history: all, {more}}}, sale: {{key: [id], references: {{item: item}}}}"
        )
    };
    let site = Site::new(maker, &plan(""));
    site.export("sale", "id,item\n1,8\n");
    site.load(1, "id,qty\n007,N/A\n8,100\n");
    site.load(2, "id,qty\n007,9\n8,100\n");
    site.plan(&plan("types: {id: integer, qty: integer}"));
    site.run(3, &[]).refused(&[
        "table item",
        "`qty`",
        "text to integer",
        "id = 007",
        "N/A",
        "`null:`",
    ]);
    site.plan(&plan("types: {id: integer, qty: integer}, null: N/A"));
    assert_eq!(site.load(3, "id,qty\n007,9\n8,100\n"), [0, 0, 0]);
    assert_eq!(site.lines("select id + 1, qty * 2 from item"), ["8|", "8|18", "9|200"]);

    site.undo().success();
    site.plan(&plan(""));
    site.load(3, "id,qty\n7,9\n8,100\n");
    site.plan(&plan("types: {id: integer}"));
    site.run(4, &[]).refused(&["table item", "two stored keys", "id = 7"]);
}

pub fn a_typed_source_may_change_a_type_where_nothing_is_lost(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], history: all}");
    let load = |day, kind, values| {
        site.export_typed(kind, values);
        counts(&site.run(day, &[]).json()["tables"]["item"])
    };
    load(1, "float32()", "[21.35, 16777216]");
    std::fs::remove_file(site.sandbox.path("exports/item.parquet")).unwrap();
    site.export("item", "id,v\n1,21.35\n2,16777217\n");
    site.run(2, &[]).refused(&["line 3", "`v`", "16777217"]);
    assert_eq!(site.load(2, "id,v\n1,21.3500004\n2,16777216\n"), [0, 0, 0]);

    site.export_typed("decimal128(12, 1)", "[D('21.4'), D(16777216)]");
    site.run(3, &[]).refused(&["`v`", "float32 to decimal(12,1)", "21.35"]);
    assert_eq!(load(3, "decimal128(12, 2)", "[D('21.35'), D(16777216)]"), [0, 0, 0]);
    assert_eq!(site.values("v", &[]), ["16777216.00", "21.35"]);
    assert_eq!(load(4, "string()", "['21.35', '16777216']"), [0, 0, 0]);
    assert_eq!(load(5, "float64()", "[21.35, 16777216]"), [0, 0, 0]);
    assert_eq!(load(6, "int64()", "[21, 16777216]"), [0, 1, 0]);
    assert_eq!(site.lines("select v from item"), ["16777216", "21", "21.35"]);
}

pub fn the_spelling_of_dates_and_numbers_is_remembered(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    site.load(1, "id;day;price;stock\n1;06/26/2030;2,50;950\n");
    // The column has never had a point, and no other number shows tonight what it means.
    site.export("item", "id;day;price;stock\n1;06/26/2030;3;1.050\n");
    site.run(2, &[]).refused(&["line 2", "`stock`", "1.050", "thousands"]);
    assert_eq!(site.load(2, "id;day;price;stock\n1;2030-06-26;2,5;1.050\n"), [0, 1, 0]);
    site.load(3, "id;day;price;stock\n1;06/10/2030;1.200,75;12.000\n");
    assert_eq!(site.lines("select day, price, stock from item"), ["2030-06-10|1200.75|12000"]);
    site.load(4, "id;day;price;stock\n1;26/06/2030;3;7\n");
    site.load(5, "id;day;price;stock\n1;06/10/2030;3;7\n");
    assert_eq!(site.lines("select day from item"), ["2030-10-06"]);

    assert_eq!(site.load(6, "id;day;price;stock\n1;06/10/2030;3;1.050\n"), [0, 1, 0]);
    assert_eq!(site.lines("select stock from item"), ["1050"]);
}

pub fn a_past_run_is_shown_in_the_types_that_it_had(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id]}");
    site.load(1, "id,n,day\n1,9,2030-01-02\n");
    site.load(2, "id,n,day\n1,9,2030-01-02\n2,1.5,2030-01-02 08:00\n");
    assert_eq!(site.values("n", &["--run", "1"]), ["9"]);
    assert_eq!(site.values("day", &["--run", "1"]), ["\"2030-01-02\""]);
}

pub fn a_flows_read_remembers_too(maker: Maker) {
    let site = Site::new(maker, "item: {input: dear, key: [id], history: all}");
    let nodes =
        "nodes:\n  prices: {op: read}\n  dear: {op: filter, input: prices, where: id > 0}\n";
    site.sandbox.write("plan.yaml", site.sandbox.read("plan.yaml") + nodes);
    site.export("prices", "id,price,day\n1,5.5,26/06/2030\n");
    site.run(1, &[]).success();
    site.export("prices", "id,price,day\n1,N/A,03/08/2030\n");
    site.run(2, &[]).refused(&["prices.csv line 2", "`price`", "N/A"]);
    site.export("prices", "id,price,day\n1,5.5,03/08/2030\n2,7,");
    site.run(2, &[]).refused(&["prices.csv", "cut off"]);
    site.export("prices", "id,price,day\n1,5.5,03/08/2030\n");
    site.run(2, &[]).success();
    assert_eq!(site.lines("select day from item"), ["2030-06-26", "2030-08-03"]);
}
