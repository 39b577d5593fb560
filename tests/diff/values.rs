//! What counts as a change, and what is refused. Every case runs under every algorithm.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int32Type};
use lockstep_plan::Algorithm;

use super::{SAME, changes, csv, diff, sandbox_with, write_parquet};
use crate::support::Sandbox;

#[track_caller]
fn expect(sandbox: &Sandbox, arguments: &str, expected: [u64; 3]) {
    for algorithm in Algorithm::ALL {
        let found = changes(sandbox, &format!("{arguments} --algorithm {algorithm}"));
        assert_eq!(found, expected, "{algorithm}");
    }
}

#[track_caller]
fn text(flags: &str, old: &str, new: &str, expected: [u64; 3]) {
    let sandbox = sandbox_with(&[("old.csv", old), ("new.csv", new)]);
    expect(&sandbox, &format!("old.csv new.csv {flags}"), expected);
}

/// One column `v` beside the key 0, 1, 2...
#[track_caller]
fn typed(old: impl Array + 'static, new: impl Array + 'static, updated: u64) {
    let (sandbox, rows) = (Sandbox::new(), old.len() as u8);
    let narrow = Arc::new(Int16Array::from_iter_values((0..rows).map(i16::from)));
    let wide = Arc::new(Int64Array::from_iter_values((0..rows).map(i64::from)));
    write_parquet(&sandbox, "old.parquet", vec![("k", narrow), ("v", Arc::new(old))]);
    write_parquet(&sandbox, "new.parquet", vec![("k", wide), ("v", Arc::new(new))]);
    expect(&sandbox, "old.parquet new.parquet -k k --out out.parquet", [0, updated, 0]);
}

#[track_caller]
fn refused(old: &str, new: &str, words: &[&str]) {
    let sandbox = sandbox_with(&[("old.csv", old), ("new.csv", new)]);
    for algorithm in Algorithm::ALL {
        let arguments = format!("old.csv new.csv -k k --out out.csv --algorithm {algorithm}");
        diff(&sandbox, &arguments).refused(words);
        assert!(!sandbox.path("out.csv").exists());
    }
}

#[test]
fn rows_match_by_key_in_any_order() {
    text("-k k", "k,v\n1,a\n2,b\n3,c\n4,d\n", "k,v\n5,e\n4,d\n2,B\n1,a\n", [1, 1, 1]);
    text("-k k", "k,v\nTin,1\nash,2\nöl,3\n", "k,v\nash,2\nöl,3\nTin,1\n", SAME);
    let old = csv("k,v", 0..30_000, |k| format!("{k},{k}"));
    let new = csv("k,v", (0..30_000).rev(), |k| format!("{k},{}", k.max(1)));
    text("-k k", &old, &new, [0, 1, 0]);
}

#[test]
fn null_equals_only_null() {
    text("-k a,b", "a,b,v\nx,,1\n,y,2\n", "a,b,v\n,y,2\nx,,9\n", [0, 1, 0]);
    text("-k k", "k,v\n1,\n2,a\n3,\n4,\n", "k,v\n1,a\n2,\n3,\n4,\"\"\n", [0, 3, 0]);
    text("-k k", "k,v\n1,\n2,a\n", "\"k\",\"v\"\n\"1\",\"\"\n\"2\",\"a\"\n", SAME);
    text("-k k --null NA", "k,v\n1,\n2,5\n", "k,v\n1,NA\n2,5\n", SAME);
    let old = StringArray::from(vec![None, None, Some(""), None]);
    typed(old, StringArray::from(vec![Some("NULL"), Some(""), Some(""), None]), 2);
}

#[test]
fn fields_do_not_run_together() {
    text("-k k", "k,a,b\n1,xy,z\n2,m|,n\n", "k,a,b\n1,x,yz\n2,m,|n\n", [0, 2, 0]);
    text("-k a,b", "a,b\nxy,z\nm|,n\n", "a,b\nx,yz\nm,|n\n", [2, 0, 2]);
}

