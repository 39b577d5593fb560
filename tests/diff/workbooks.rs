//! Excel workbooks as snapshots.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};

use super::{SAME, changes, diff, sandbox_with};
use crate::support::python;

fn sheet(name: &str, rows: &[&[&str]]) -> Worksheet {
    let mut sheet = Worksheet::new();
    sheet.set_name(name).unwrap();
    for (row, cells) in (0..).zip(rows) {
        sheet.write_row(row, 0, cells.iter().copied()).unwrap();
    }
    sheet
}

pub(super) fn book(sheets: impl IntoIterator<Item = Worksheet>) -> Vec<u8> {
    let mut book = Workbook::new();
    sheets.into_iter().for_each(|sheet| book.push_worksheet(sheet));
    book.save_to_buffer().unwrap()
}

pub(super) fn small_table() -> Worksheet {
    sheet("Stock", &[&["k", "v"], &["1", "a"], &["2", "b"]])
}

#[test]
fn cells_equal_their_csv_below_titles_and_between_blank_rows() {
    let header: &[&str] = &["", "K", "zip", "n", "at", "opens", "ok"];
    let mut cells = sheet("Stock", &[&["Stock list"], &[], header]);
    let moment = |text| ExcelDateTime::parse_from_str(text).unwrap();
    let (stamp, clock) =
        (Format::new().set_num_format("d.m.yy"), Format::new().set_num_format("h:mm"));
    cells.write(3, 1, 1).unwrap().write(3, 2, "0420").unwrap().write(3, 3, 0.1 + 0.2).unwrap();
    cells.write_with_format(3, 4, moment("2029-02-03"), &stamp).unwrap();
    cells.write_with_format(3, 5, moment("08:30:00"), &clock).unwrap().write(3, 6, true).unwrap();
    cells.write(6, 1, 2).unwrap().write(6, 3, Formula::new("=3*4").set_result("12")).unwrap();
    cells.write_with_format(6, 4, moment("2029-02-03 04:05:06.5"), &stamp).unwrap();
    let csv = "k,zip,n,at,opens,ok\n1,0420,0.30000000000000004,2029-02-03 00:00:00,08:30:00,true\n\
               2,,12,2029-02-03 04:05:06.5,,\n";
    let sandbox = sandbox_with(&[("old.csv", csv)]);
    sandbox.write("new.xlsx", book([cells]));
    assert_eq!(changes(&sandbox, "new.xlsx old.csv -k k"), SAME);
}

#[test]
fn the_sheet_is_the_one_with_the_key_or_the_one_named() {
    let sandbox = sandbox_with(&[("old.csv", "k,v\n1,a\n2,b\n")]);
    sandbox.write("one.xlsx", book([sheet("Notes", &[&["About", "this"]]), small_table()]));
    assert_eq!(changes(&sandbox, "old.csv one.xlsx -k k"), SAME);
    sandbox.write("two.xlsx", book([small_table(), sheet("Later", &[&["k", "v"]])]));
    diff(&sandbox, "old.csv two.xlsx -k k").refused(&["`Stock` or `Later`", "--sheet"]);
    diff(&sandbox, "old.csv two.xlsx -k k --sheet Stok").refused(&["`Stok`", "`Stock`, `Later`"]);
    let both = "two.xlsx two.xlsx -k k --sheet old=stock --sheet new=Later";
    assert_eq!(changes(&sandbox, both), [0, 0, 2]);
}

#[test]
fn an_opendocument_sheet_reads_the_same() {
    let text = |text| {
        format!(
            "<table:table-cell office:value-type='string'><text:p>{text}</text:p></table:table-cell>"
        )
    };
    let (header, gap) = (text("k") + &text("day"), "<table:table-cell/>");
    let cells = "<table:table-cell office:value-type='float' office:value='1'/>\
                 <table:table-cell office:value-type='date' office:date-value='2029-02-03'/>";
    let rows =
        ["", &header, cells].map(|row| format!("<table:table-row>{gap}{row}</table:table-row>"));
    let content =
        format!("<all><table:table table:name='Stock'>{}</table:table></all>", rows.concat());
    let script = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w') as book:
    book.writestr('mimetype', 'application/vnd.oasis.opendocument.spreadsheet')
    book.writestr('META-INF/manifest.xml', '<manifest/>')
    book.writestr('content.xml', sys.argv[2])";
    let sandbox = sandbox_with(&[("old.csv", "k,day\n1,2029-02-03\n")]);
    let mut zip = python();
    assert!(
        zip.args(["-c", script])
            .arg(sandbox.path("new.ods"))
            .arg(content)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(changes(&sandbox, "new.ods old.csv -k k"), SAME);
}

#[test]
fn faults_name_their_row() {
    let sandbox = sandbox_with(&[("old.csv", "k,v\n1,a\n")]);
    let refused = |rows: &[&[&str]], words: &[&str]| {
        sandbox.write("new.xlsx", book([sheet("Stock", rows)]));
        diff(&sandbox, "old.csv new.xlsx -k k").refused(&[&["new.xlsx"], words].concat());
    };
    refused(&[&["Title"], &["k", "v", "V"]], &["line 2", "`V` is repeated"]);
    refused(&[&["k"], &["7"], &[], &[], &["7"]], &["duplicate", "5"]);
    refused(&[&["Title"], &["code", "colour"]], &["`k`", "colour"]);
    refused(&[], &["empty"]);
}

#[test]
fn a_workbook_is_refused_by_the_size_that_it_states() {
    const ENTRY: &[u8] = b"PK\x01\x02";
    const SIZE_FIELD: usize = 24;
    let stating = |size: u32| {
        let mut bytes = book([small_table()]);
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(ENTRY) {
                bytes[at + SIZE_FIELD..][..4].copy_from_slice(&size.to_le_bytes());
            }
        }
        bytes
    };
    let sandbox = sandbox_with(&[("old.csv", "k,v\n")]);
    sandbox.write("large.xlsx", stating(1 << 30));
    diff(&sandbox, "old.csv large.xlsx -k k").refused(&["large.xlsx", "4 GiB"]);
    sandbox.write("untrue.xlsx", stating(10));
    diff(&sandbox, "old.csv untrue.xlsx -k k").refused(&["untrue.xlsx", "damaged"]);
}
