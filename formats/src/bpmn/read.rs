//! Reads BPMN 2.0. Elements go by their local names, and a tool's own extensions are passed over.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::{EVENT_TYPES, GATEWAYS};
use crate::conceptual::{
    Branching, Container, EventTrigger, LinkType, Model, ModelBuilder, NodeType, Repeat, meaning,
};
use crate::xml::{Tag, Xml, child, children, text_of};

struct BpmnReader<'a> {
    builder: ModelBuilder<'a>,
    by_id: HashMap<&'a str, Tag<'a>>,
    bounds: HashMap<&'a str, [f64; 4]>,
    /// Each flow's place among the outgoing flows of a shape, and among the incoming ones.
    ranks: [HashMap<&'a str, usize>; 2],
}

pub fn read_bpmn(file: &str, text: &str) -> Result<Model> {
    let xml = Xml::parse(file, text)?;
    let root = xml.root();
    if name(root) != "definitions" {
        let error = Error::input(format!("it starts with <{}>, which is not BPMN 2.0", name(root)));
        return Err(xml.blame(root, error.hint("export the diagram as BPMN 2.0 XML")));
    }
    let collaborations = || children(root, "collaboration");
    let texts = collaborations().flat_map(documentation).collect();
    let mut reader = BpmnReader {
        builder: ModelBuilder::new(&xml, root.attribute("name"), texts),
        by_id: root.descendants().filter_map(|tag| Some((tag.attribute("id")?, tag))).collect(),
        bounds: root.descendants().filter_map(bounds).collect(),
        ranks: ["outgoing", "incoming"].map(|list| {
            let listed = root.descendants().flat_map(|shape| children(shape, list).enumerate());
            listed.filter_map(|(at, flow)| Some((local(flow.text()?), at))).collect()
        }),
    };
    for pool in collaborations().flat_map(|it| children(it, "participant")) {
        let ids = [reference(pool, "processRef"), id(pool)];
        reader.builder.pool(pool, &ids, pool.attribute("name"), documentation(pool));
    }
    let mut pool_of =
        |it: Tag<'_>| reader.builder.pool(it, &[id(it)], it.attribute("name"), documentation(it));
    let scopes = children(root, "process").map(&mut pool_of).collect_vec();
    children(root, "process").zip(scopes).for_each(|(tag, scope)| reader.read(tag, Some(scope)));
    collaborations().for_each(|tag| reader.read(tag, None));
    reader.builder.finish()
}

fn name<'a>(tag: Tag<'a>) -> &'a str {
    tag.tag_name().name()
}

fn id<'a>(tag: Tag<'a>) -> &'a str {
    tag.attribute("id").unwrap_or_default()
}

/// A reference may carry the prefix of the model's own namespace.
fn reference<'a>(tag: Tag<'a>, attribute: &str) -> &'a str {
    local(tag.attribute(attribute).unwrap_or_default())
}

fn local(reference: &str) -> &str {
    reference.rsplit(':').next().unwrap_or(reference).trim()
}

fn documentation(tag: Tag) -> Vec<String> {
    ModelBuilder::texts(children(tag, "documentation"))
}

fn bounds<'a>(shape: Tag<'a>) -> Option<(&'a str, [f64; 4])> {
    let bounds = child(shape, "Bounds").filter(|_| name(shape) == "BPMNShape")?;
    let [x, y, width, height] =
        ["x", "y", "width", "height"].map(|it| bounds.attribute(it)?.parse().ok());
    Some((reference(shape, "bpmnElement"), [x?, y?, width?, height?]))
}

impl<'a> BpmnReader<'a> {
    /// Reads the elements of a process or a sub-process, or with no scope those of a collaboration.
    fn read(&mut self, parent: Tag<'a>, scope: Option<Container>) {
        for tag in parent.children().filter(Tag::is_element) {
            match name(tag) {
                "sequenceFlow" => self.read_link(tag, LinkType::Sequence),
                "messageFlow" => self.read_link(tag, LinkType::Message),
                "association" => self.read_link(tag, LinkType::Association),
                _ => self.read_step(tag, scope),
            }
        }
    }

