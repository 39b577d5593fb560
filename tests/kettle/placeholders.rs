//! What cannot be translated exactly is a placeholder, and a broken file is an error.

use super::{grid, rows, step, transformation, xml};
use crate::support::Sandbox;

#[test]
fn what_is_not_supported_is_named() {
    let sorted = "fields{ field{ name=n ascending=Y } }";
    let cases = [
        ("ScriptValueMod", "script=hunter2", "this kind of step"),
        ("SortRows", "fields{ field{ name=n collator_enabled=Y } }", "`collator_enabled`"),
        ("SortRows", &format!("{sorted} from_a_later_version=hunter2"), "`from_a_later_version`"),
        ("SortRows", &format!("{sorted} partitioning{{ method=Mirror }}"), "copies or partitions"),
        ("SortRows", "fields{ field{ name=other } }", "no field `other`"),
        ("Calculator", "calculation{ field_name=x calc_type=SOUNDEX field_a=n }", "SOUNDEX"),
        ("SelectValues", "fields{ meta{ name=n type=String conversion_mask=0% } }", "`0%`"),
        ("CsvInput", "filename=sftp://me:hunter2@files/a.csv", "does not reach"),
        ("Constant", "fields{ field{ name=c type=String nullif=${V} } }", "a variable"),
        ("CsvInput", "filename=a.csv header=N", "no header"),
    ];
    let mut steps = vec![grid("g", "n:Integer", "1")];
    let mut hops = String::new();
    for (at, (kind, options, _)) in cases.iter().enumerate() {
        steps.push(step(&format!("s{at}"), kind, options));
        hops += &format!(" g>s{at}");
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.ktr", transformation(&steps, &hops));
    let report = sandbox.json(&["convert", "t.ktr", "plan.yaml"]);
    let found = report["placeholders"].as_array().unwrap();
    assert_eq!(found.len(), cases.len());
    for (at, (kind, _, reason)) in cases.iter().enumerate() {
        let own = found.iter().find(|it| it["node"] == format!("s{at}")).unwrap();
        let said = own["reason"].as_str().unwrap();
        assert!(said.starts_with(kind) && said.contains(reason), "{said}");
    }
    assert!(!sandbox.read("plan.yaml").contains("hunter2"));
    sandbox
        .run(&["run", "t.ktr", "--warehouse", "w"])
        .refused(&["t.ktr, line", "`s0` is a placeholder"]);
    assert_eq!(rows(&sandbox, "t.ktr", "g"), "n 1");
}

#[test]
fn rows_that_are_dealt_out_in_turn_are_not_copied() {
    let dealer = grid("g", "n:Integer", "1 2").replace("distribute=N", "distribute=Y");
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.ktr",
        transformation(&[dealer, step("a", "Dummy", ""), step("b", "Dummy", "")], "g>a g>b"),
    );
    sandbox.run(&["run", "t.ktr", "--node", "a", "--out", "a.csv"]).refused(&["`g`", "in turn"]);
}

#[test]
fn a_broken_file_names_its_line() {
    let dummies = [step("a", "Dummy", ""), step("b", "Dummy", "")];
    let cases = [
        ("<transformation>\n<step>\n</transformation>".to_owned(), "line 3: not valid XML"),
        ("<html/>".to_owned(), "line 1: <html>"),
        (transformation(&dummies, "a>c"), "line 1: a hop names `c`"),
        (transformation(&dummies, "a>b>a"), "back to it"),
        (transformation(&[dummies[0].clone(), dummies[0].clone()], ""), "`a` is used twice"),
        (xml("job{ }"), "no start"),
        (xml("transformation{ }"), "no step"),
    ];
    let sandbox = Sandbox::new();
    for (text, wanted) in cases {
        sandbox.write("t.ktr", text);
        sandbox.run(&["convert", "t.ktr", "plan.yaml"]).refused(&["t.ktr", wanted]);
    }
}
