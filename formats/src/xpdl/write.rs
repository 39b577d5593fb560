//! Writes XPDL 2.1, with its coordinates. The schema fixes the order of an element's children.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use lockstep_plan::Result;

use super::GATEWAYS;
use crate::conceptual::{
    Branching, Container, EventTrigger, EventType, FlowNode, Link, LinkType, Model, ModelLayout,
    NodeType, Repeat, joined, word,
};
use crate::picture::layout::{Drawing, Point, Rect};
use crate::xml::Element;

const TOOL: &str = "Lockstep";

struct XpdlWriter<'a> {
    model: &'a Model,
    drawing: Drawing,
}

pub fn write_xpdl(model: &Model) -> Result<String> {
    let writer = XpdlWriter { model, drawing: ModelLayout::new(model).drawing };
    let header = Element::new("PackageHeader")
        .child(Element::text("XPDLVersion", "2.1"))
        .child(Element::text("Vendor", TOOL))
        .child(Element::text("Created", DateTime::<Utc>::from(SystemTime::now()).format("%FT%TZ")))
        .children(description(&model.texts));
    let pools = 0..model.pools.len();
    let associations =
        writer.links(|link| matches!(link.kind, LinkType::Data | LinkType::Association));
    named("Package", "Model", &model.name)
        .attribute("xmlns", "http://www.wfmc.org/2008/XPDL2.1")
        .child(header)
        .children(list("Pools", pools.clone().map(|pool| writer.pool(pool))))
        .children(list("MessageFlows", writer.links(|link| link.kind == LinkType::Message)))
        .children(list("Associations", associations))
        .children(list("Artifacts", (0..model.steps.len()).filter_map(|at| writer.artifact(at))))
        .children(list("WorkflowProcesses", pools.map(|pool| writer.process(pool))))
        .to_document()
}

fn named(tag: &str, id: impl ToString, name: &str) -> Element {
    let element = Element::new(tag).attribute("Id", id);
    if name.is_empty() { element } else { element.attribute("Name", name) }
}

fn list(tag: &str, items: impl IntoIterator<Item = Element>) -> Option<Element> {
    Some(Element::new(tag).children(items)).filter(|list| !list.children.is_empty())
}

fn description(texts: &[String]) -> Option<Element> {
    joined(texts).map(|text| Element::text("Description", text))
}

/// Holds the text of an element that has no description.
fn object(owner: &str, texts: &[String]) -> Element {
    let text = joined(texts).map(|text| Element::text("Documentation", text));
    named("Object", format!("{owner}_object"), "").children(text)
}

fn coordinates(&(x, y): &Point) -> Element {
    Element::new("Coordinates").attribute("XCoordinate", x).attribute("YCoordinate", y)
}

fn graphics(rect: &Rect, lane: Option<usize>) -> Element {
    let info = Element::new("NodeGraphicsInfo").attribute("ToolId", TOOL);
    let info =
        lane.into_iter().fold(info, |info, pool| info.attribute("LaneId", format!("Lane_{pool}")));
    let info = info.attribute("Width", rect.width).attribute("Height", rect.height);
    Element::new("NodeGraphicsInfos").child(info.child(coordinates(&(rect.x, rect.y))))
}

