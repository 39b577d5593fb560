//! Reads XPDL. Elements go by their local names, and a tool's own extensions are passed over.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Error, Result};

use super::GATEWAYS;
use crate::conceptual::{
    Branching, Container, EventTrigger, EventType, FlowNode, Gateway, LinkType, Model,
    ModelBuilder, NodeType, Repeat, meaning,
};
use crate::xml::{Tag, Xml, child, children};

/// Sets of activities name each other, so the depth of the XML does not bound theirs.
const MAX_DEPTH: usize = 32;

pub fn read_xpdl(file: &str, text: &str) -> Result<Model> {
    let xml = Xml::parse(file, text)?;
    let root = xml.root();
    let tag = root.tag_name().name();
    if tag != "Package" {
        let error = Error::input(format!("it starts with <{tag}>, which is not XPDL"));
        return Err(xml.blame(root, error.hint("export the diagram as XPDL 2")));
    }
    let header = child(root, "PackageHeader").map(texts).unwrap_or_default();
    let mut builder = ModelBuilder::new(&xml, root.attribute("Name"), header);
    for pool in listed(root, "Pools") {
        let ids = [pool.attribute("Process").unwrap_or_default(), id(pool)];
        builder.pool(pool, &ids, pool.attribute("Name"), texts(pool));
    }
    let mut scopes = Vec::new();
    for process in listed(root, "WorkflowProcesses") {
        let own = child(process, "ProcessHeader").into_iter().chain([process]).flat_map(texts);
        scopes.push(builder.pool(
            process,
            &[id(process)],
            process.attribute("Name"),
            own.collect(),
        ));
    }
    for (process, scope) in listed(root, "WorkflowProcesses").zip(scopes) {
        let sets = listed(process, "ActivitySets").map(|set| (id(set), set)).collect();
        Process { builder: &mut builder, sets }.read(process, scope, 0);
    }
    for tag in root.descendants() {
        read_artifact(&mut builder, tag);
    }
    builder.finish()
}

/// Returns the items of a list such as `<Pools>`.
fn listed<'a>(tag: Tag<'a>, list: &'a str) -> impl Iterator<Item = Tag<'a>> {
    children(tag, list).flat_map(|list| list.children()).filter(|item| item.has_attribute("Id"))
}

fn id<'a>(tag: Tag<'a>) -> &'a str {
    tag.attribute("Id").unwrap_or_default()
}

fn below<'a>(tag: Tag<'a>, name: &str) -> Option<Tag<'a>> {
    tag.descendants().find(|it| it.tag_name().name() == name)
}

/// Some tools repeat a description as the documentation.
fn texts(tag: Tag) -> Vec<String> {
    let owners = [Some(tag), child(tag, "Object")].into_iter().flatten();
    let own =
        owners.flat_map(|it| children(it, "Description").chain(children(it, "Documentation")));
    ModelBuilder::texts(own).into_iter().unique().collect()
}

/// Reads an element that may lie in the package, outside any process.
fn read_artifact(builder: &mut ModelBuilder, tag: Tag) {
    let ends = |names: [&str; 2]| names.map(|end| tag.attribute(end).unwrap_or_default());
    let [source, target] = ends(["Source", "Target"]);
    let (kind, own) = match (tag.tag_name().name(), tag.attribute("ArtifactType")) {
        ("Artifact", Some("Annotation")) => (NodeType::Note, tag.attribute("TextAnnotation")),
        ("Artifact", Some("DataObject")) | ("DataStoreReference", _) => (NodeType::Store, None),
        ("DataObject", _)
            if tag.parent().is_some_and(|it| it.tag_name().name() == "DataObjects") =>
        {
            (NodeType::Store, None)
        }
        (name, _) => {
            let (ends, kind) = match (name, tag.attribute("AssociationDirection")) {
                ("MessageFlow", _) => ([source, target], LinkType::Message),
                ("DataAssociation", _) => (ends(["From", "To"]), LinkType::Data),
                ("Association", Some("To")) => ([source, target], LinkType::Data),
                ("Association", Some("From")) => ([target, source], LinkType::Data),
                ("Association", _) => ([source, target], LinkType::Association),
                _ => return,
            };
            return builder.link(tag, ends, kind, tag.attribute("Name")).texts = texts(tag);
        }
    };
    let texts = own.map(str::to_owned).into_iter().chain(texts(tag)).collect();
    let name = tag.attribute("Name").filter(|_| kind == NodeType::Store);
    builder.add_loose(
        id(tag),
        FlowNode { bounds: bounds(tag), ..builder.step(tag, kind, name, texts) },
    );
}

