//! Writes BPMN 2.0, with its diagram. The schema fixes the order of an element's children.

use itertools::Itertools;
use lockstep_plan::Result;

use super::{EVENT_TYPES, GATEWAYS};
use crate::conceptual::{
    Branching, Container, EventTrigger, EventType, FlowNode, Gateway, Link, LinkType, Model,
    ModelLayout, NodeType, Repeat, joined, word,
};
use crate::picture::layout::Rect;
use crate::xml::Element;

const NAMESPACES: [(&str, &str); 6] = [
    ("xmlns", "http://www.omg.org/spec/BPMN/20100524/MODEL"),
    ("xmlns:bpmndi", "http://www.omg.org/spec/BPMN/20100524/DI"),
    ("xmlns:dc", "http://www.omg.org/spec/DD/20100524/DC"),
    ("xmlns:di", "http://www.omg.org/spec/DD/20100524/DI"),
    ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
    ("targetNamespace", "urn:lockstep:model:1"),
];

pub fn write_bpmn(model: &Model) -> Result<String> {
    let pools = model.pools.iter().enumerate().map(|(at, pool)| {
        element("participant", format!("Pool_{at}"), &pool.name, &pool.texts)
            .attribute("processRef", format!("Process_{at}"))
    });
    let messages = links(model).filter(|(_, link)| link.kind == LinkType::Message);
    let collaboration = element("collaboration", "Model".to_owned(), "", &model.texts)
        .children(pools)
        .children(messages.map(|(at, link)| flow("messageFlow", at, link)));
    let processes = (0..model.pools.len()).map(|pool| {
        element("process", format!("Process_{pool}"), "", &[])
            .attribute("isExecutable", false)
            .children(contents(model, Container { pool, within: None }))
    });
    let root = element("definitions", "Definitions".to_owned(), &model.name, &[]);
    let root = NAMESPACES.iter().fold(root, |root, (name, value)| root.attribute(name, value));
    root.attribute("exporter", "Lockstep")
        .attribute("exporterVersion", env!("CARGO_PKG_VERSION"))
        .child(collaboration)
        .children(processes)
        .child(diagram(model))
        .to_document()
}

fn links(model: &Model) -> impl Iterator<Item = (usize, &Link)> {
    model.links.iter().enumerate()
}

fn element(tag: &str, id: String, name: &str, texts: &[String]) -> Element {
    let element = Element::new(tag).attribute("id", id);
    let element = if name.is_empty() { element } else { element.attribute("name", name) };
    element.children(joined(texts).map(|text| Element::text("documentation", text)))
}

fn expression(tag: &str, text: &str) -> Element {
    Element::text(tag, text).attribute("xsi:type", "tFormalExpression")
}

fn flow(tag: &str, at: usize, link: &Link) -> Element {
    let flow = element(tag, format!("Link_{at}"), &link.name, &link.texts)
        .attribute("sourceRef", format!("Step_{}", link.from))
        .attribute("targetRef", format!("Step_{}", link.to));
    match &link.guard {
        Branching::When(condition) => flow.child(expression("conditionExpression", condition)),
        Branching::Always | Branching::Otherwise => flow,
    }
}

fn contents(model: &Model, scope: Container) -> Vec<Element> {
    let own = model.steps.iter().positions(|step| step.scope == scope);
    let (notes, steps): (Vec<_>, Vec<_>) =
        own.partition(|&at| model.steps[at].kind == NodeType::Note);
    let flows = |kind, tag| {
        let own = links(model)
            .filter(move |(_, it)| it.kind == kind && model.steps[it.from].scope == scope);
        own.map(move |(at, link)| flow(tag, at, link))
    };
    let notes = notes.into_iter().map(|at| {
        let text = joined(&model.steps[at].texts).unwrap_or_default();
        element("textAnnotation", format!("Step_{at}"), "", &[]).child(Element::text("text", text))
    });
    (steps.into_iter().map(|at| step(model, at)))
        .chain(flows(LinkType::Sequence, "sequenceFlow"))
        .chain(notes)
        .chain(flows(LinkType::Association, "association"))
        .collect()
}

