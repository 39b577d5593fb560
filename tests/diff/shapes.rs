//! Files as other programs write them. Each equals its clean twin, or is refused with the flag that
//! makes it do so.

use rust_xlsxwriter::{Format, Worksheet};

use super::workbooks::book;
use super::{SAME, changes, csv, diff, sandbox_with};
use crate::support::counts;

const CLEAN: &str = "id,name,qty\n1,cog,5\n2,cam,\n3,rod,7\n";

#[test]
fn each_skipped_row_is_quoted_in_a_note() {
    let cases = [
        (
            "Stock of May\nid,Equals: all\n\nid,name,qty\n1,cog,5\n2,cam,\n3,rod,7\n",
            "id, Equals: all",
        ),
        ("id,name,qty\n,,pcs\n1,cog,5\n2,cam,\n3,rod,7\n", "the units \"pcs\""),
        ("id,name,qty\nOpening balance,,0\n1,cog,5\n2,cam,\n3,rod,7\n", "Opening balance, 0"),
        ("id,name,qty\n1,cog,5\n2,cam,\n3,rod,7\n,,12\n", "the total \"12\""),
        ("id,name,qty\n1,cog,5\n2,cam,\n3,rod,7\nTotal for May,,99\n", "Total for May, 99"),
        ("id,name,qty\n1,cog,5\n2,cam,\n3,rod,7\nTRAILER,3\n", "TRAILER, 3"),
        ("id,name,qty\n1,cog,5\n2,cam,\n3,rod,7\nTRAILER,3,\n", "TRAILER, 3"),
        ("'id','name','qty'\n'1','cog','5'\n'2','cam',''\n3,'rod',7\n", "single quotes"),
        ("id,name,qty\n1,cog,5\n\u{feff}id,name,qty\n2,cam,\n3,rod,7\n", "repeats the header"),
        (
            " id | name | qty \n----+------+-----\n  1 | cog  |   5\n  2 | cam  |    \n  3 | rod  |   7\n(3 rows)\n",
            "(3 rows)",
        ),
    ];
    for (text, quoted) in cases {
        let sandbox = sandbox_with(&[("old.csv", CLEAN), ("new.xls", text)]);
        let report = diff(&sandbox, "old.csv new.xls -k id --json").json();
        assert_eq!(counts(&report), SAME, "{text}");
        let notes = report["notes"].as_array().unwrap();
        assert!(notes.iter().any(|note| note.as_str().unwrap().contains(quoted)), "{notes:?}");
    }
}

#[test]
fn two_readings_are_refused_with_the_flag_that_decides() {
    let cases = [
        ("id,v\na,1\nTotal,5\n", "id,v\na,1\n", "line 3", "--footer new=1 --footer old=0"),
        ("1,cog\n2,cam\n", "id,v\n1,cog\n2,cam\n", "no header", "--header new=id,v"),
        ("id,v\n1,\"a\\\"b\"\n", "id,v\n1,\"a\"\"b\"\n", "line 2", "--escape new=\\"),
        (
            "id\tv\n1\t\"a\n2\tb\"\n",
            "id,v\n1,\"\"\"a\"\n2,\"b\"\"\"\n",
            "line 2",
            "--quote new=none",
        ),
        ("id:v\n1:a\n", "id,v\n1,a\n", "line 1", "--delimiter new=:"),
        ("id  v  \n1   cog\n", "id,v\n1,cog\n", "line 1", "--widths new=id=4,v=3"),
        ("id,v,v\n1,2,3\n", "id,v,w\n1,2,3\n", "line 1", "--header new=id,v,w"),
        ("{\"a\": [{\"id\": 1}], \"b\": [{\"id\": 2}]}", "id\n2\n", "`a` or `b`", "--record new=b"),
        ("{\"items\": [{\"id\": 1}], \"total\": 40}", "id\n1\n", "40", "--record new=items"),
    ];
    for (text, clean, problem, flags) in cases {
        let sandbox = sandbox_with(&[("old.csv", clean), ("new", text)]);
        let flag = flags.split(' ').next().unwrap();
        diff(&sandbox, "old.csv new -k id").refused(&[problem, flag]);
        assert_eq!(changes(&sandbox, &format!("old.csv new -k id {flags}")), SAME, "{text}");
    }
}

#[test]
fn a_row_that_was_cut_off_or_has_a_stray_separator_is_no_shape() {
    for last in ["3,ro", "3", "3,r,od,", "3,\"rod"] {
        let text = format!("id,name,qty\n1,cog,5\n2,cam,\n{last}");
        let sandbox = sandbox_with(&[("old.csv", CLEAN), ("new.csv", &text)]);
        diff(&sandbox, "old.csv new.csv -k id").refused(&["new.csv line 4"]);
    }
}

