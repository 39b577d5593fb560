//! The graph that the patterns rewrite. Its first vertices are the model's steps, in their order.

use std::collections::HashMap;

use lockstep_plan::{Edge, FileLine, Operator};

use crate::Surroundings;
use crate::conceptual::annotation::Annotation;
use crate::conceptual::vocabulary::{gives_no_rows, operator_for};
use crate::conceptual::{Container, FlowNode, Link, LinkType, Model, NodeType};

pub struct ModelGraph<'a> {
    pub file: &'a str,
    pub model: &'a Model,
    pub around: Surroundings<'a>,
    /// The annotation of the whole plan.
    pub head: Annotation,
    /// The annotation of each pool and sub-process.
    pub scopes: HashMap<Container, Annotation>,
    /// For a pool that a step calls, where that step stands.
    pub callers: HashMap<usize, Container>,
    pub vertices: Vec<Vertex>,
    pub arrows: Vec<Arrow>,
}

pub struct Vertex {
    pub step: FlowNode,
    pub annotation: Annotation,
    pub role: Effect,
}

#[derive(Clone, PartialEq)]
pub enum Effect {
    /// Rows pass through the step unchanged.
    Through,
    /// The step's annotation names an operator.
    Written,
    /// A pattern gave the step an operator.
    Made(Box<Operator>),
    /// The step belongs to an operational process, or is only a document.
    Outside,
}

#[derive(Clone, Default)]
pub struct Arrow {
    pub link: Link,
    /// The settings of the plan's edge that runs along this arrow.
    pub edge: Edge,
    /// Which of its target's inputs the arrow is, from one.
    pub position: Option<usize>,
}

impl Effect {
    pub fn made(operator: Operator) -> Self {
        Self::Made(Box::new(operator))
    }
}

impl Vertex {
    pub fn op(&self) -> Option<&str> {
        match &self.role {
            Effect::Written => self.annotation.op.as_deref().map(operator_for),
            Effect::Made(operator) => Some(operator.word()),
            Effect::Through | Effect::Outside => None,
        }
    }

    pub fn is(&self, fact: fn(&str) -> bool) -> bool {
        self.op().is_some_and(fact)
    }

    /// An operator that was written is kept as a note.
    pub fn make_placeholder(&mut self, reason: impl Into<String>) {
        if self.role == Effect::Written {
            self.annotation.about.notes.extend(self.step.texts.iter().map(|it| it.trim().into()));
        }
        self.role = Effect::made(Operator::placeholder(reason));
    }
}

impl ModelGraph<'_> {
    pub fn file_line(&self, line: u32) -> FileLine {
        FileLine { file: self.file.to_owned(), line }
    }

    /// Adds a vertex in the same place as `beside`.
    pub fn add(&mut self, beside: usize, kind: NodeType, name: &str, role: Effect) -> usize {
        let FlowNode { scope, line, .. } = self.vertices[beside].step;
        let step = FlowNode { line, ..FlowNode::new(scope, kind, name) };
        self.vertices.push(Vertex { step, annotation: Annotation::default(), role });
        self.vertices.len() - 1
    }

    pub fn connect(&mut self, from: usize, to: usize, kind: LinkType) {
        self.arrows.push(Arrow { link: Link::new(from, to, kind), ..Arrow::default() });
    }

    /// Lists for each vertex the arrows that leave it, in the order in which it tries them.
    pub fn leaving(&self, only: Option<LinkType>) -> Vec<Vec<usize>> {
        self.by_end(only, |link| (link.from, link.ranks[0]))
    }

    pub fn arriving(&self, only: Option<LinkType>) -> Vec<Vec<usize>> {
        self.by_end(only, |link| (link.to, link.ranks[1]))
    }

    fn by_end(
        &self,
        only: Option<LinkType>,
        end: fn(&Link) -> (usize, Option<usize>),
    ) -> Vec<Vec<usize>> {
        let mut arrows = vec![Vec::new(); self.vertices.len()];
        for (at, Arrow { link, .. }) in self.arrows.iter().enumerate() {
            if only.is_none_or(|kind| kind == link.kind) {
                arrows[end(link).0].push(at);
            }
        }
        let rank = |&at: &usize| end(&self.arrows[at].link).1.unwrap_or(usize::MAX);
        arrows.iter_mut().for_each(|own| own.sort_by_key(rank));
        arrows
    }

    /// Tells for each vertex whether it is a node or leads to one.
    pub fn live(&self) -> Vec<bool> {
        self.spread(|vertex| vertex.op().is_some(), &self.arriving(None), |link| link.from)
    }

    /// Tells for each vertex whether rows leave it.
    pub fn carrying(&self) -> Vec<bool> {
        self.spread(|it| it.is(|op| !gives_no_rows(op)), &self.leaving(None), |link| link.to)
    }

    fn spread(
        &self,
        seed: fn(&Vertex) -> bool,
        arrows: &[Vec<usize>],
        end: fn(&Link) -> usize,
    ) -> Vec<bool> {
        let mut reached: Vec<_> = self.vertices.iter().map(seed).collect();
        let mut waiting: Vec<_> = (0..reached.len()).filter(|&at| reached[at]).collect();
        while let Some(at) = waiting.pop() {
            for next in arrows[at].iter().map(|&arrow| end(&self.arrows[arrow].link)) {
                if !reached[next] && self.vertices[next].role == Effect::Through {
                    reached[next] = true;
                    waiting.push(next);
                }
            }
        }
        reached
    }
}
