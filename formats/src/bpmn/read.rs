//! Reads BPMN 2.0. Elements go by their local names, and a tool's own extensions are passed over.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::{GATES, MOMENTS};
use crate::conceptual::{Guard, Kind, Model, Repeat, Scope, Sketch, Tie, Trigger, meaning};
use crate::xml::{Tag, Xml, child, children, text_of};

struct Reader<'a> {
    sketch: Sketch<'a>,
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
    let mut reader = Reader {
        sketch: Sketch::new(&xml, root.attribute("name"), texts),
        by_id: root.descendants().filter_map(|tag| Some((tag.attribute("id")?, tag))).collect(),
        bounds: root.descendants().filter_map(bounds).collect(),
        ranks: ["outgoing", "incoming"].map(|list| {
            let listed = root.descendants().flat_map(|shape| children(shape, list).enumerate());
            listed.filter_map(|(at, flow)| Some((local(flow.text()?), at))).collect()
        }),
    };
    for pool in collaborations().flat_map(|it| children(it, "participant")) {
        let ids = [reference(pool, "processRef"), id(pool)];
        reader.sketch.pool(pool, &ids, pool.attribute("name"), documentation(pool));
    }
    let mut pool_of =
        |it: Tag<'_>| reader.sketch.pool(it, &[id(it)], it.attribute("name"), documentation(it));
    let scopes = children(root, "process").map(&mut pool_of).collect_vec();
    children(root, "process").zip(scopes).for_each(|(tag, scope)| reader.read(tag, Some(scope)));
    collaborations().for_each(|tag| reader.read(tag, None));
    reader.sketch.finish()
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
    Sketch::texts(children(tag, "documentation"))
}

fn bounds<'a>(shape: Tag<'a>) -> Option<(&'a str, [f64; 4])> {
    let bounds = child(shape, "Bounds").filter(|_| name(shape) == "BPMNShape")?;
    let [x, y, width, height] =
        ["x", "y", "width", "height"].map(|it| bounds.attribute(it)?.parse().ok());
    Some((reference(shape, "bpmnElement"), [x?, y?, width?, height?]))
}

impl<'a> Reader<'a> {
    /// The elements of a process or a sub-process, or with no scope those of a collaboration.
    fn read(&mut self, parent: Tag<'a>, scope: Option<Scope>) {
        for tag in parent.children().filter(Tag::is_element) {
            match name(tag) {
                "sequenceFlow" => self.read_link(tag, Tie::Sequence),
                "messageFlow" => self.read_link(tag, Tie::Message),
                "association" => self.read_link(tag, Tie::Association),
                _ => self.read_step(tag, scope),
            }
        }
    }

    fn read_step(&mut self, tag: Tag<'a>, scope: Option<Scope>) {
        let Some(kind) = self.kind(tag).filter(|_| self.sketch.check_size().is_ok()) else {
            return;
        };
        let shared = ["dataStoreRef", "dataObjectRef"].map(|it| self.target(tag, it));
        let mut texts = Sketch::texts(children(tag, "text"));
        texts.extend(shared.into_iter().flatten().chain([tag]).flat_map(documentation));
        let label = shared
            .into_iter()
            .flatten()
            .fold(tag.attribute("name"), |own, it| own.or(it.attribute("name")));
        let mut step = self.sketch.step(tag, kind, label, texts);
        (step.repeat, step.bounds) = (repeat(tag), self.bounds.get(id(tag)).copied());
        let holds_steps = step.kind == Kind::SubProcess;
        let Some(scope) = scope else { return self.sketch.add_loose(id(tag), step) };
        let at = self.sketch.add(id(tag), scope, step);
        if tag.has_attribute("attachedToRef") {
            self.sketch.link(tag, [reference(tag, "attachedToRef"), id(tag)], Tie::Boundary, None);
        }
        let ends =
            |association, end| children(tag, association).flat_map(move |it| children(it, end));
        for source in ends("dataInputAssociation", "sourceRef") {
            self.sketch.link(source, [&text_of(source), id(tag)], Tie::Data, None);
        }
        for target in ends("dataOutputAssociation", "targetRef") {
            self.sketch.link(target, [id(tag), &text_of(target)], Tie::Data, None);
        }
        if holds_steps {
            self.read(tag, Some(Scope { within: Some(at), ..scope }));
        }
    }

    fn target(&self, tag: Tag<'a>, attribute: &str) -> Option<Tag<'a>> {
        self.by_id.get(local(tag.attribute(attribute)?)).copied()
    }

    fn kind(&self, tag: Tag<'a>) -> Option<Kind> {
        Some(match name(tag) {
            "receiveTask" => Kind::Receive,
            "subProcess" | "transaction" | "adHocSubProcess" => Kind::SubProcess,
            "callActivity" => {
                Kind::Call(self.sketch.pools.get(reference(tag, "calledElement")).copied())
            }
            "dataStoreReference" | "dataObjectReference" => Kind::Store,
            "textAnnotation" => Kind::Note,
            other if other == "task" || other.ends_with("Task") => Kind::Task,
            other => match meaning(&MOMENTS, other) {
                Some(moment) => Kind::Event(moment, self.trigger(tag)),
                None => Kind::Gateway(meaning(&GATES, other)?),
            },
        })
    }

    fn trigger(&self, event: Tag<'a>) -> Trigger {
        let shared = children(event, "eventDefinitionRef");
        let shared = shared.filter_map(|it| self.by_id.get(local(it.text()?)).copied());
        let mut all =
            event.children().chain(shared).filter(|it| name(*it).ends_with("EventDefinition"));
        let Some(definition) = all.next() else { return Trigger::None };
        match name(definition) {
            _ if all.next().is_some() => Trigger::Other,
            "messageEventDefinition" => Trigger::Message,
            "errorEventDefinition" => Trigger::Error,
            "linkEventDefinition" => {
                Trigger::Link(definition.attribute("name").unwrap_or_default().into())
            }
            "timerEventDefinition" => {
                let times = definition.children().filter(|it| name(*it).starts_with("time"));
                Trigger::Timer(times.map(text_of).collect())
            }
            _ => Trigger::Other,
        }
    }

    fn read_link(&mut self, tag: Tag<'a>, kind: Tie) {
        let is_default =
            self.target(tag, "sourceRef").and_then(|it| it.attribute("default")) == Some(id(tag));
        let condition = Sketch::texts(children(tag, "conditionExpression")).pop();
        let ends = ["sourceRef", "targetRef"].map(|end| reference(tag, end));
        let link = self.sketch.link(tag, ends, kind, tag.attribute("name"));
        link.texts = documentation(tag);
        link.ranks = self.ranks.each_ref().map(|ranks| ranks.get(id(tag)).copied());
        link.guard = if is_default {
            Guard::Otherwise
        } else {
            condition.map_or(Guard::Always, Guard::When)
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