struct Process<'a, 's> {
    builder: &'s mut ModelBuilder<'a>,
    /// The activity sets that no activity has opened yet.
    sets: HashMap<&'a str, Tag<'a>>,
}

impl<'a> Process<'a, '_> {
    /// Reads a process, or one of its sets of activities.
    fn read(&mut self, parent: Tag<'a>, scope: Container, depth: usize) {
        // An id is unique only within its process. A line break is in no id.
        let key = |id: &str, side: &str| format!("{} {side}\n{id}", scope.pool);
        let mut ranks = HashMap::new();
        let guarded = listed(parent, "Transitions").filter(|it| guard(*it) != Branching::Always);
        let guarded = guarded.filter_map(|it| it.attribute("From")).counts();
        for tag in listed(parent, "Activities") {
            let mut step =
                self.builder.step(tag, self.kind(tag), tag.attribute("Name"), texts(tag));
            (step.repeat, step.bounds) = (repeat(tag), bounds(tag));
            let is_gateway = matches!(step.kind, NodeType::Gateway(_));
            let at = self.builder.add(id(tag), scope, step);
            // Any activity may join or split as a gateway does.
            let [mut entry, mut exit] = [at; 2];
            if !is_gateway && gate(tag, "Join") == Some(Gateway::Parallel) {
                entry = self.builder.model.add(FlowNode::new(
                    scope,
                    NodeType::Gateway(Gateway::Parallel),
                    "",
                ));
                self.builder.model.link(entry, at, LinkType::Sequence);
            }
            let chooses = gate(tag, "Split") == Some(Gateway::Exclusive);
            if !is_gateway && chooses && (guarded.contains_key(id(tag)) || rank(tag).count() > 1) {
                exit = self.builder.model.follow(at, NodeType::Gateway(Gateway::Exclusive), "");
            }
            self.builder
                .steps
                .extend([(key(id(tag), "entry"), entry), (key(id(tag), "exit"), exit)]);
            let ports = tag.descendants().filter(|it| it.tag_name().name().starts_with("Data"));
            self.builder
                .steps
                .extend(ports.filter_map(|it| Some((it.attribute("Id")?.into(), at))));
            ranks.extend(rank(tag));
            if let Some(host) = host(tag) {
                let ends = [key(host, "exit"), key(id(tag), "entry")];
                self.builder.link(tag, [&ends[0], &ends[1]], LinkType::Boundary, None);
            }
            let set = child(tag, "BlockActivity")
                .and_then(|it| it.attribute("ActivitySetId").or(it.attribute("BlockId")));
            if let Some(set) = set.filter(|_| depth < MAX_DEPTH).and_then(|id| self.sets.remove(id))
            {
                self.read(set, Container { within: Some(at), ..scope }, depth + 1);
            }
        }
        for tag in listed(parent, "Transitions") {
            let [from, to] = [("From", "exit"), ("To", "entry")]
                .map(|(end, side)| key(tag.attribute(end).unwrap_or_default(), side));
            let link =
                self.builder.link(tag, [&from, &to], LinkType::Sequence, tag.attribute("Name"));
            (link.guard, link.texts) = (guard(tag), texts(tag));
            link.ranks[0] = ranks.get(id(tag)).copied();
        }
    }

    fn kind(&self, activity: Tag) -> NodeType {
        if let Some(route) = child(activity, "Route") {
            let by_event =
                ["ExclusiveType", "XORType"].iter().any(|it| route.attribute(*it) == Some("Event"));
            let own = route.attribute("GatewayType").and_then(|word| meaning(&GATEWAYS, word));
            let gate = own.or(gate(activity, "Split")).or(gate(activity, "Join"));
            return NodeType::Gateway(if by_event {
                Gateway::Other
            } else {
                gate.unwrap_or(Gateway::Exclusive)
            });
        }
        if let Some(event) = child(activity, "Event").and_then(|it| it.first_element_child()) {
            let throws = event.descendants().any(|it| it.attribute("CatchThrow") == Some("THROW"));
            let event_type = match event.tag_name().name() {
                "StartEvent" => EventType::Start,
                "EndEvent" => EventType::End,
                _ if host(activity).is_some() => EventType::Boundary,
                _ if throws => EventType::Throw,
                _ => EventType::Catch,
            };
            return NodeType::Event(event_type, trigger(event));
        }
        match below(activity, "SubFlow") {
            Some(call) => NodeType::Call(self.builder.pools.get(id(call)).copied()),
            None if child(activity, "BlockActivity").is_some() => NodeType::SubProcess,
            None if below(activity, "TaskReceive").is_some() => NodeType::Receive,
            None => NodeType::Task,
        }
    }
}