#[test]
fn numbers_compare_by_value_and_keep_every_digit() {
    text("-k k", "k,v\n1,4.10\n2,7.00\n3,0.5\n", "k,v\n1,4.1\n2,7\n3,0.51\n", [0, 1, 0]);
    text("-k k", "k,v\n07,a\n7,b\n", "k,v\n7,b\n007,a\n", [1, 0, 1]);
    text("-k k", "k,v\n1,0450\n2,3100\n", "k,v\n1,450\n2,3100\n", [0, 1, 0]);
    let long = |last| format!("k,v\n1,{}.{}{last}\n", "9".repeat(20), "9".repeat(17));
    text("-k k", &long(7), &long(8), [0, 1, 0]);
    let (a, b) = ("36893488147419103233,a\n", "36893488147419103234,b\n");
    text("-k k", &format!("k,v\n{a}{b}"), &format!("k,v\n{b}{a}"), SAME);
    let old = Float64Array::from(vec![f64::NAN, 0.0, 1.0]);
    typed(old, Float64Array::from(vec![-f64::NAN, -0.0, 1.0 + f64::EPSILON]), 1);
    let decimals = |v, p, s| Decimal128Array::from(vec![v]).with_precision_and_scale(p, s).unwrap();
    typed(decimals(75, 3, 1), decimals(7500, 20, 3), 0);
}

#[test]
fn instants_compare_across_units_and_zones() {
    let at = |time| format!("k,v\n1,2029-06-30T{time}\n");
    text("-k k", &at("23:30:00+05:30"), &at("18:00:00Z"), SAME);
    let last = 253_402_300_799_000;
    let new = TimestampMicrosecondArray::from(vec![1_000, last * 1_000 + 1]);
    typed(TimestampMillisecondArray::from(vec![1, last]), new, 1);
}

#[test]
fn lists_and_structs_compare_by_element() {
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>;
    typed(lists([Some(vec![Some(1)]), Some(vec![])]), lists([Some(vec![Some(1)]), None]), 1);
    let structs = |values: Vec<i32>| {
        let field = Arc::new(Field::new("n", DataType::Int32, true));
        StructArray::from(vec![(field, Arc::new(Int32Array::from(values)) as ArrayRef)])
    };
    typed(structs(vec![1, 2]), structs(vec![1, 3]), 1);
}

#[test]
fn csv_takes_the_types_of_a_typed_side() {
    let sandbox = sandbox_with(&[("new.csv", "k,n,d,b\n1,3.1,1970-01-02,true\n2,0.02,,false\n")]);
    let amounts = Decimal128Array::from(vec![310, 1]).with_precision_and_scale(5, 2).unwrap();
    let columns: Vec<(_, ArrayRef)> = vec![
        ("k", Arc::new(Int32Array::from(vec![1, 2]))),
        ("n", Arc::new(amounts)),
        ("d", Arc::new(Date32Array::from(vec![Some(1), None]))),
        ("b", Arc::new(BooleanArray::from(vec![true, false]))),
    ];
    write_parquet(&sandbox, "old.parquet", columns);
    expect(&sandbox, "old.parquet new.csv -k k", [0, 1, 0]);
}

#[test]
fn columns_match_by_name() {
    text("-k k", "k,a,b\n1,2,3\n", "B, K ,A\n3,1,2\n", SAME);
    text("-k k", "k,a,b\n1,2,3\n", "k,b,a\n1,2,3\n", [0, 1, 0]);
    text("-k k", "k,a\n1,x\n2,y\n", "k,a,b\n1,x,z\n2,y,\n", [0, 1, 0]);
    text("-k k", "k,a,b\n1,x,p\n2,y,q\n", "k,a\n1,x\n2,Y\n", [0, 1, 0]);
}

#[test]
fn the_way_a_file_was_saved_is_no_change() {
    let clean = "k,n,d\n1,2500.75,2029-03-28\n2,0.5,2029-04-05\n";
    let windows = "\u{feff}k,n,d\r\n\r\n1,\"2500.75\",2029-03-28\r\n,,\r\n2,0.5,2029-04-05";
    text("-k k", clean, windows, SAME);
    text("-k k", clean, "Stock\n\nk;n;d\n1;2500,75;28.03.2029\n2;0,5;05.04.2029\n", SAME);
    text("-k k", "k,v\n1,a\n2,b\n", "k,v\n", [0, 0, 2]);
}