impl XpdlWriter<'_> {
    fn pool(&self, at: usize) -> Element {
        let place = || graphics(&self.drawing.bands[at], None);
        named("Pool", format!("Pool_{at}"), &self.model.pools[at].name)
            .attribute("Process", format!("Process_{at}"))
            .attribute("BoundaryVisible", true)
            .children(list("Lanes", [named("Lane", format!("Lane_{at}"), "").child(place())]))
            .child(place())
    }

    fn process(&self, pool: usize) -> Element {
        let (own, steps) = (&self.model.pools[pool], self.model.steps.iter().enumerate());
        let sets =
            steps.filter(|(_, step)| step.scope.pool == pool && step.kind == NodeType::SubProcess);
        let sets = sets.map(|(at, _)| {
            named("ActivitySet", format!("Set_{at}"), "")
                .children(self.contents(Container { pool, within: Some(at) }))
        });
        named("WorkflowProcess", format!("Process_{pool}"), &own.name)
            .child(Element::new("ProcessHeader").children(description(&own.texts)))
            .children(list("ActivitySets", sets))
            .children(self.contents(Container { pool, within: None }))
    }

    fn contents(&self, scope: Container) -> impl Iterator<Item = Element> {
        let steps = &self.model.steps;
        let own = (0..steps.len()).filter(|&at| steps[at].scope == scope);
        let transitions =
            self.links(|link| link.kind == LinkType::Sequence && steps[link.from].scope == scope);
        let activities = list("Activities", own.filter_map(|at| self.activity(at)));
        activities.into_iter().chain(list("Transitions", transitions))
    }

    fn activity(&self, at: usize) -> Option<Element> {
        let FlowNode { name, kind, scope, texts, repeat, .. } = &self.model.steps[at];
        let task =
            |inner| Element::new("Implementation").child(Element::new("Task").children(inner));
        let body = match kind {
            NodeType::Store | NodeType::Note => return None,
            NodeType::Task | NodeType::Call(_) => task(None),
            NodeType::Receive => {
                task(Some(Element::new("TaskReceive").attribute("Instantiate", false)))
            }
            NodeType::SubProcess => Element::new("BlockActivity")
                .attribute("ActivitySetId", format!("Set_{at}"))
                .attribute("View", "EXPANDED"),
            NodeType::Event(event_type, trigger) => {
                Element::new("Event").child(event(*event_type, trigger))
            }
            NodeType::Gateway(gate) => {
                Element::new("Route").attribute("GatewayType", word(&GATEWAYS, *gate))
            }
        };
        let many = matches!(repeat, Repeat::Parallel(_)).then(|| {
            let instances = Element::new("LoopMultiInstance").attribute("MI_Ordering", "Parallel");
            Element::new("Loop").attribute("LoopType", "MultiInstance").child(instances)
        });
        let activity = named("Activity", format!("Step_{at}"), name).children(description(texts));
        Some(
            activity
                .child(body)
                .children(many)
                .child(graphics(&self.drawing.shapes[at], Some(scope.pool))),
        )
    }

    fn artifact(&self, at: usize) -> Option<Element> {
        let (FlowNode { name, kind, scope, texts, .. }, id) =
            (&self.model.steps[at], format!("Step_{at}"));
        let artifact = named("Artifact", &id, name);
        let artifact = match kind {
            NodeType::Store => artifact
                .attribute("ArtifactType", "DataObject")
                .child(object(&id, texts))
                .child(named("DataObject", format!("Data_{at}"), name)),
            NodeType::Note => artifact
                .attribute("ArtifactType", "Annotation")
                .attribute("TextAnnotation", joined(texts)?),
            _ => return None,
        };
        Some(artifact.child(graphics(&self.drawing.shapes[at], Some(scope.pool))))
    }

    fn links(&self, wanted: impl Fn(&Link) -> bool) -> Vec<Element> {
        let links = self.model.links.iter().enumerate().filter(|(_, link)| wanted(link));
        links.map(|(at, link)| self.link(at, link)).collect()
    }

    fn link(&self, at: usize, link: &Link) -> Element {
        let id = format!("Link_{at}");
        let between = |tag, [source, target]: [&str; 2]| {
            named(tag, &id, &link.name)
                .attribute(source, format!("Step_{}", link.from))
                .attribute(target, format!("Step_{}", link.to))
        };
        let loose = |tag| between(tag, ["Source", "Target"]).child(object(&id, &link.texts));
        let condition = |kind| Element::new("Condition").attribute("Type", kind);
        let element = match link.kind {
            LinkType::Sequence | LinkType::Boundary => between("Transition", ["From", "To"])
                .children(match &link.guard {
                    Branching::Always => None,
                    Branching::When(sql) => {
                        Some(condition("CONDITION").child(Element::text("Expression", sql)))
                    }
                    Branching::Otherwise => Some(condition("OTHERWISE")),
                })
                .children(description(&link.texts)),
            LinkType::Message => loose("MessageFlow"),
            LinkType::Data => loose("Association").attribute("AssociationDirection", "To"),
            LinkType::Association => loose("Association"),
        };
        let route = Element::new("ConnectorGraphicsInfo").attribute("ToolId", TOOL);
        element.children(list(
            "ConnectorGraphicsInfos",
            [route.children(self.drawing.routes[at].iter().map(coordinates))],
        ))
    }
}

fn event(event_type: EventType, trigger: &EventTrigger) -> Element {
    let (tag, attribute, way) = match event_type {
        EventType::Start => ("StartEvent", "Trigger", "CATCH"),
        EventType::Catch | EventType::Boundary => ("IntermediateEvent", "Trigger", "CATCH"),
        EventType::Throw => ("IntermediateEvent", "Trigger", "THROW"),
        EventType::End => ("EndEvent", "Result", "THROW"),
    };
    let event = |word| Element::new(tag).attribute(attribute, word);
    match trigger {
        EventTrigger::Message => event("Message")
            .child(Element::new("TriggerResultMessage").attribute("CatchThrow", way)),
        EventTrigger::Timer(timer) => event("Timer")
            .child(Element::new("TriggerTimer").child(Element::text("TimeCycle", timer))),
        _ => event("None"),
    }
}
