//! Reads all the texts of one element as one annotation.

use lockstep_plan::{Error, Result};

use crate::Surroundings;
use crate::conceptual::FlowNode;
use crate::conceptual::annotation::{Annotation, op_of};

/// The settings that an element has itself, beside those of an operator.
pub type Fields = &'static [&'static str];

pub struct Texts<'a> {
    pub around: Surroundings<'a>,
    /// A model with no `op` was not drawn for us, so nothing in its texts is a mistake.
    pub foreign: bool,
}

impl Texts<'_> {
    pub fn read(&self, place: &str, texts: &[String], fields: Fields) -> Result<Annotation> {
        let (mut all, has_op) = (Annotation::default(), op_of(texts).is_some());
        for text in texts {
            let mut own = match Annotation::read(place, text, fields, has_op, self.around) {
                Err(_) if self.foreign => Annotation::of_notes(text),
                read => read?,
            };
            if own.op.take().is_some_and(|op| all.op.replace(op).is_some()) {
                return Err(Error::input(format!("{place}: `op` is given twice"))
                    .hint("look in both its documentation and the annotations beside it"));
            }
            all.settings.append(&mut own.settings);
            all.merge(own);
        }
        Ok(all)
    }

    /// Reads the texts of an element that cannot be an operator.
    pub fn describe(&self, place: &str, texts: &[String], fields: Fields) -> Result<Annotation> {
        match op_of(texts) {
            None => self.read(place, texts, fields),
            Some(_) => Err(Error::input(format!("{place}: `op` is misplaced"))
                .hint("put it in a task's documentation, or tie its annotation to a task")),
        }
    }
}

/// Names an element's text in errors.
pub fn place(file: &str, line: u32, owner: &str) -> String {
    let line = if line == 0 { String::new() } else { format!(", line {line}") };
    format!("{file}{line}: the text of {owner}")
}

pub fn called(step: &FlowNode) -> String {
    match step.name.as_str() {
        "" => format!("this {}", step.kind.word()),
        name => format!("{} `{name}`", step.kind.word()),
    }
}