#[test]
fn day_and_month_are_never_guessed() {
    let (old, new) = ("k,due\n1,2029-06-05\n", "k,due\n1,05/06/2029\n");
    refused(old, new, &["due", "--date-format"]);
    text("-k k --date-format %d/%m/%Y", old, new, SAME);
    text("-k k --date-format %m/%d/%Y", old, new, [0, 1, 0]);
}

#[test]
fn large_files_split_between_records_only() {
    let padding = "x".repeat(400);
    let line = |k, last| format!("{k},\"{padding}\n{},{last}\"", k + 1);
    let old = csv("k,v", 0..25_000, |k| line(k, 'a'));
    let new = csv("k,v", 0..25_000, |k| line(k, if k == 19_999 { 'b' } else { 'a' }));
    text("-k k", &old, &new, [0, 1, 0]);
}

#[test]
fn a_late_value_widens_its_column_and_the_first_try_leaves_no_trace() {
    let padding = "x".repeat(200);
    let old = csv("k,v,pad", 0..30_000, |k| format!("{k},{k},{padding}"));
    let new = old.replace("\n5,5,", "\n5,6,").replace("\n17777,17777,", "\n17777,n/a,");
    let sandbox = sandbox_with(&[("old.csv", &old), ("new.csv", &new)]);
    expect(&sandbox, "old.csv new.csv -k k --out out.csv", [0, 2, 0]);
    assert_eq!(sandbox.read("out.csv").lines().count(), 3);
    assert_eq!(super::files_in(sandbox.root()), ["new.csv", "old.csv", "out.csv"]);
}

#[test]
fn flags_change_what_is_equal() {
    let (old, new) = ("k,n,seen\n1,1.00,a\n2,5.00,a\n", "k,n,seen\n1,1.004,b\n2,5.0,a\n");
    text("-k k --ignore seen", old, new, [0, 1, 0]);
    text("-k k --ignore seen --tolerance 0.005", old, new, SAME);
    text("-k k --text", old, new, [0, 2, 0]);
    text("-k k --type n=text", old, new, [0, 2, 0]);
    text("-k k --type v=integer", "k,v\n1,007\n", "k,v\n1,7\n", SAME);
    text("-k k --delimiter new=~", "k,v\n1,a\n", "k~v\n1~a\n", SAME);
}

#[test]
fn a_duplicate_key_is_refused_however_far_apart() {
    refused("k,v\n1,a\n", "k,v\n6021,a\n2,b\n6021,c\n", &["duplicate", "6021", "new.csv"]);
    let both = csv("k,v", (0..30_000).chain([6021]), |k| format!("{k},a"));
    refused(&both, &both, &["duplicate", "6021"]);
}

#[test]
fn repeated_keys_fold_into_the_latest() {
    let new = "k,v,at\n1,b,2\n1,c,3\n1,a,1\n";
    let sandbox = sandbox_with(&[("old.csv", "k,v,at\n1,c,3\n"), ("new.csv", new)]);
    let rule = "--duplicates=latest by at";
    let found = sandbox.json(&["diff", "old.csv", "new.csv", "-k", "k", rule]);
    assert_eq!([&found["unchanged"], &found["folded"]], [1, 2]);
}

#[test]
fn malformed_csv_is_refused_with_its_place() {
    let old = "k,a,b\n1,2,3\n";
    refused(old, "", &["new.csv", "empty"]);
    refused(old, "k,a,b\n1,2,3\n4,5", &["new.csv", "line 3"]);
    refused(old, "k,a,b\n1,2,\"3\n", &["new.csv", "line 2"]);
    refused(old, "k,size,Size\n1,2,3\n", &["new.csv", "ize"]);
    refused("code,colour\n1,2\n", "code,colour\n1,2\n", &["`k`", "code", "colour"]);
}
