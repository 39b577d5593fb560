//! Small BPMN diagrams, as a person would draw them.

use itertools::Itertools;
use lockstep_plan::{Plan, Result};
use quick_xml::escape::escape;

use crate::parse_file;

/// `; ` in the text stands for a line break.
pub fn task(name: &str, text: &str) -> String {
    shape("task", name, &documentation(text))
}

pub fn documentation(text: &str) -> String {
    format!("<documentation>{}</documentation>", escape(text.replace("; ", "\n")))
}

/// Its name is its id too.
pub fn shape(tag: &str, name: &str, inside: &str) -> String {
    format!("<{tag} id='{name}' name='{name}'>{inside}</{tag}>\n")
}

pub fn timer(tag: &str, name: &str, time: &str) -> String {
    let time =
        format!("<timerEventDefinition><timeCycle>{time}</timeCycle></timerEventDefinition>");
    shape(tag, name, &time)
}

/// A flow from each of these to the next.
pub fn path(names: &str) -> String {
    names.split(' ').tuple_windows().map(|(from, to)| flow(from, to, "", "")).collect()
}

pub fn flow(from: &str, to: &str, label: &str, condition: &str) -> String {
    let condition = format!("<conditionExpression>{}</conditionExpression>", escape(condition));
    let ends = format!("id='{from}-{to}' sourceRef='{from}' targetRef='{to}'");
    format!("<sequenceFlow {ends} name='{label}'>{condition}</sequenceFlow>\n")
}

pub fn message(from: &str, to: &str) -> String {
    format!("<messageFlow sourceRef='{from}' targetRef='{to}'/>")
}

pub fn note(on: &str, text: &str) -> String {
    let text = format!("<text>{}</text>", escape(text.replace("; ", "\n")));
    shape("textAnnotation", &format!("{on}-note"), &text)
        + &format!("<association sourceRef='{on}' targetRef='{on}-note'/>")
}

/// Its first line holds no shape.
pub fn model(between: &str, pools: &[(&str, &[String])]) -> Result<Plan> {
    let pools =
        pools.iter().map(|(name, parts)| shape("process", name, &format!("\n{}", parts.concat())));
    let head = format!("<collaboration>{}{between}</collaboration>", documentation("source: in"));
    parse_file("plan.bpmn", &format!("<definitions>{head}{}</definitions>", pools.format("")))
}

pub fn process(parts: &[String]) -> Result<Plan> {
    model("", &[("plan", parts)])
}
