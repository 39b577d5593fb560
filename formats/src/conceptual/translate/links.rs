//! What each link does: it carries rows, ties a document to a task, or brings a business event.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Edge, Error, Result, fold_name};

use super::graph::{Arrow, Effect, ModelGraph, Vertex};
use super::pool_roles::{PoolRole, PoolRoles};
use super::texts::{Fields, Texts, called, place};
use crate::conceptual::annotation::{Annotation, merge};
use crate::conceptual::vocabulary::input_number;
use crate::conceptual::{Branching, Gateway, Link, LinkType, NodeType};
use crate::yaml::options::escape;

const FIELDS: Fields = &["where", "input", "outlet", "disabled", "partitioning", "name"];

impl ModelGraph<'_> {
    pub fn add_link(&mut self, link: &Link, texts: &Texts, pools: &PoolRoles) -> Result<()> {
        let [from, to] = [link.from, link.to].map(|end| &self.vertices[end]);
        let is_store = |vertex: &Vertex| vertex.step.kind == NodeType::Store;
        let is_document = |vertex: &Vertex| is_store(vertex) && vertex.role == Effect::Outside;
        match (link.kind, pools.roles[from.step.scope.pool]) {
            (LinkType::Message, PoolRole::Operational) => {
                if let Some(&extract) = pools.extracts.get(&link.to) {
                    self.name_event(link, extract);
                }
            }
            (LinkType::Data | LinkType::Association, _) if is_document(from) => {
                let mut document = from.annotation.clone();
                // What one task puts out, the next takes in.
                if link.kind == LinkType::Data && !document.schemata.output.is_empty() {
                    document.schemata.inputs = vec![std::mem::take(&mut document.schemata.output)];
                }
                self.vertices[link.to].annotation.merge(document);
            }
            (LinkType::Data | LinkType::Association, _) if is_document(to) => {
                let mut document = to.annotation.clone();
                if link.kind == LinkType::Data {
                    document.schemata.inputs.clear();
                }
                self.vertices[link.from].annotation.merge(document);
            }
            _ if from.role == Effect::Outside || to.role == Effect::Outside => {}
            // With no direction, a store can only be read.
            (LinkType::Association, _) if is_store(from) => {
                self.connect(link.from, link.to, LinkType::Data)
            }
            (LinkType::Association, _) if is_store(to) => {
                self.connect(link.to, link.from, LinkType::Data)
            }
            (LinkType::Association, _) => {}
            _ => self.add_arrow(link, texts)?,
        }
        Ok(())
    }

    fn name_event(&mut self, message: &Link, extract: usize) {
        let [from, to] = [message.from, message.to].map(|end| &self.vertices[end].step);
        let places = [&from.name, &self.model.pools[from.scope.pool].name];
        let sender = places.into_iter().filter(|name| !name.is_empty()).join(" in ");
        let names = [&message.name, &to.name, &self.vertices[extract].step.name];
        let event = names.into_iter().find(|name| !name.is_empty()).map_or("message", |it| it);
        let entry = format!("event: {event}, from {sender}");
        self.vertices[extract].annotation.about.trace.push(entry);
    }

    fn add_arrow(&mut self, link: &Link, texts: &Texts) -> Result<()> {
        let from = &self.vertices[link.from];
        let place = place(self.file, link.line, &format!("the flow from {}", called(&from.step)));
        let Annotation { mut fields, about, .. } = texts.describe(&place, &link.texts, FIELDS)?;
        read_label(link, from, &mut fields);
        let misfit =
            |name, hint| Error::input(format!("{place}: `{name}` does not fit")).hint(hint);
        let guard = match (fields.get("where"), &link.guard) {
            (None, guard) => guard.clone(),
            (Some(sql), Branching::Always) if link.kind == LinkType::Sequence => {
                Branching::When(escape(sql))
            }
            _ => return Err(misfit("where", "it is for a sequence flow that has no condition")),
        };
        let position = match fields.get("input").map(|text| text.parse()) {
            Some(Ok(0) | Err(_)) => return Err(misfit("input", "give a number from 1")),
            number => number.and_then(Result::ok),
        };
        let disabled = fields.get("disabled").map_or(Ok(false), |text| fold_name(text).parse());
        let disabled = disabled.map_err(|_| misfit("disabled", "write true or false"))?;
        let [outlet, partitioning, name] =
            ["outlet", "partitioning", "name"].map(|it| fields.remove(it));
        let edge = Edge { outlet, disabled, partitioning, name, ..Edge::default() };
        self.arrows.push(Arrow { link: Link { guard, ..link.clone() }, edge, position });
        // An edge has no notes or objectives.
        merge(&mut self.vertices[link.to].annotation.about, about);
        Ok(())
    }
}

/// A label may number an input or name an outlet. Any other names the edge.
fn read_label(link: &Link, from: &Vertex, fields: &mut HashMap<&'static str, String>) {
    let (field, value) = match input_number(&link.name) {
        Some(number) => ("input", number),
        None if link.name.is_empty() || from.step.kind == NodeType::Gateway(Gateway::Exclusive) => {
            return;
        }
        None if from.op() == Some("router") => ("outlet", &*link.name),
        None if from.op().is_some() && fold_name(&link.name).starts_with("reject") => {
            ("outlet", "rejected")
        }
        None if link.kind == LinkType::Message => return,
        None => ("name", &*link.name),
    };
    fields.entry(field).or_insert_with(|| value.to_owned());
}