fn step(model: &Model, at: usize) -> Element {
    let FlowNode { name, kind, scope, texts, repeat, .. } = &model.steps[at];
    let tag = match kind {
        NodeType::Receive => "receiveTask",
        NodeType::SubProcess => "subProcess",
        NodeType::Event(event_type, _) => word(&EVENT_TYPES, *event_type),
        NodeType::Gateway(gate) => word(&GATEWAYS, *gate),
        NodeType::Store => "dataStoreReference",
        NodeType::Task | NodeType::Call(_) | NodeType::Note => "task",
    };
    let arriving = |kind| links(model).filter(move |(_, link)| link.kind == kind && link.to == at);
    let leaving =
        || links(model).filter(|(_, link)| link.kind == LinkType::Sequence && link.from == at);
    let mut step = element(tag, format!("Step_{at}"), name, texts)
        .children(
            arriving(LinkType::Sequence)
                .map(|it| Element::text("incoming", format!("Link_{}", it.0))),
        )
        .children(leaving().map(|it| Element::text("outgoing", format!("Link_{}", it.0))));
    if let Some((default, _)) = leaving().find(|(_, link)| link.guard == Branching::Otherwise) {
        step = step.attribute("default", format!("Link_{default}"));
    }
    // An association must end in something that can hold data.
    let holder = format!("Holder_{at}");
    let stores = arriving(LinkType::Data).map(|(id, link)| {
        element("dataInputAssociation", format!("Link_{id}"), "", &[])
            .child(Element::text("sourceRef", format!("Step_{}", link.from)))
            .child(Element::text("targetRef", &holder))
    });
    let many = matches!(repeat, Repeat::Parallel(_));
    step.children(
        arriving(LinkType::Data)
            .next()
            .map(|_| element("property", holder.clone(), "__targetRef_placeholder", &[])),
    )
    .children(stores)
    .children(many.then(|| Element::new("multiInstanceLoopCharacteristics")))
    .children(match kind {
        NodeType::SubProcess => contents(model, Container { within: Some(at), ..*scope }),
        NodeType::Event(_, EventTrigger::Message) => vec![Element::new("messageEventDefinition")],
        NodeType::Event(event_type, EventTrigger::Timer(timer)) => {
            let is_wait = *event_type == EventType::Catch && timer.starts_with('P');
            let time = expression(if is_wait { "timeDuration" } else { "timeCycle" }, timer);
            vec![Element::new("timerEventDefinition").child(time)]
        }
        _ => Vec::new(),
    })
}

fn diagram(model: &Model) -> Element {
    let ModelLayout { drawing, step_labels, link_labels } = ModelLayout::new(model);
    let bounds = |&Rect { x, y, width, height }: &Rect| {
        let sides = [("x", x), ("y", y), ("width", width), ("height", height)];
        sides
            .iter()
            .fold(Element::new("dc:Bounds"), |all, (name, value)| all.attribute(name, value))
    };
    let label =
        |rect: Option<Rect>| rect.map(|it| Element::new("bpmndi:BPMNLabel").child(bounds(&it)));
    let drawn =
        |tag, id: String| element(tag, format!("{id}_di"), "", &[]).attribute("bpmnElement", id);
    let pools = drawing.bands.iter().enumerate().map(|(at, rect)| {
        drawn("bpmndi:BPMNShape", format!("Pool_{at}"))
            .attribute("isHorizontal", true)
            .child(bounds(rect))
    });
    let steps = drawing.shapes.iter().enumerate().map(|(at, rect)| {
        let shape = drawn("bpmndi:BPMNShape", format!("Step_{at}"));
        let shape = match model.steps[at].kind {
            NodeType::SubProcess => shape.attribute("isExpanded", true),
            NodeType::Gateway(Gateway::Exclusive) => shape.attribute("isMarkerVisible", true),
            _ => shape,
        };
        shape.child(bounds(rect)).children(label(step_labels[at]))
    });
    let routes = drawing.routes.iter().enumerate().map(|(at, route)| {
        let point =
            |(x, y): &(i32, i32)| Element::new("di:waypoint").attribute("x", x).attribute("y", y);
        let edge = drawn("bpmndi:BPMNEdge", format!("Link_{at}"));
        edge.children(route.iter().map(point)).children(label(link_labels[at]))
    });
    let plane =
        drawn("bpmndi:BPMNPlane", "Model".to_owned()).children(pools.chain(steps).chain(routes));
    element("bpmndi:BPMNDiagram", "Diagram".to_owned(), "", &[]).child(plane)
}
