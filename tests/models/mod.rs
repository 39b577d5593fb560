//! From requirements and diagrams to a run. `formats/tests/models` has the single patterns.

use std::path::Path;

use lockstep_formats::read_plan;
use serde_json::Value;

use crate::support::{Finished, Sandbox, node_modules, python};

const AS_OF: &str = "2025-03-07";
const TABLE: &str = "
    select day, product_no, quantity_total, cast(revenue_total as decimal(18,2)) as revenue, time_avg
    from daily_revenue join calendar using (date_key) join product using (product_key)
    order by day, product_no";

fn example(file: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    format!("{}/examples/daily-revenue/{file}", folder.display())
}

fn convert(sandbox: &Sandbox, files: &[&str]) {
    for pair in files.windows(2) {
        assert_eq!(
            sandbox.json(&["convert", pair[0], pair[1]])["placeholders"],
            Value::Array(vec![])
        );
    }
}

/// Loads a new warehouse.
fn daily_revenue(sandbox: &Sandbox, plan: &str) -> Vec<Value> {
    let warehouse = format!("from-{}", plan.rsplit('/').next().unwrap());
    sandbox.json(&["run", plan, "--warehouse", &warehouse, "--as-of", AS_OF]);
    sandbox.json(&["query", &warehouse, TABLE])["rows"].as_array().unwrap().clone()
}

fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(old), "no `{old}` in:\n{text}");
    sandbox.write(file, text.replace(old, new));
}

#[test]
fn requirements_give_the_table_of_the_plan_through_bpmn_and_through_xpdl() {
    let sandbox = Sandbox::new();
    let expected = daily_revenue(&sandbox, &example("plan.yaml"));
    assert!(expected.len() > 10);
    convert(&sandbox, &[&example("requirements.yaml"), "model.bpmn", "model.xlm"]);
    assert_eq!(daily_revenue(&sandbox, "model.xlm"), expected);
    assert!(sandbox.path("from-model.xlm/staging_order_complete").exists());

    // A tighter freshness leaves out the staging table, and changes nothing else.
    convert(&sandbox, &[&example("requirements.yaml"), "model.xpdl"]);
    edit(&sandbox, "model.xpdl", "freshness &lt;= 7d", "freshness &lt;= 15min");
    assert_eq!(daily_revenue(&sandbox, "model.xpdl"), expected);
    assert!(!sandbox.path("from-model.xpdl/staging_order_complete").exists());
}

#[test]
fn explain_leads_nodes_and_objectives_back_to_their_rules_and_events() {
    let sandbox = Sandbox::new();
    convert(&sandbox, &[&example("requirements.yaml"), "model.bpmn"]);
    let text = sandbox.run(&["explain", "model.bpmn", "--warehouse", "w"]).success();
    let chain = |subject: &str| {
        let line = text.lines().map(str::trim).find(|it| it.starts_with(&format!("{subject} <- ")));
        line.unwrap_or_else(|| panic!("no chain for {subject} in:\n{text}"))
    };
    let event = "event: Order complete, from Delivery in Order to revenue";
    let task = "task: US sales tax <- template: lkupTable <- rule: US sales tax";
    assert_eq!(
        chain("US sales tax"),
        format!("US sales tax <- {task} <- {event} <- view: DailyRevenue")
    );
    for subject in
        ["mttr <= 2min (flow DailyRevenue fact)", "freshness <= 7d (plan)", "daily_revenue.apply"]
    {
        assert!(
            chain(subject).contains("rule: No internal orders") && chain(subject).ends_with(event)
        );
    }
    assert!(!chain("calendar.apply").contains("rule: "));
}

#[test]
fn an_objective_on_a_template_picks_its_implementation() {
    let sandbox = Sandbox::new();
    let rows: String = (0..20_000).map(|id| format!("{id},item {id}\n")).collect();
    sandbox.write("in/sale.csv", format!("id,buyer\n{rows}"));
    sandbox.write("in/product.csv", format!("id,name\n{rows}"));
    let method = |levels: &str| {
        let rule = format!("{{op: lkupTable, using: product, on: id, service_levels: {levels}}}");
        let view = format!("Sales: {{event: Sale, key: id, rules: {{Name: {rule}}}}}");
        sandbox.write("needs.yaml", format!("source: in\nevents: {{Sale: }}\nviews: {{{view}}}"));
        let report = sandbox.json(&["explain", "needs.yaml", "--warehouse", "w"]);
        let choices = report["choices"].as_array().unwrap();
        choices.iter().find(|it| it["topic"] == "lookup").unwrap()["decision"].to_string()
    };
    assert!(method("{memory: 1GiB}").contains("broadcast"));
    assert!(method("{memory: 1MiB}").contains("merge"));
}

#[test]
fn a_rule_in_words_is_reported_and_runs_once_it_is_filled_in() {
    let sandbox = Sandbox::new();
    sandbox.write("in/sale.csv", "id,region,gross\n1,EU,10\n2,US,20\n3,,30\n4,EU,0\n");
    let requirements = "
source: in
events: {Sale: {}}
views:
  Sales:
    event: Sale
    key: id
    rules:
      Euros: {when: region = 'EU', set: {net: gross * 2}, otherwise: {net: gross}}
      No gifts: Ask finance.";
    sandbox.write("needs.yaml", requirements);
    let report = sandbox.run(&["convert", "needs.yaml", "model.bpmn"]).success();
    assert!(report.contains("placeholders") && report.contains("No gifts"), "{report}");
    let run = ["run", "model.bpmn", "--warehouse", "w"];
    sandbox.run(&run).refused(&["model.bpmn, line", "`No gifts` is a placeholder"]);

    edit(&sandbox, "model.bpmn", "note: Ask finance.", "op: filter\nwhere: net > 0");
    sandbox.json(&run);
    let nets = sandbox.json(&["query", "w", "select sum(net) as net, count(*) as n from sales"]);
    assert_eq!(nets["rows"][0], serde_json::json!({"net": 70, "n": 3}));
}

#[test]
fn written_bpmn_is_valid_and_survives_being_edited_in_bpmn_js() {
    let sandbox = Sandbox::new();
    convert(&sandbox, &[&example("requirements.yaml"), "needs.bpmn"]);
    convert(&sandbox, &[&example("plan.yaml"), "plan.bpmn"]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/models/modeler.py");
    let mut command = sandbox.program(python().get_program());
    command.args(["-B", script]).arg(node_modules()).args(["needs.bpmn", "plan.bpmn"]);
    Finished::from(command.output().unwrap()).success();

    for name in ["needs", "plan"] {
        edit(&sandbox, &format!("{name}.bpmn"), "mttr &lt;= 2min", "mttr &lt;= 5min");
        let [expected, saved] = ["bpmn", "saved.bpmn"].map(|end| {
            let mut plan = read_plan(&sandbox.path(&format!("{name}.{end}")), None).unwrap();
            plan.nodes.iter_mut().for_each(|node| node.about.layout.clear());
            plan.nodes.sort_by(|a, b| a.name.cmp(&b.name));
            plan.edges.sort_by(|a, b| a.to.cmp(&b.to));
            plan
        });
        assert_eq!(saved, expected);
    }
}
