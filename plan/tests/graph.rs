//! Tables as operators, and graphs that cannot run.

use lockstep_plan::{Apply, Edge, Origin, Plan, Read, TableLoad};

fn table(name: &str) -> TableLoad {
    TableLoad {
        read: Read { origin: Origin::Files(format!("/{name}.csv")), options: Default::default() },
        compare: Default::default(),
        apply: Apply { table: name.to_owned(), ..Default::default() },
    }
}

fn plan(tables: &[&str]) -> Plan {
    Plan::from_tables("test".to_owned(), None, tables.iter().map(|name| table(name)).collect())
}

fn refusal_with_edge(from: &str, to: &str) -> String {
    let mut plan = plan(&["city", "shop"]);
    plan.edges.push(Edge::new(from, to));
    let error = plan.tables().unwrap_err();
    format!("{error}; {}", error.hint.as_deref().unwrap_or_default())
}

#[test]
fn a_table_expands_into_three_operators_and_fuses_back() {
    let plan = plan(&["city", "shop"]);
    let names: Vec<_> = plan.nodes.iter().map(|node| node.name.as_str()).take(3).collect();
    assert_eq!(names, ["city.read", "city.diff", "city.apply"]);
    assert_eq!(plan.tables().unwrap(), [table("city"), table("shop")]);
}

#[test]
fn a_cycle_in_the_data_flow_is_printed() {
    let refusal = refusal_with_edge("shop.apply", "shop.read");
    assert!(refusal.contains("shop.read -> shop.diff -> shop.apply -> shop.read"), "{refusal}");
}

#[test]
fn an_edge_that_does_not_fit_names_its_node() {
    assert!(refusal_with_edge("city.reed", "shop.diff").contains("did you mean `city.read`?"));
    assert!(refusal_with_edge("city.read", "shop.diff").contains("`shop.diff`: a diff takes one"));
    assert!(refusal_with_edge("city.apply", "shop.read").contains("`shop.read`: a read takes no"));
}

#[test]
fn one_table_cannot_be_loaded_twice() {
    assert!(plan(&["city", "City"]).tables().unwrap_err().message.contains("the same table"));
}
