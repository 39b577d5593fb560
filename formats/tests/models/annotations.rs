//! The annotation language, where it may stand, and its mistakes.

use insta::assert_snapshot;
use itertools::Itertools;
use lockstep_formats::{read_plan, write_yaml};
use lockstep_plan::{Plan, Result};

use super::diagram::*;
use super::{logic, node};
use crate::{FOLDER, parse_file};

fn refusal(result: Result<Plan>) -> String {
    let error = result.unwrap_err();
    format!("{}\n  {}", error.message, error.hint.unwrap_or_default())
}

#[test]
fn every_kind_of_line_is_read() {
    let text = "Owner: the tax office; op: lkupTable; on: [state]; default:;   rate: 0; \
        in2 [state, rate: decimal(5,4)]; OUT [rate]; max(memory) ≤ 1GiB; MTTR: 2min; \
        rule: US tax; note: op: none; node: taxed";
    let plan = process(&[
        task("Tax", text),
        note("Tax", "Ask first.; cpus = 2; missing: reject; https://tax.example"),
    ])
    .unwrap();
    assert_snapshot!(write_yaml(&plan, FOLDER.as_ref()).unwrap(), @r#"
    name: plan
    nodes:
      taxed:
        op: lookup
        "on": [state]
        default: {rate: 0}
        missing: reject
        schemata: {input: [[], {state: null, rate: "decimal(5,4)"}], output: [rate]}
        objectives: ["max(memory) <= 1GiB", "mttr <= 2min", "cpus = 2"]
        notes: ["Owner: the tax office", "op: none", Ask first., "https://tax.example"]
        trace: ["task: Tax", "template: lkupTable", "rule: US tax"]
    "#);
}

#[test]
fn a_description_may_be_indented_or_in_html() {
    let html = "<p>op:&nbsp;filter</p>\n<p><span style='x'>where: a &lt; 1</span></p>";
    let html = format!("<documentation><![CDATA[{html}]]></documentation>");
    let indented = "<documentation>\r\n\t\top: filter\r\n\t\twhere: a &lt; 1\r\n\t</documentation>";
    for text in [&html, indented] {
        assert_eq!(
            logic(&process(&[shape("task", "f", text)]).unwrap()),
            "f() filter; where: a < 1\n"
        );
    }
}

#[test]
fn a_data_object_gives_schemata_and_a_store_gives_rows() {
    let link =
        |way, end, id| format!("<data{way}Association><{end}>{id}</{end}></data{way}Association>");
    let produces = documentation("op: read") + &link("Output", "targetRef", "doc");
    let consumes = link("Input", "sourceRef", "rates") + &link("Input", "sourceRef", "doc");
    let plan = process(&[
        shape("task", "a", &produces),
        shape("task", "b", &consumes),
        note("b", "op: currCvt"),
        shape("dataObjectReference", "doc", &documentation("out [id]")),
        shape("dataStoreReference", "rates", &documentation("op: read")),
        path("a b"),
    ]);
    let plan = plan.unwrap();
    assert_eq!(logic(&plan), "a() read\nb(a, rates) currency\nrates() read\n");
    assert_eq!(node(&plan, "a").schemata.output[0].name, "id");
    assert_eq!(node(&plan, "b").schemata.inputs, [node(&plan, "a").schemata.output.clone()]);
}

#[test]
fn an_annotation_on_a_flow_may_hold_its_condition() {
    let shapes = [
        task("r", "op: read"),
        shape("exclusiveGateway", "g", ""),
        task("a", "op: sort"),
        shape("endEvent", "e", ""),
    ];
    let flows = [path("r g e"), path("g a"), note("g-a", "Only paid ones.; where: paid")];
    let plan = process(&[&shapes[..], &flows].concat()).unwrap();
    assert_eq!(logic(&plan), "r() read\ng(r) filter; where: paid\na(g) sort\n");
    assert_eq!(node(&plan, "a").about.notes, ["Only paid ones."]);
}

#[test]
fn prose_in_another_tools_diagram_is_never_a_mistake() {
    let plan = process(&[task("Approve", "cost > 5000; notes: [unclosed")]).unwrap();
    assert_eq!(node(&plan, "Approve").about.notes, ["cost > 5000", "notes: [unclosed"]);
}

#[test]
fn mistakes_name_their_task_and_line() {
    let texts = [
        "op: join; kind left",
        "op: read; formt: csv",
        "op: filter; freshnes <= 1h",
        "op: filter; mttr <= 2",
        "op: filter; out [a: number]",
        "op: filter; where: ${UNSET}",
        "op: extract; stream: sales",
    ];
    let in_texts = texts.map(|text| process(&[task("t", text)]));
    let in_models = [
        process(&[task("t", "op: read"), note("t", "op: sort")]),
        process(&[shape("textAnnotation", "n", "<text>op: sort</text>")]),
        process(&[task("a", "op: load; table: t"), task("b", "op: load; table: t")]),
        process(&[task("t", ""), path("t gone")]),
        process(&[documentation("within: nowhere; flow: f")]),
        process(&["<task>\n</tasks>".to_owned()]),
        parse_file("plan.bpmn", "<Package/>"),
        parse_file("plan.bpmn", "<!DOCTYPE a [<!ENTITY b SYSTEM 'other.xml'>]><definitions/>"),
        process(&[
            note("t", &"words ".repeat(9_000)),
            "<association sourceRef='t' targetRef='t-note'/>".repeat(400),
            task("t", ""),
        ]),
        process(&[task(
            "t",
            &format!(
                "op: sort; a: &a [{0}]; b: &b [{1}]; c: [{2}]",
                "x,".repeat(30),
                "*a,".repeat(30),
                "*b,".repeat(30)
            ),
        )]),
        process(&["<task/>".repeat(20_001)]),
    ];
    assert_snapshot!(in_texts.into_iter().chain(in_models).map(refusal).join("\n"));
}

#[test]
fn any_prefix_and_declared_encoding_will_do() {
    let text = b"<?xml version='1.0' encoding='ISO-8859-1'?><s:definitions xmlns:s='urn:x'>
        <s:process id='p'><s:userTask id='t' name='Pr\xfcfen&#10;'/></s:process></s:definitions>";
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("latin.bpmn");
    std::fs::write(&file, text).unwrap();
    assert_eq!(read_plan(&file, None).unwrap().nodes[0].name, "Prüfen");
}
