//! Requirements, and the model that is generated from them.

use std::path::Path;

use insta::assert_snapshot;
use itertools::Itertools;
use lockstep_formats::{convert, read_plan};

use super::{logic, node};
use crate::parse;

const HEAD: &str = "source: in
processes: {Shop: [Checkout, Delivery]}
events: {Sold: {raised_by: Delivery, from: orders}}
views:
";

#[test]
fn each_kind_of_rule_becomes_its_operators() {
    let plan = parse(&format!(
        "{HEAD}
  NetSales:
    event: Sold
    service_levels: {{freshness: 90s}}
    rules:
      Euros: {{when: region = 'EU', set: {{net: gross * 2}}, otherwise: {{net: gross}}}}
      Tier: {{op: lkupTable, using: {{warehouse: customer}}, on: id}}
      Returns: Ask finance how these count.
      Paid: {{keep: paid}}
    by: day
    measures: {{net: sum(net)}}"
    ));
    let plan = plan.unwrap();
    assert_snapshot!(logic(&plan), @r#"
    Sold() read; from: orders
    Euros?(Sold) router; routes: {applies: "region = 'EU'"}
    Euros(Euros?.applies) function; set: {net: "gross * 2"}
    union(Euros, Euros: otherwise) union
    Euros: otherwise(Euros?) function; set: {net: gross}
    Tier(union, customer) lookup; "on": id
    customer() warehouse; table: customer
    Returns(Tier) placeholder; reason: "it has no operator; add a line such as `op: filter` to its text"
    Paid(Returns) filter; where: paid
    Roll up by day(Paid) rollup; by: [day]; set: {net: "sum(net)"}
    net_sales.diff(Roll up by day) compare; key: [day]
    net_sales.apply(net_sales.diff) apply; table: net_sales
    "#);
    assert_eq!(plan.about.objectives.iter().join(", "), "cycle <= 90s");
    assert_eq!(node(&plan, "Returns").about.notes, ["Ask finance how these count."]);
    let tier = node(&plan, "Tier");
    let chain =
        ["task: Tier", "template: lkupTable", "rule: Tier", "event: Sold, from Delivery in Shop"];
    assert_eq!((tier.file_line.line, &tier.about.trace[..]), (11, &chain.map(String::from)[..]));
}

#[test]
fn the_example_means_the_same_as_bpmn_and_as_xpdl() {
    let example =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/daily-revenue/requirements.yaml");
    let expected = read_plan(&example, None).unwrap();
    for name in ["example.bpmn", "example.xpdl"] {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let text = convert(&example, &file).unwrap().files.remove(0).1;
        for pool in ["Order to revenue", "Scheduler", "Extract", "DailyRevenue fact", "Load"] {
            assert!(text.contains(&format!("ame=\"{pool}\"")), "{name} has no pool {pool}");
        }
        std::fs::write(&file, text).unwrap();
        let mut plan = read_plan(&file, None).unwrap();
        plan.nodes.iter_mut().for_each(|node| node.about.layout.clear());
        assert_eq!(crate::sorted(plan), crate::sorted(expected.clone()));
    }
}

#[test]
fn mistakes_name_their_line() {
    let views = [
        "",
        "  A: {key: id}",
        "  A: {event: Solde}",
        "  A: {event: Sold, rule: {}}",
        "  A: {event: Sold, service_levels: {freshness: 7}}",
        "  A: {event: Sold, rules: {R: {keep: a, drop: b}}}",
        "  A: {event: Sold, rules: {R: {kep: a}}}",
        "  A: {event: Sold, rules: {R: {set: {a: b}, otherwise: {a: c}}}}",
        "  A: {event: Sold}\nschedule: nightly",
    ];
    let refusal = |view| {
        let error = parse(&format!("{HEAD}{view}")).unwrap_err();
        format!("{}\n  {}", error.message, error.hint.unwrap_or_default())
    };
    assert_snapshot!(views.map(refusal).join("\n"));
}