#[test]
fn a_long_file_has_its_shape_to_the_end() {
    let row =
        |id| format!("{id},some text that makes the file long enough to be split and sampled");
    let rows = |ids| csv("id,v,", ids, |id| row(id) + ",");
    let joined = rows(0..40_000) + &rows(40_000..80_000);
    let sandbox = sandbox_with(&[
        ("old.csv", &csv("id,v", 0..80_000, row)),
        ("new.csv", &format!("{joined}\n(80000 rows affected)\n")),
        ("short.csv", &format!("{joined}\n(80001 rows affected)\n")),
        ("filled.csv", &format!("{joined}80000,a,b\n")),
    ]);
    let report = diff(&sandbox, "old.csv new.csv -k id --json").json();
    assert_eq!((counts(&report), &report["schema_changes"]), (SAME, &serde_json::json!([])));
    assert!(report["notes"].to_string().contains("1 line that repeats the header"));
    diff(&sandbox, "old.csv short.csv -k id").refused(&["80001 rows affected", "has 80000 rows"]);
    let report = diff(&sandbox, "old.csv filled.csv -k id --json").json();
    assert_eq!(report["changes_per_column"], serde_json::json!({}));
    assert!(diff(&sandbox, "old.csv filled.csv -k id").success().contains("column_3=b"));
}

#[test]
fn a_copied_file_keeps_its_line_numbers() {
    let text = "Stock of May\n\nid\tv\n1\ta\\nb\\nc\n2\td\n1\te\n";
    let sandbox = sandbox_with(&[("new.tsv", text)]);
    diff(&sandbox, "new.tsv new.tsv -k id --escape \\").refused(&["line 4", "line 6"]);
}

#[test]
fn a_sheet_may_have_merged_cells_above_its_header_and_a_total() {
    let mut sheet = Worksheet::new();
    sheet.merge_range(0, 1, 0, 2, "Sales", &Format::new()).unwrap();
    sheet.merge_range(0, 3, 0, 4, "Cost", &Format::new()).unwrap();
    sheet.write_row(1, 0, ["id", "q1", "q2", "q1", "q2"]).unwrap();
    sheet.write_row_matrix(2, 0, [[1, 2, 3, 4, 5], [2, 3, 4, 5, 6]]).unwrap();
    sheet.write(4, 0, "Total").unwrap().write_row(4, 1, [5, 7, 9, 11]).unwrap();
    let clean = "id,Sales q1,Sales q2,Cost q1,Cost q2\n1,2,3,4,5\n2,3,4,5,6\n";
    let sandbox = sandbox_with(&[("old.csv", clean)]);
    sandbox.write("new.xlsx", book([sheet]));
    for key in ["-k id", "--keyless"] {
        diff(&sandbox, &format!("old.csv new.xlsx {key} --exit-code")).success();
    }
}

#[test]
fn a_keyless_diff_counts_equal_rows() {
    let sandbox = sandbox_with(&[
        ("old.csv", "a,b\nx,1\nx,1\ny,\n"),
        ("new.csv", "b,a\n,y\n1.0,x\n,y\n,y\n"),
    ]);
    assert_eq!(changes(&sandbox, "old.csv new.csv --keyless"), [2, 0, 1]);
}

#[test]
fn without_a_key_a_title_is_not_taken_for_the_header() {
    let rows = "id,v\n1,5\n2,6\n3,7\n";
    let sandbox = sandbox_with(&[
        ("old.csv", &rows.replace(",5", ",a")),
        ("comment.csv", &format!("# made by, Ann\n{}", rows.replace(",5", ",a"))),
        ("title.csv", &format!("Made by,Ann\n{}", rows.replace(",5", ",a"))),
        ("subtotal.csv", &rows.replace("3,7", "Subtotal,11\n3,7")),
    ]);
    assert_eq!(changes(&sandbox, "old.csv comment.csv --keyless"), SAME);
    diff(&sandbox, "old.csv title.csv --keyless").refused(&["line 2", "--header 2"]);
    assert_eq!(changes(&sandbox, "old.csv title.csv --keyless --header new=2"), SAME);
    diff(&sandbox, "old.csv subtotal.csv -k id").refused(&["line 4", "a total between the rows"]);
}

#[test]
fn a_subtotal_or_a_page_break_between_the_rows_is_refused() {
    let long = csv("sku,name,qty", 0..1000, |id| format!("A{id},cog,2"));
    for (text, words, column) in [
        ("sku,name,qty\nA1,cog,5\nA2,cam,6\nA Total,,11\nB1,rod,7\n", "a total between", "sku"),
        (&format!("{long}Subtotal,,20\nB1,rod,7\n"), "a total between", "sku"),
        ("id,name,qty\n1,cog,5\nPage 1 of 2,,\nStock of May,,\n2,cam,6\n", "a note between", "id"),
    ] {
        let sandbox = sandbox_with(&[("new.csv", text)]);
        let command = format!("new.csv new.csv -k {column}");
        diff(&sandbox, &command).refused(&[words, &format!("--type '{column}=text'")]);
        assert_eq!(changes(&sandbox, &format!("{command} --type {column}=text")), SAME);
    }
    let firms = "name,land,sales\nShell,NL,5\nBP,UK,6\nTotal,FR,11\nTotal Gas,,4\nEni,IT,3\n";
    assert_eq!(changes(&sandbox_with(&[("new.csv", firms)]), "new.csv new.csv -k name"), SAME);
}

#[test]
fn a_row_of_spaces_is_a_row_also_in_a_file_that_is_copied() {
    let sandbox = sandbox_with(&[("new.csv", "name\nann\n \nbob\n")]);
    assert_eq!(changes(&sandbox, "new.csv new.csv -k name --escape new=\\"), SAME);
}
