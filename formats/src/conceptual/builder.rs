//! A model while it is read from a file, where elements name each other by id.

use std::collections::HashMap;

use bytesize::ByteSize;
use itertools::Itertools;
use lockstep_plan::{Error, FileLine, Result};

use super::{Container, EventType, FlowNode, Link, LinkType, Model, NodeType, Pool};
use crate::xml::{Tag, Xml, text_of};

/// The limit on shapes and lines together. A file of the largest size, with its layout, holds fewer.
const MAX_ELEMENTS: usize = 20_000;
/// A text counts once for each shape that shares it.
const MAX_TEXT: ByteSize = ByteSize::mib(16);

pub struct ModelBuilder<'a> {
    pub xml: &'a Xml<'a>,
    pub model: Model,
    pub steps: HashMap<String, usize>,
    pub pools: HashMap<String, usize>,
    /// Stores and notes that lie in no process. Each joins the step that it is tied to.
    loose: Vec<(String, FlowNode)>,
    links: Vec<([String; 2], Link)>,
    /// The sequence and message flows among `links`, by id.
    flows: HashMap<String, usize>,
    text_bytes: usize,
}

impl<'a> ModelBuilder<'a> {
    pub fn new(xml: &'a Xml<'a>, name: Option<&str>, texts: Vec<String>) -> Self {
        let model = Model { name: one_line(name), texts, ..Model::default() };
        let (steps, pools, loose, links, flows, text_bytes) = Default::default();
        Self { xml, model, steps, pools, loose, links, flows, text_bytes }
    }

    /// A pool and its process are two elements, and either may come first.
    pub fn pool(
        &mut self,
        tag: Tag,
        ids: &[&str],
        name: Option<&str>,
        texts: Vec<String>,
    ) -> Container {
        let known = ids.iter().find_map(|id| self.pools.get(*id).copied());
        let pool = known.unwrap_or_else(|| {
            self.model.pools.push(Pool { line: self.xml.file_line(tag).line, ..Pool::default() });
            self.model.pools.len() - 1
        });
        self.pools.extend(ids.iter().filter(|id| !id.is_empty()).map(|id| (id.to_string(), pool)));
        let own = &mut self.model.pools[pool];
        own.texts.extend(texts);
        if own.name.is_empty() {
            own.name = one_line(name);
        }
        Container { pool, within: None }
    }

    pub fn step(
        &self,
        tag: Tag,
        kind: NodeType,
        name: Option<&str>,
        texts: Vec<String>,
    ) -> FlowNode {
        FlowNode {
            name: one_line(name),
            kind,
            texts,
            line: self.xml.file_line(tag).line,
            ..FlowNode::default()
        }
    }

    pub fn add(&mut self, id: &str, scope: Container, step: FlowNode) -> usize {
        self.text_bytes += text_bytes(&step);
        let at = self.model.add(FlowNode { scope, ..step });
        self.steps.insert(id.to_owned(), at);
        at
    }

    pub fn add_loose(&mut self, id: &str, step: FlowNode) {
        self.text_bytes += text_bytes(&step);
        self.loose.push((id.to_owned(), step));
    }

    pub fn link(
        &mut self,
        tag: Tag,
        ends: [&str; 2],
        kind: LinkType,
        name: Option<&str>,
    ) -> &mut Link {
        let (at, line) = (self.links.len(), self.xml.file_line(tag).line);
        let link = Link { kind, name: one_line(name), line, ..Link::default() };
        let id = tag.attribute("id").or(tag.attribute("Id"));
        self.flows.extend(id.filter(|_| kind <= LinkType::Message).map(|id| (id.to_owned(), at)));
        self.links.push((ends.map(|id| id.trim().to_owned()), link));
        &mut self.links[at].1
    }

