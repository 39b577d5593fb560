//! What flows mean in YAML and in xLM, and the mistakes in them.

use std::fs;

use lockstep_formats::{convert, read_plan};
use lockstep_plan::{Edge, History, Operator, Setting};

use crate::{parse, parse_file};

/// The example of the paper that defines xLM, with the parameters that it leaves out.
const DAILY_REVENUE: &str = r#"<design>
  <name>dailyRevFact</name>
  <source>exports</source>
  <properties><property>cycle=15min</property><property>MTTR ≤ 2min</property></properties>
  <resources><memory>2GB</memory><cpus>{cp1,cp2}</cpus></resources>
  <nodes>
    <node><name>Lineitem</name><type>datastore</type><optype>TableInput</optype></node>
    <node><name>Extract</name><type>activity</type><optype>ExecSQL</optype>
      <schemata><input><attr> date </attr></input>
        <parameter><param name="query">select * from input</param></parameter></schemata></node>
    <node><name>(date,prodNum)</name><type>activity</type><optype>GroupBy</optype>
      <schemata><parameter><param name="by"><item>date</item><item>prodNum</item></param></parameter></schemata></node>
    <node><name>SK(prodNum)</name><type>activity</type><optype>SKassign</optype></node>
    <node><name>Load</name><type>activity</type><optype>ExecSQL</optype></node>
    <node><name>DailyRevenueFact</name><type>datastore</type><optype>TableOutput</optype></node>
  </nodes>
  <edges>
    <edge><from>Lineitem</from><to>Extract</to></edge>
    <edge><from>Extract</from><to>(date,prodNum)</to></edge>
    <edge><from>(date,prodNum)</from><to>SK(prodNum)</to><enabled>Y</enabled></edge>
    <edge><from>SK(prodNum)</from><to>Load</to></edge>
    <edge><from>Load</from><to>DailyRevenueFact</to></edge>
  </edges>
</design>"#;

fn xlm_error(text: &str) -> String {
    let error = parse_file("plan.xlm", text).unwrap_err();
    format!("{error} ({})", error.hint.clone().unwrap_or_default())
}

#[test]
fn the_papers_design_parses() {
    let plan = parse_file("plan.xlm", DAILY_REVENUE).unwrap();
    let ops: Vec<_> = plan.nodes.iter().map(|node| node.operator.word()).collect();
    assert_eq!(ops, ["read", "sql", "aggregate", "surrogate_key", "sql", "compare", "apply"]);
    assert_eq!(plan.edges[4], Edge::new("Load", "DailyRevenueFact.diff"));
    assert_eq!(plan.about.objectives[1].to_string(), "mttr <= 2min");
    assert_eq!(plan.nodes[1].schemata.inputs[0][0].name, "date");
    assert_eq!(plan.nodes[2].file_line.line, 11);
}

#[test]
fn a_mistake_in_xlm_names_its_line() {
    let changed = |from, to| xlm_error(&DAILY_REVENUE.replace(from, to));
    let deep = format!("<design>{}", "<design>".repeat(100_000));
    let entity = "<!DOCTYPE design [<!ENTITY a 'b'>]>\n<design><name>&a;</name></design>";
    let errors = [
        changed("<to>Load", "<to>Lode"),
        changed("<from>Load", "<from>Lode"),
        changed("15min", "15 parsecs"),
        changed("cycle", "cicle"),
        changed("enabled", "enable"),
        changed("</nodes>", ""),
        xlm_error(&deep),
        xlm_error(entity),
    ];
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn flows_read_as_people_write_them() {
    let plan = parse(
        "objectives: {freshness: 15min, tolerated failures: 2, maintainability: high}
nodes:
  rows: {op: values, columns: {price: decimal(12,2), note: text}, rows: [[1, null], [2, 'null']]}
flows:
  outer:
    flows:
      inner:
        nodes:
          cheap: {op: filter, input: rows, where: price < 2}
          dear: {op: scd2, input: cheap.rejected, key: price}",
    )
    .unwrap();
    let objectives: Vec<_> = plan.about.objectives.iter().map(ToString::to_string).collect();
    assert_eq!(
        objectives,
        ["freshness <= 15min", "tolerated_failures >= 2", "maintainability = high"]
    );
    let Operator::Activity(values) = &plan.nodes[0].operator else { panic!("no activity") };
    let rows = vec![vec![Some("1"), None], vec![Some("2"), Some("null")]];
    assert_eq!(values.settings.get("rows"), Some(&Setting::from(rows)));
    assert_eq!(plan.flows[1].parent.as_deref(), Some("outer"));
    assert_eq!(plan.edges[1].outlet.as_deref(), Some("rejected"));
    assert!(matches!(&plan.nodes[3].operator, Operator::Apply(it) if it.history == History::All));
}

#[test]
fn every_mistake_in_a_flow_is_reported() {
    let error = parse(
        "source: .
nodes:
  orders: {op: read, objectives: {mttr: 2}}
  a: {op: function, input: order, set: {b: coalesce(c, 0)}}
  b: {input: city}
flows:
  inner: {nodes: {a: {op: splitter}}}
tables:
  city: {input: a, delimiter: ';'}",
    );
    insta::assert_snapshot!(error.unwrap_err());
}

#[test]
fn converting_keeps_variables_and_encodings() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = "${HOME}/in/${NIGHT:-one}";
    let xlm = format!(
        "<?xml version='1.0' encoding='ISO-8859-1'?><design><source>{source}</source>
        <node><name>caf#</name><optype>read</optype></node></design>"
    );
    let latin: Vec<_> = xlm.bytes().map(|byte| if byte == b'#' { 0xe9 } else { byte }).collect();
    fs::write(folder.join("latin.xlm"), latin).unwrap();
    assert_eq!(read_plan(&folder.join("latin.xlm"), None).unwrap().nodes[0].name, "café");
    let files = convert(&folder.join("latin.xlm"), "/elsewhere/plan.yaml".as_ref()).unwrap().files;
    let (_, yaml) = &files[0];
    assert!(yaml.contains(&format!("source: \"{source}\"\n")), "{yaml}");
}