    fn read_step(&mut self, tag: Tag<'a>, scope: Option<Container>) {
        let Some(kind) = self.kind(tag).filter(|_| self.builder.check_size().is_ok()) else {
            return;
        };
        let shared = ["dataStoreRef", "dataObjectRef"].map(|it| self.target(tag, it));
        let mut texts = ModelBuilder::texts(children(tag, "text"));
        texts.extend(shared.into_iter().flatten().chain([tag]).flat_map(documentation));
        let label = shared
            .into_iter()
            .flatten()
            .fold(tag.attribute("name"), |own, it| own.or(it.attribute("name")));
        let mut step = self.builder.step(tag, kind, label, texts);
        (step.repeat, step.bounds) = (repeat(tag), self.bounds.get(id(tag)).copied());
        let holds_steps = step.kind == NodeType::SubProcess;
        let Some(scope) = scope else { return self.builder.add_loose(id(tag), step) };
        let at = self.builder.add(id(tag), scope, step);
        if tag.has_attribute("attachedToRef") {
            self.builder.link(
                tag,
                [reference(tag, "attachedToRef"), id(tag)],
                LinkType::Boundary,
                None,
            );
        }
        let ends =
            |association, end| children(tag, association).flat_map(move |it| children(it, end));
        for source in ends("dataInputAssociation", "sourceRef") {
            self.builder.link(source, [&text_of(source), id(tag)], LinkType::Data, None);
        }
        for target in ends("dataOutputAssociation", "targetRef") {
            self.builder.link(target, [id(tag), &text_of(target)], LinkType::Data, None);
        }
        if holds_steps {
            self.read(tag, Some(Container { within: Some(at), ..scope }));
        }
    }

    fn target(&self, tag: Tag<'a>, attribute: &str) -> Option<Tag<'a>> {
        self.by_id.get(local(tag.attribute(attribute)?)).copied()
    }

    fn kind(&self, tag: Tag<'a>) -> Option<NodeType> {
        Some(match name(tag) {
            "receiveTask" => NodeType::Receive,
            "subProcess" | "transaction" | "adHocSubProcess" => NodeType::SubProcess,
            "callActivity" => {
                NodeType::Call(self.builder.pools.get(reference(tag, "calledElement")).copied())
            }
            "dataStoreReference" | "dataObjectReference" => NodeType::Store,
            "textAnnotation" => NodeType::Note,
            other if other == "task" || other.ends_with("Task") => NodeType::Task,
            other => match meaning(&EVENT_TYPES, other) {
                Some(event_type) => NodeType::Event(event_type, self.trigger(tag)),
                None => NodeType::Gateway(meaning(&GATEWAYS, other)?),
            },
        })
    }

    fn trigger(&self, event: Tag<'a>) -> EventTrigger {
        let shared = children(event, "eventDefinitionRef");
        let shared = shared.filter_map(|it| self.by_id.get(local(it.text()?)).copied());
        let mut all =
            event.children().chain(shared).filter(|it| name(*it).ends_with("EventDefinition"));
        let Some(definition) = all.next() else { return EventTrigger::None };
        match name(definition) {
            _ if all.next().is_some() => EventTrigger::Other,
            "messageEventDefinition" => EventTrigger::Message,
            "errorEventDefinition" => EventTrigger::Error,
            "linkEventDefinition" => {
                EventTrigger::Link(definition.attribute("name").unwrap_or_default().into())
            }
            "timerEventDefinition" => {
                let times = definition.children().filter(|it| name(*it).starts_with("time"));
                EventTrigger::Timer(times.map(text_of).collect())
            }
            _ => EventTrigger::Other,
        }
    }

    fn read_link(&mut self, tag: Tag<'a>, kind: LinkType) {
        let is_default =
            self.target(tag, "sourceRef").and_then(|it| it.attribute("default")) == Some(id(tag));
        let condition = ModelBuilder::texts(children(tag, "conditionExpression")).pop();
        let ends = ["sourceRef", "targetRef"].map(|end| reference(tag, end));
        let link = self.builder.link(tag, ends, kind, tag.attribute("name"));
        link.texts = documentation(tag);
        link.ranks = self.ranks.each_ref().map(|ranks| ranks.get(id(tag)).copied());
        link.guard = if is_default {
            Branching::Otherwise
        } else {
            condition.map_or(Branching::Always, Branching::When)
        };
    }
}

fn repeat(tag: Tag) -> Repeat {
    match child(tag, "multiInstanceLoopCharacteristics") {
        Some(many) if many.attribute("isSequential") == Some("true") => Repeat::Parallel(Some(1)),
        Some(many) => Repeat::parallel(child(many, "loopCardinality").and_then(|it| it.text())),
        None if child(tag, "standardLoopCharacteristics").is_some() => Repeat::Loop,
        None => Repeat::Once,
    }
}
