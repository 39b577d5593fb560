//! JSON Lines as a snapshot.

use super::{SAME, changes, csv, diff, sandbox_with};

#[track_caller]
fn compare(old: &str, new: &str) -> [u64; 3] {
    changes(&sandbox_with(&[("old", old), ("new.jsonl", new)]), "old new.jsonl -k k")
}

#[track_caller]
fn refused(new: impl AsRef<[u8]>, words: &[&str]) {
    let sandbox = sandbox_with(&[("old.csv", "k\n1\n")]);
    sandbox.write("new.jsonl", new);
    diff(&sandbox, "old.csv new.jsonl -k k").refused(&[&["new.jsonl"], words].concat());
}

#[test]
fn records_equal_their_csv() {
    let csv = "k,n,day,ok,note\n1,1.5,2029-01-31,true,\"a\"\"é\"\n2,,,false,\"\"\n";
    let json = "\u{feff}{\"k\":1,\"n\":1.50,\"day\":\"2029-01-31\",\"ok\":true,\
                \"note\":\"a\\\"\\u00e9\"}\r\n\r\n {\"note\":\"\",\"OK\":false,\"n\":null,\"k\":2}";
    assert_eq!(compare(csv, json), SAME);
}

#[test]
fn no_digit_is_lost_and_strings_stay_text() {
    let record = |v: &str| format!("{{\"k\":1,\"v\":{v}}}");
    for (old, new) in [
        ("9007199254740992", "9007199254740993"),
        ("0.12345678901234567890123", "0.12345678901234567890124"),
        ("[18446744073709551616]", "[18446744073709551617]"),
        ("\"1.10\"", "\"1.1\""),
        ("null", "\"\""),
        ("[1,2]", "[2,1]"),
        ("[100]", "[1]"),
    ] {
        assert_eq!(compare(&record(old), &record(new)), [0, 1, 0], "{old}");
    }
}

#[test]
fn the_spelling_of_nested_values_is_no_change() {
    let old = r#"{"k":1,"v":{"a":[1.5,100,0,0.02],"b":"é"}}"#;
    let new = r#"{"k":1,"v":{ "b": "\u00e9", "a": [1.50, 1e2, -0.0, 2E-2] }}"#;
    assert_eq!(compare(old, new), SAME);
}

#[test]
fn an_array_of_objects_reads_as_its_lines() {
    let (first, second) = (r#"{"k":1,"v":"],\"{\\"}"#, "{\n  \"k\": 2,\n  \"w\": [1, {}]\n}");
    let lines = format!("{first}\n{}", second.replace('\n', ""));
    assert_eq!(compare(&format!(" [\n{first},\n{second}\n]\n"), &lines), SAME);
    assert_eq!(compare(&lines, "[ ]"), [0, 0, 2]);
}

#[test]
fn a_column_may_first_appear_late() {
    let padding = "x".repeat(3000);
    let old = csv("", 0..3000, |k| format!("{{\"k\":{k},\"pad\":\"{padding}\"}}"));
    let new = old.replace(":1500,", ":1500,\"late\":7,").replace(":2999,", ":2999,\"last\":8,");
    assert_eq!(compare(&old, &new), [0, 2, 0]);
    refused(old + "{", &["line 3002"]);
}

#[test]
fn faults_name_their_line() {
    refused("{\"k\":1}\n{\"k\":2,\"v\":", &["line 2", "cut off"]);
    refused("{\"k\":1}\n\n{k:2}\n", &["line 3", "invalid JSON"]);
    refused("{\"k\":1}\n[2]", &["line 2", "no JSON object"]);
    refused("[{\"k\":1},\n{\"k\":2}", &["line 2", "cut off"]);
    refused("[{\"k\":1}]\n[{\"k\":2}]", &["line 2", "follows the array"]);
    refused("[\n{\"k\":1},\n\n7]", &["line 4", "no JSON object"]);
    refused("{\"k\":1,\"v\":1,\"V\":2}", &["line 1", "`v` is repeated"]);
    refused(b"{\"k\":1,\"v\":\"\xe9\"}", &["line 1", "--encoding"]);
    refused("{\"k\":7}\n\n\n{\"k\":7}\n", &["duplicate", "4"]);
    refused("\n", &["empty"]);
}

#[test]
fn limits_are_enforced() {
    let nested = |depth| format!("{{\"k\":1,\"v\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(compare(&nested(100), &nested(100)), SAME);
    refused(nested(101), &["100 levels"]);
    let members: String = (0..10_000).map(|column| format!(",\"c{column}\":1")).collect();
    refused(format!("{{\"k\":1{members}}}"), &["10000 columns"]);
    refused(format!("{{\"k\":\"{}\"}}", "x".repeat(64 << 20)), &["line 1", "64 MiB"]);
}
