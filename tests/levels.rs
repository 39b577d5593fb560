//! `lockstep levels`.

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn the_papers_sample_takes_four_levels() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes.txt", "SalesOrderDetail\nSalesOrder\nCustomer\nProduct\nCity\n");
    sandbox.write(
        "edges.txt",
        "# parent child\nCity Customer\nCustomer SalesOrder\nSalesOrder\tSalesOrderDetail\n\
         Product SalesOrderDetail # two parents\nCity City\n",
    );
    assert_eq!(
        sandbox.json(&["levels", "nodes.txt", "edges.txt"])["levels"],
        json!([["Product", "City"], ["Customer"], ["SalesOrder"], ["SalesOrderDetail"]])
    );
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes.txt", "\u{feff}Order Line\r\nstaff \r\n\r\nstore\r\n");
    let edges = "\u{feff}store\tStaff\r\nstaff\tstore\r\nstore\tOrder Line\r\n";
    sandbox.write("edges.txt", edges.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(
        sandbox.json(&["levels", "nodes.txt", "edges.txt"]),
        json!({"levels": [["staff", "store"], ["Order Line"]], "cycles": [["staff", "store"]]})
    );
}

#[test]
fn a_bad_edge_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes.txt", "city\ncustomer\n");
    sandbox.write("typo.txt", "\ncity custmer\n");
    sandbox.write("three.txt", "city customer city\n");
    sandbox.run(&["levels", "nodes.txt", "typo.txt"]).refused(&[
        "typo.txt, line 2",
        "`custmer`",
        "did you mean `customer`?",
    ]);
    sandbox.run(&["levels", "nodes.txt", "three.txt"]).refused(&["three.txt, line 1"]);
    sandbox.run(&["levels", "nodes.txt", "absent.txt"]).refused(&["absent.txt"]);
}