/// Returns the activity on whose border an event lies.
fn host<'a>(activity: Tag<'a>) -> Option<&'a str> {
    below(activity, "IntermediateEvent")?.attribute("Target").filter(|id| !id.is_empty())
}

/// Returns the order in which an activity tries its transitions.
fn rank<'a>(activity: Tag<'a>) -> impl Iterator<Item = (&'a str, usize)> {
    below(activity, "Split")
        .into_iter()
        .flat_map(|it| listed(it, "TransitionRefs"))
        .map(id)
        .zip(0..)
}

fn gate(activity: Tag, side: &str) -> Option<Gateway> {
    meaning(&GATEWAYS, below(activity, side)?.attribute("Type")?)
}

fn trigger(event: Tag) -> EventTrigger {
    let detail = |tag, name| below(event, tag).and_then(|it| it.attribute(name)).map(str::to_owned);
    match event.attribute("Trigger").or(event.attribute("Result")).unwrap_or("None") {
        "None" => EventTrigger::None,
        "Message" => EventTrigger::Message,
        "Error" => EventTrigger::Error,
        "Link" => EventTrigger::Link(detail("TriggerResultLink", "Name").unwrap_or_default()),
        "Timer" => {
            let inner = below(event, "TriggerTimer")
                .and_then(|it| ModelBuilder::texts(it.descendants()).pop());
            EventTrigger::Timer(inner.or(detail("TriggerTimer", "TimeCycle")).unwrap_or_default())
        }
        _ => EventTrigger::Other,
    }
}

fn guard(transition: Tag) -> Branching {
    let Some(condition) = child(transition, "Condition") else { return Branching::Always };
    match condition.attribute("Type") {
        Some("OTHERWISE") => Branching::Otherwise,
        Some("EXCEPTION" | "DEFAULTEXCEPTION") => Branching::When(String::new()),
        _ => ModelBuilder::texts(condition.descendants())
            .pop()
            .map_or(Branching::Always, Branching::When),
    }
}

fn repeat(activity: Tag) -> Repeat {
    let many = below(activity, "LoopMultiInstance");
    match child(activity, "Loop").and_then(|it| it.attribute("LoopType")) {
        Some("Standard") => Repeat::Loop,
        Some("MultiInstance")
            if many.and_then(|it| it.attribute("MI_Ordering")) == Some("Sequential") =>
        {
            Repeat::Parallel(Some(1))
        }
        Some("MultiInstance") => Repeat::parallel(many.and_then(|many| {
            child(many, "MI_Condition").and_then(|it| it.text()).or(many.attribute("MI_Condition"))
        })),
        _ => Repeat::Once,
    }
}

fn bounds(tag: Tag) -> Option<[f64; 4]> {
    let info = below(tag, "NodeGraphicsInfo")?;
    let corner = child(info, "Coordinates")?;
    let sides =
        [(corner, "XCoordinate"), (corner, "YCoordinate"), (info, "Width"), (info, "Height")];
    let [x, y, width, height] = sides.map(|(tag, name)| tag.attribute(name)?.parse().ok());
    Some([x?, y?, width?, height?])
}
