//! A model while it is read from a file, where elements name each other by id.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Error, Result, Spot};

use super::{Kind, Link, Model, Moment, Pool, Scope, Step, Tie};
use crate::xml::{Tag, Xml, text_of};

/// Shapes and lines together. A file of the largest size, with its layout, holds fewer.
const MAX_ELEMENTS: usize = 20_000;

pub struct Sketch<'a> {
    pub xml: &'a Xml<'a>,
    pub model: Model,
    pub steps: HashMap<String, usize>,
    pub pools: HashMap<String, usize>,
    /// Stores and notes that lie in no process. Each joins the step that it is tied to.
    loose: Vec<(String, Step)>,
    links: Vec<([String; 2], Link)>,
}

impl<'a> Sketch<'a> {
    pub fn new(xml: &'a Xml<'a>, name: Option<&str>, texts: Vec<String>) -> Self {
        let model = Model { name: one_line(name), texts, ..Model::default() };
        let (steps, pools, loose, links) = Default::default();
        Self { xml, model, steps, pools, loose, links }
    }

    /// A pool and its process are two elements, and either may come first.
    pub fn pool(
        &mut self,
        tag: Tag,
        ids: &[&str],
        name: Option<&str>,
        texts: Vec<String>,
    ) -> Scope {
        let known = ids.iter().find_map(|id| self.pools.get(*id).copied());
        let pool = known.unwrap_or_else(|| {
            self.model.pools.push(Pool { line: self.xml.spot(tag).line, ..Pool::default() });
            self.model.pools.len() - 1
        });
        self.pools.extend(ids.iter().filter(|id| !id.is_empty()).map(|id| (id.to_string(), pool)));
        let own = &mut self.model.pools[pool];
        own.texts.extend(texts);
        if own.name.is_empty() {
            own.name = one_line(name);
        }
        Scope { pool, within: None }
    }

    pub fn step(&self, tag: Tag, kind: Kind, name: Option<&str>, texts: Vec<String>) -> Step {
        Step { name: one_line(name), kind, texts, line: self.xml.spot(tag).line, ..Step::default() }
    }

    pub fn add(&mut self, id: &str, scope: Scope, step: Step) -> usize {
        let at = self.model.add(Step { scope, ..step });
        self.steps.insert(id.to_owned(), at);
        at
    }

    pub fn add_loose(&mut self, id: &str, step: Step) {
        self.loose.push((id.to_owned(), step));
    }

    pub fn link(&mut self, tag: Tag, ends: [&str; 2], kind: Tie, name: Option<&str>) -> &mut Link {
        let (at, line) = (self.links.len(), self.xml.spot(tag).line);
        let link = Link { kind, name: one_line(name), line, ..Link::default() };
        self.links.push((ends.map(|id| id.trim().to_owned()), link));
        &mut self.links[at].1
    }

    pub fn finish(mut self) -> Result<Model> {
        let count = self.model.pools.len() + self.model.steps.len() + self.links.len();
        if count + self.loose.len() > MAX_ELEMENTS {
            let file = self.xml.file;
            return Err(Error::input(format!(
                "{file} has more than {MAX_ELEMENTS} shapes and lines"
            ))
            .hint("split the model"));
        }
        let both_ways = self.links.iter().flat_map(|([a, b], _)| [(a, b), (b, a)]);
        let scopes = both_ways.filter_map(|(own, other)| {
            Some((own.clone(), self.model.steps[*self.steps.get(other)?].scope))
        });
        let scopes: HashMap<_, _> = scopes.collect();
        for (id, step) in std::mem::take(&mut self.loose) {
            match scopes.get(&id) {
                Some(&scope) => drop(self.add(&id, scope, step)),
                None if step.kind == Kind::Note => self.model.texts.extend(step.texts),
                None => {}
            }
        }
        for (ids, link) in std::mem::take(&mut self.links) {
            match ids.each_ref().map(|id| self.end(id, link.kind)) {
                [Some(from), Some(to)] => self.model.links.push(Link { from, to, ..link }),
                ends if matches!(link.kind, Tie::Sequence | Tie::Boundary) => {
                    let id = ids[usize::from(ends[0].is_some())].rsplit('\n').next();
                    let message = format!("no shape has the id `{}`", id.unwrap_or_default());
                    let error = Error::input(message).hint("connect both ends, or remove the flow");
                    return Err(Spot { file: self.xml.file.into(), line: link.line }.blame(error));
                }
                _ => {}
            }
        }
        Ok(self.model)
    }

    /// A message may end at the border of a pool. That is as if an event stood there.
    fn end(&mut self, id: &str, kind: Tie) -> Option<usize> {
        self.steps.get(id).copied().or_else(|| {
            let pool = *self.pools.get(id).filter(|_| kind == Tie::Message)?;
            let scope = Scope { pool, within: None };
            Some(self.model.add(Step::new(scope, Kind::message(Moment::Catch), "")))
        })
    }

    /// A gateway tries its flows in the order in which it lists them. The flows of each source swap
    /// places among themselves, so that a union's inputs keep the order of the file.
    pub fn as_listed<'t>(
        mut flows: Vec<Tag<'t>>,
        source: &str,
        rank: impl Fn(Tag<'t>) -> Option<usize>,
    ) -> Vec<Tag<'t>> {
        let places = (0..flows.len()).into_group_map_by(|&at| flows[at].attribute(source));
        for places in places.values() {
            let sorted = places
                .iter()
                .map(|&at| flows[at])
                .sorted_by_key(|&it| rank(it).unwrap_or(usize::MAX));
            places.iter().zip(sorted).for_each(|(&at, flow)| flows[at] = flow);
        }
        flows
    }

    /// The texts of these elements, leaving out the blank ones.
    pub fn texts<'t>(tags: impl IntoIterator<Item = Tag<'t>>) -> Vec<String> {
        tags.into_iter().map(text_of).filter(|text| !text.trim().is_empty()).collect()
    }
}

/// Tools break a label into lines.
fn one_line(label: Option<&str>) -> String {
    label.unwrap_or_default().split_whitespace().join(" ")
}
