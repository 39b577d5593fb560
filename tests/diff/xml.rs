//! Record-per-element XML as a snapshot.

use super::{SAME, changes, diff, sandbox_with};

#[track_caller]
fn compare(old: &str, new: impl AsRef<[u8]>, flags: &str) -> [u64; 3] {
    let sandbox = sandbox_with(&[("old", old)]);
    sandbox.write("new.xml", new);
    changes(&sandbox, &format!("new.xml old {flags}"))
}

#[track_caller]
fn refused(new: impl AsRef<[u8]>, flags: &str, words: &[&str]) {
    let sandbox = sandbox_with(&[("old.csv", "k\n1\n")]);
    sandbox.write("new.xml", new);
    diff(&sandbox, &format!("old.csv new.xml {flags}")).refused(&[&["new.xml"], words].concat());
}

#[test]
fn attributes_and_children_are_columns() {
    let xml = r#"<?xml version="1.0"?><!-- nightly -->
        <e:export xmlns:e="urn:example" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" k="0">
          <made><on>2029-01-01</on></made>
          <parts>
            <e:part k="1"><name>nut &amp; bolt&#33;</name><price unit="EUR">2.50</price></e:part>
            <part><k>2</k><name><![CDATA[<pin>]]></name><price xsi:nil="true"/></part>
          </parts>
        </e:export>"#;
    let csv = "k,name,price,price.unit\n1,nut & bolt!,2.5,EUR\n2,<pin>,,\n";
    assert_eq!(compare(csv, xml, "-k k"), SAME);
    assert_eq!(compare(csv, xml.replace("EUR", "SEK"), "-k k --record part"), [0, 1, 0]);
}

#[test]
fn a_decimal_comma_is_read_unless_it_could_mark_thousands() {
    let xml = |price| format!("<all><part><k>1</k><price>{price}</price></part></all>");
    assert_eq!(compare("k,price\n1,12.5\n", xml("12,50"), "-k k"), SAME);
    assert_eq!(compare("k,price\n1,12.5\n", xml("12,500"), "-k k"), [0, 1, 0]);
}

#[test]
fn children_that_repeat_are_a_list_and_never_the_records() {
    let old = "<all><order k='1'><line k='1'>a</line><line k='2'>b</line></order></all>";
    assert_eq!(compare(old, old.replace("><", ">\n  <"), "-k k"), SAME);
    assert_eq!(compare(old, old.replace(">b<", ">c<"), "-k k"), [0, 1, 0]);
}

#[test]
fn the_declared_encoding_is_honoured() {
    let xml = b"<?xml version='1.0' encoding='ISO-8859-1'?><all><row k='1' v='\xe5'/></all>";
    assert_eq!(compare("k,v\n1,å\n", xml, "-k k"), SAME);
    refused(b"<all>\n<row k='1' v='\xe5'/></all>", "-k k", &["line 2", "--encoding"]);
}

#[test]
fn a_root_without_children_is_an_empty_table() {
    assert_eq!(compare("k\n1\n", "<all/>", "-k k"), [1, 0, 0]);
    let sandbox = sandbox_with(&[("old.csv", "k,v\n1,a\n"), ("new.xml", "<all></all>")]);
    assert_eq!(changes(&sandbox, "old.csv new.xml -k k --out out.csv"), [0, 0, 1]);
}

#[test]
fn the_record_element_is_never_guessed_among_equals() {
    let xml = "<all><cat k='1'/><dog k='2'/></all>";
    refused(xml, "-k k", &["<cat> or <dog>", "--record"]);
    refused(xml, "-k k --record cow", &["<cow>", "--record cat"]);
    assert_eq!(compare("k\n2\n", xml, "-k k --record dog"), SAME);
}

#[test]
fn entities_are_never_expanded() {
    for entity in ["\"text\"", "SYSTEM \"old.csv\""] {
        for row in ["<row><k>&own;</k></row>", "<row k='&own;'/>"] {
            let xml = format!("<!DOCTYPE all [<!ENTITY own {entity}>]>\n<all>{row}</all>");
            refused(xml, "-k k", &["line 2", "&own;"]);
        }
    }
}

#[test]
fn faults_and_limits_name_their_line() {
    refused("<all>\n<row k='1'/>\n", "-k k", &["line 3", "cut off"]);
    refused("<all>\n<row k='1'></all>", "-k k", &["line 2", "invalid XML"]);
    refused("k,v\n1,2\n", "-k k", &["no element"]);
    refused(format!("<all><row k='1'>{}", "<a>".repeat(200)), "-k k", &["100 levels"]);
    let large = format!("<all><row><k>{}</k></row></all>", "x".repeat(65 << 20));
    refused(large, "-k k --record row", &["64 MiB"]);
}

#[test]
fn amounts_may_have_points_between_thousands() {
    let new = "<r><i><id>1</id><v>1.234,5</v></i><i><id>2</id><v>7,25</v></i></r>";
    let sandbox = sandbox_with(&[("old.csv", "id,v\n1,1234.5\n2,7.25\n"), ("new.xml", new)]);
    assert_eq!(changes(&sandbox, "old.csv new.xml -k id"), SAME);
}
