//! The file that `--out` writes.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{AsArray, Date32Array, Float64Array, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{SAME, changes, csv, diff, sandbox_with, write_parquet};
use crate::support::{Finished, Sandbox, python_script};

fn one_of_each() -> Sandbox {
    sandbox_with(&[
        ("old.csv", "k,note,n\n1,a,1.25\n2,,2\n3,same,3\n"),
        ("new.csv", "k,note,n\n2,\"\",2\n3,same,3\n4,\"x,\"\"y\"\"\",12345678901234567890.5\n"),
    ])
}

/// The lines in order, since the order of changes is not defined.
fn written(sandbox: &Sandbox, name: &str, flags: &str) -> String {
    diff(sandbox, &format!("old.csv new.csv -k k --out {name} {flags}--json")).success();
    let text = sandbox.read(name);
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}

fn read_parquet(sandbox: &Sandbox, name: &str) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(sandbox.path(name)).unwrap());
    let reader = reader.unwrap();
    let schema = reader.schema().clone();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

#[test]
fn csv_keeps_null_and_empty_text_apart() {
    insta::assert_snapshot!(written(&one_of_each(), "out.csv", "--old-values "), @r#"
    _op,k,note,_old_note,n,_old_n
    delete,1,a,a,1.25,1.25
    insert,4,"x,""y""",,12345678901234567890.50,
    update,2,"",,2.00,2.00
    "#);
}

#[test]
fn json_lines_name_every_column_and_keep_every_digit() {
    insta::assert_snapshot!(written(&one_of_each(), "out.jsonl", "--op-column change "), @r#"
    {"change":"delete","k":1,"note":"a","n":1.25}
    {"change":"insert","k":4,"note":"x,\"y\"","n":12345678901234567890.50}
    {"change":"update","k":2,"note":"","n":2.00}
    "#);
}

#[test]
fn json_lines_keep_not_a_number_apart_from_null() {
    let sandbox = sandbox_with(&[("old.csv", "k,v\n")]);
    let (keys, values) = (Int64Array::from(vec![1]), Float64Array::from(vec![f64::NAN]));
    write_parquet(&sandbox, "new.parquet", vec![("k", Arc::new(keys)), ("v", Arc::new(values))]);
    diff(&sandbox, "old.csv new.parquet -k k --out out.jsonl").success();
    assert_eq!(sandbox.read("out.jsonl"), "{\"_op\":\"insert\",\"k\":1,\"v\":\"NaN\"}\n");
}

#[test]
fn a_value_that_has_no_text_is_refused() {
    let sandbox = sandbox_with(&[("old.csv", "k\n")]);
    let (keys, days) = (Int64Array::from(vec![1]), Date32Array::from(vec![i32::MAX - 1]));
    write_parquet(&sandbox, "new.parquet", vec![("k", Arc::new(keys)), ("v", Arc::new(days))]);
    for out in ["out.csv", "out.jsonl"] {
        diff(&sandbox, &format!("old.csv new.parquet -k k -o {out}")).refused(&[out, ".parquet"]);
        assert!(!sandbox.path(out).exists());
    }
}

#[test]
fn another_reader_opens_the_parquet_file() {
    let sandbox = one_of_each();
    diff(&sandbox, "old.csv new.csv -k k --out out.parquet").success();
    let script =
        "import sys, polars; print(polars.read_parquet(sys.argv[1]).sort('k').write_csv())";
    let read = python_script(script).arg(sandbox.path("out.parquet")).output().unwrap();
    insta::assert_snapshot!(Finished::from(read).success(), @r#"
    _op,k,note,n
    delete,1,a,1.25
    update,2,"",2.00
    insert,4,"x,""y""",12345678901234567890.50
    "#);
}

#[test]
fn many_row_groups_from_all_cores_make_one_file() {
    let new = csv("k", 0..300_000, |k| k.to_string());
    let sandbox = sandbox_with(&[("old.csv", "k\n0\n"), ("new.csv", &new)]);
    assert_eq!(changes(&sandbox, "old.csv new.csv -k k --out out.parquet"), [299_999, 0, 0]);
    let rows = read_parquet(&sandbox, "out.parquet");
    let mut keys = rows.column(1).as_primitive::<Int64Type>().values().to_vec();
    keys.sort_unstable();
    assert!(keys.into_iter().eq(1..300_000));
}

#[test]
fn no_changes_make_a_valid_file() {
    let sandbox = one_of_each();
    for out in ["out.parquet", "out.tsv", "out.jsonl"] {
        assert_eq!(changes(&sandbox, &format!("old.csv old.csv -k k --out {out}")), SAME);
    }
    let rows = read_parquet(&sandbox, "out.parquet");
    assert_eq!((rows.num_rows(), rows.num_columns()), (0, 4));
    assert_eq!([sandbox.read("out.tsv"), sandbox.read("out.jsonl")], ["_op\tk\tnote\tn\n", ""]);
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let new = "k,=v,n\n1,=1+1,-1\n2,@A1,-2\n3,-2+3,\n4,-7.5,\n5,'=x,\n6,'tis,\n7, +A1,\n";
    let sandbox = sandbox_with(&[("old.csv", "k,=v,n\n"), ("new.csv", new)]);
    insta::assert_snapshot!(written(&sandbox, "out.csv", ""), @r#"
    _op,k,"'=v",n
    insert,1,"'=1+1",-1
    insert,2,"'@A1",-2
    insert,3,"'-2+3",
    insert,4,-7.5,
    insert,5,"''=x",
    insert,6,'tis,
    insert,7,"' +A1",
    "#);
    assert!(diff(&sandbox, "old.csv new.csv -k k --out out.csv").stderr.contains("6 cells"));
    diff(&sandbox, "old.csv new.csv -k k --out raw.csv --raw-text").success();
    assert_eq!(changes(&sandbox, "raw.csv new.csv -k k"), SAME);
}

#[test]
fn emitted_changes_are_safe_to_apply_in_the_files_order() {
    let line = |k| format!("{k},{}", "x".repeat(1000));
    let (old, new) = (csv("k,v", 0..4000, line), csv("k,v", (0..4000).rev(), line));
    let sandbox = sandbox_with(&[("old.csv", &old), ("new.csv", &new)]);
    let flags = "--algorithm window --window 16KiB --window-overflow emit --out out.csv --json";
    let found = diff(&sandbox, &format!("old.csv new.csv -k k {flags}")).json();
    assert!(found["exact"] == false && found["deleted"] != 0);
    let mut present = [true; 4000];
    for line in sandbox.read("out.csv").lines().skip(1) {
        let fields: Vec<_> = line.split(',').collect();
        present[fields[1].parse::<usize>().unwrap()] = fields[0] != "delete";
    }
    assert!(present.iter().all(|present| *present));
}

#[test]
fn a_file_that_cannot_be_right_is_refused() {
    let sandbox = sandbox_with(&[("a.csv", "k,_op\n1,x\n")]);
    diff(&sandbox, "a.csv a.csv -k k --out out.xlsx").refused(&["out.xlsx", ".parquet"]);
    diff(&sandbox, "a.csv a.csv -k k --out ./a.csv").refused(&["overwrite"]);
    diff(&sandbox, "a.csv a.csv -k k --out a.csv/out.csv").refused(&["a.csv/out.csv"]);
    diff(&sandbox, "a.csv a.csv -k k --out out.csv").refused(&["`_op`", "--op-column"]);
}
