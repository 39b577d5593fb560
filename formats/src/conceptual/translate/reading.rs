//! Builds the graph from a model: reads every annotation, and gives it to the element that it is about.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{Edge, Error, Result, fold_name};

use super::graph::{Arrow, Graph, Role, Vertex};
use super::outside::{Part, Survey};
use crate::Surroundings;
use crate::conceptual::annotation::{Annotation, op_of};
use crate::conceptual::vocabulary::{EXTRACT, NONE, input_number};
use crate::conceptual::{Gate, Kind, Link, Model, Scope, Step, Tie};

const PLAN_FIELDS: [&str; 4] = ["name", "source", "warehouse", "schedule"];
const POOL_FIELDS: [&str; 5] = ["flow", "within", "source", "warehouse", "schedule"];
const LINK_FIELDS: [&str; 5] = ["input", "outlet", "disabled", "partitioning", "name"];

struct Texts<'a> {
    file: &'a str,
    around: Surroundings<'a>,
    /// A model with no `op` was not drawn for us, so nothing in its texts is a mistake.
    foreign: bool,
}

impl Texts<'_> {
    fn read(
        &self,
        line: u32,
        owner: &str,
        texts: &[String],
        fields: &[&'static str],
    ) -> Result<Annotation> {
        let place = place(self.file, line, owner);
        let mut all = Annotation::default();
        for text in texts {
            let mut own = match Annotation::read(&place, text, fields, self.around) {
                Err(_) if self.foreign => Annotation::of_notes(text),
                read => read?,
            };
            if own.op.is_some() {
                if all.op.is_some() {
                    return Err(Error::input(format!("{place}: `op` is given twice"))
                        .hint("look in both its documentation and the annotations beside it"));
                }
                (all.op, all.settings) = (own.op.take(), std::mem::take(&mut own.settings));
            }
            all.absorb(own);
        }
        Ok(all)
    }

    /// For an element that cannot be an operator.
    fn describe(
        &self,
        line: u32,
        owner: &str,
        texts: &[String],
        fields: &[&'static str],
    ) -> Result<Annotation> {
        let annotation = self.read(line, owner, texts, fields)?;
        match annotation.op {
            None => Ok(annotation),
            Some(_) => {
                Err(Error::input(format!("{}: `op` is misplaced", place(self.file, line, owner)))
                    .hint("put it in a task's documentation, or tie its annotation to a task"))
            }
        }
    }
}

/// Names an element's text in errors.
pub fn place(file: &str, line: u32, owner: &str) -> String {
    let line = if line == 0 { String::new() } else { format!(", line {line}") };
    format!("{file}{line}: the text of {owner}")
}

pub fn called(step: &Step) -> String {
    match step.name.as_str() {
        "" => format!("this {}", step.kind.word()),
        name => format!("{} `{name}`", step.kind.word()),
    }
}

impl<'a> Graph<'a> {
    pub fn read(file: &'a str, model: &'a Model, around: Surroundings<'a>) -> Result<Self> {
        let steps = with_their_notes(model);
        let ops: Vec<_> = steps.iter().map(|step| op_of(&step.texts)).collect();
        let survey = Survey::new(model, &ops);
        let parts = &survey.parts;
        let texts = Texts { file, around, foreign: ops.iter().all(Option::is_none) };
        let head = texts.describe(0, "the model", &model.texts, &PLAN_FIELDS)?;
        let (scopes, callers, vertices, arrows) = Default::default();
        let mut graph = Self { file, model, around, head, scopes, callers, vertices, arrows };

        for (at, pool) in
            model.pools.iter().enumerate().filter(|it| parts[it.0] != Part::Operational)
        {
            let owner = format!("pool `{}`", pool.name);
            let mut annotation = texts.describe(pool.line, &owner, &pool.texts, &POOL_FIELDS)?;
            let shared = PLAN_FIELDS.iter().filter_map(|name| annotation.fields.remove_entry(name));
            for (name, value) in shared {
                if graph.head.fields.insert(name, value.clone()).is_some_and(|other| other != value)
                {
                    let message = format!("{}: `{name}` differs", place(file, pool.line, &owner));
                    return Err(Error::input(message).hint("a model has one; give it only once"));
                }
            }
            graph.scopes.insert(Scope { pool: at, within: None }, annotation);
        }
        for step in steps {
            let part = parts[step.scope.pool];
            let (line, owner) = (step.line, called(&step));
            let annotation = match (part, &step.kind) {
                (Part::Operational, _) => Annotation::default(),
                (_, Kind::Note) => texts.describe(line, &owner, &step.texts, &[])?,
                (_, Kind::SubProcess) => {
                    texts.read(line, &owner, &step.texts, &["node", "flow"])?
                }
                _ => texts.read(line, &owner, &step.texts, &["node"])?,
            };
            let role = match (annotation.op.as_deref(), &step.kind) {
                _ if part == Part::Operational => Role::Outside,
                (Some(NONE), _) => Role::Through,
                (Some(_), _) => Role::Written,
                (None, Kind::Store | Kind::Note) => Role::Outside,
                (None, _) => Role::Through,
            };
            let mut vertex = Vertex { step, annotation, role };
            if part == Part::Scheduler {
                vertex.annotation.op = Some(NONE.to_owned());
            }
            graph.vertices.push(vertex);
        }
        for link in &model.links {
            graph.add_link(link, &texts, &survey)?;
        }
        Ok(graph)
    }

    fn add_link(&mut self, link: &Link, texts: &Texts, survey: &Survey) -> Result<()> {
        let [from, to] = [link.from, link.to].map(|end| &self.vertices[end]);
        let is_document = |it: &Vertex| it.step.kind == Kind::Store && it.role == Role::Outside;
        match (link.kind, survey.parts[from.step.scope.pool]) {
            (Tie::Message, Part::Operational) => {
                survey
                    .extracts
                    .get(&link.to)
                    .into_iter()
                    .for_each(|&step| self.name_event(link, step));
            }
            (Tie::Data | Tie::Association, _) if is_document(from) => {
                let mut document = from.annotation.clone();
                // What one task puts out, the next takes in.
                if link.kind == Tie::Data && !document.schemata.output.is_empty() {
                    document.schemata.inputs = vec![std::mem::take(&mut document.schemata.output)];
                }
                self.vertices[link.to].annotation.absorb(document);
            }
            (Tie::Data | Tie::Association, _) if is_document(to) => {
                let mut document = to.annotation.clone();
                if link.kind == Tie::Data {
                    document.schemata.inputs.clear();
                }
                self.vertices[link.from].annotation.absorb(document);
            }
            // With no direction, a store can only be read.
            (Tie::Association, _)
                if from.step.kind == Kind::Store || to.step.kind == Kind::Store =>
            {
                let ends = if from.step.kind == Kind::Store {
                    [link.from, link.to]
                } else {
                    [link.to, link.from]
                };
                if ends.iter().all(|&end| self.vertices[end].role != Role::Outside) {
                    let link = Link::new(ends[0], ends[1], Tie::Data);
                    self.arrows.push(Arrow { link, ..Arrow::default() });
                }
            }
            (Tie::Association, _) => {}
            _ if from.role == Role::Outside || to.role == Role::Outside => {}
            _ => self.arrows.push(arrow(link, from, texts)?),
        }
        Ok(())
    }

    /// The message from an operational process is the business event.
    fn name_event(&mut self, link: &Link, extract: usize) {
        let [from, to] = [link.from, link.to].map(|end| &self.vertices[end].step);
        let places = [&from.name, &self.model.pools[from.scope.pool].name];
        let sender = places.into_iter().filter(|name| !name.is_empty()).join(" in ");
        let names = [&link.name, &to.name, &self.vertices[extract].step.name];
        let event = names.into_iter().find(|name| !name.is_empty()).map_or("message", |it| it);
        let entry = format!("event: {event}, from {sender}");
        self.vertices[extract].annotation.about.trace.push(entry);
    }
}

/// Whether a step reads a business event that no message and no annotation has named.
pub fn lacks_event(vertex: &Vertex) -> bool {
    let trace = &vertex.annotation.about.trace;
    vertex.op() == Some(EXTRACT) && !trace.iter().any(|entry| entry.starts_with("event: "))
}

/// The steps, with each note's text moved to the steps that it is tied to.
fn with_their_notes(model: &Model) -> Vec<Step> {
    let mut steps = model.steps.clone();
    for link in &model.links {
        for (note, step) in [(link.from, link.to), (link.to, link.from)] {
            if steps[note].kind == Kind::Note && steps[step].kind != Kind::Note {
                steps[note].texts.clear();
                steps[step].texts.extend(model.steps[note].texts.iter().cloned());
            }
        }
    }
    steps
}

fn arrow(link: &Link, from: &Vertex, texts: &Texts) -> Result<Arrow> {
    let owner = format!("the flow from {}", called(&from.step));
    let mut fields = texts.describe(link.line, &owner, &link.texts, &LINK_FIELDS)?.fields;
    read_label(link, from, &mut fields);
    let invalid = |name: &str, example: &str| {
        Error::input(format!(
            "{}: `{name}` has no such value",
            place(texts.file, link.line, &owner)
        ))
        .hint(format!("for example: {name}: {example}"))
    };
    let position = fields.get("input").map(|text| text.parse().ok().filter(|number| *number > 0));
    let position =
        position.map(|number| number.ok_or_else(|| invalid("input", "2"))).transpose()?;
    let disabled = fields.get("disabled").map_or(Ok(false), |text| fold_name(text).parse());
    let disabled = disabled.map_err(|_| invalid("disabled", "true"))?;
    let [outlet, partitioning, name] =
        ["outlet", "partitioning", "name"].map(|it| fields.remove(it));
    let edge = Edge { outlet, disabled, partitioning, name, ..Edge::default() };
    Ok(Arrow { link: link.clone(), edge, position })
}

/// A label may number an input or name an outlet. Any other names the edge.
fn read_label(link: &Link, from: &Vertex, fields: &mut HashMap<&'static str, String>) {
    let (field, value) = match input_number(&link.name) {
        Some(number) => ("input", number),
        None if link.name.is_empty() || from.step.kind == Kind::Gateway(Gate::Exclusive) => return,
        None if from.op() == Some("router") => ("outlet", &*link.name),
        None if from.op().is_some() && fold_name(&link.name).starts_with("reject") => {
            ("outlet", "rejected")
        }
        None if link.kind == Tie::Message => return,
        None => ("name", &*link.name),
    };
    fields.entry(field).or_insert_with(|| value.to_owned());
}