    pub fn check_size(&self) -> Result<()> {
        let Model { pools, steps, links, .. } = &self.model;
        let count = pools.len() + steps.len() + links.len() + self.links.len() + self.loose.len();
        let limit = match self.text_bytes as u64 > MAX_TEXT.as_u64() {
            true => format!("{MAX_TEXT} of text, with each shared text written out"),
            false if count > MAX_ELEMENTS => format!("{MAX_ELEMENTS} shapes and lines"),
            false => return Ok(()),
        };
        Err(Error::input(format!("{} has more than {limit}", self.xml.file))
            .hint("split the model"))
    }

    pub fn finish(mut self) -> Result<Model> {
        self.check_size()?;
        self.give_flows_their_notes();
        let both_ways = self.links.iter().flat_map(|([a, b], _)| [(a, b), (b, a)]);
        let scopes = both_ways.filter_map(|(own, other)| {
            Some((own.clone(), self.model.steps[*self.steps.get(other)?].scope))
        });
        let scopes: HashMap<_, _> = scopes.collect();
        for (id, step) in std::mem::take(&mut self.loose) {
            match scopes.get(&id) {
                Some(&scope) => drop(self.add(&id, scope, step)),
                None if step.kind == NodeType::Note => self.model.texts.extend(step.texts),
                None => {}
            }
        }
        for (ids, link) in std::mem::take(&mut self.links) {
            match ids.each_ref().map(|id| self.end(id, link.kind)) {
                [Some(from), Some(to)] => self.model.links.push(Link { from, to, ..link }),
                ends if matches!(link.kind, LinkType::Sequence | LinkType::Boundary) => {
                    let id = ids[usize::from(ends[0].is_some())].rsplit('\n').next();
                    let message = format!("no shape has the id `{}`", id.unwrap_or_default());
                    let error = Error::input(message).hint("connect both ends, or remove the flow");
                    return Err(
                        FileLine { file: self.xml.file.into(), line: link.line }.blame(error)
                    );
                }
                _ => {}
            }
        }
        let ends = self
            .model
            .links
            .iter()
            .flat_map(|link| [link.from, link.to])
            .map(|it| &self.model.steps[it]);
        self.text_bytes += ends
            .filter(|it| matches!(it.kind, NodeType::Note | NodeType::Store))
            .map(text_bytes)
            .sum::<usize>();
        self.check_size().map(|()| self.model)
    }

    fn give_flows_their_notes(&mut self) {
        let loose: HashMap<_, _> =
            self.loose.iter().map(|(id, _)| id.clone()).zip(0_usize..).collect();
        let ties = self.links.iter().filter(|(_, link)| link.kind != LinkType::Sequence);
        let ties = ties.flat_map(|([a, b], _)| [(a, b), (b, a)]);
        let ties = ties.filter_map(|(note, flow)| Some((note.clone(), *self.flows.get(flow)?)));
        for (id, flow) in ties.collect_vec() {
            let note = match (self.steps.get(&id), loose.get(&id)) {
                (Some(&at), _) => &mut self.model.steps[at],
                (_, Some(&at)) => &mut self.loose[at].1,
                _ => continue,
            };
            if note.kind == NodeType::Note {
                self.links[flow].1.texts.append(&mut note.texts);
            }
        }
    }

    /// A message may end at the border of a pool. That is as if an event stood there.
    fn end(&mut self, id: &str, kind: LinkType) -> Option<usize> {
        self.steps.get(id).copied().or_else(|| {
            let pool = *self.pools.get(id).filter(|_| kind == LinkType::Message)?;
            let scope = Container { pool, within: None };
            Some(self.model.add(FlowNode::new(scope, NodeType::message(EventType::Catch), "")))
        })
    }

    /// Returns the texts of these elements, leaving out the blank ones.
    pub fn texts<'t>(tags: impl IntoIterator<Item = Tag<'t>>) -> Vec<String> {
        tags.into_iter().map(text_of).filter(|text| !text.trim().is_empty()).collect()
    }
}

fn text_bytes(step: &FlowNode) -> usize {
    step.name.len() + step.texts.iter().map(String::len).sum::<usize>()
}

/// Joins the lines into which tools break a label.
fn one_line(label: Option<&str>) -> String {
    label.unwrap_or_default().split_whitespace().join(" ")
}
