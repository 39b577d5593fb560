//! The annotation language: lines of plain text, in an element's documentation or beside it.
//!
//! ```text
//! Prose is a note.
//! op: lkupTable
//! on: [state]
//! in2 [state, tax_rate: decimal(5,4)]
//! max(memory) <= 1GiB
//! rule: US sales tax
//! ```

mod lines;
mod read;
mod write;

use std::collections::HashMap;

use lockstep_plan::{About, Schemata};

use crate::yaml::tree::Node;

pub use lines::op_of;
pub use write::{about_text, is_plain, objectives_text, schemata_text, setting_text};

/// Lines of these kinds go into the trace as they stand.
const TRACED: [&str; 4] = ["rule", "event", "view", "template"];

#[derive(Clone, Default)]
pub struct Annotation {
    pub op: Option<String>,
    /// The operator's settings, as they were written.
    pub settings: Vec<(Node, Node)>,
    /// The settings of the element itself, such as a node's name.
    pub fields: HashMap<&'static str, String>,
    pub about: About,
    pub schemata: Schemata,
}

impl Annotation {
    /// Takes one of the operator's settings out.
    pub fn take(&mut self, name: &str) -> Option<Node> {
        let at = self.settings.iter().position(|(key, _)| key.as_text() == Some(name))?;
        Some(self.settings.remove(at).1)
    }

    /// Adds everything but the operator from another text of the same element.
    pub fn merge(&mut self, other: Self) {
        self.fields.extend(other.fields);
        merge(&mut self.about, other.about);
        let Schemata { inputs, output } = other.schemata;
        self.schemata.output.extend(output);
        let own = &mut self.schemata.inputs;
        own.resize(own.len().max(inputs.len()), Vec::new());
        own.iter_mut().zip(inputs).for_each(|(own, other)| own.extend(other));
    }
}

pub fn merge(about: &mut About, other: About) {
    about.objectives.extend(other.objectives);
    about.resources.extend(other.resources);
    about.layout.extend(other.layout);
    about.notes.extend(other.notes);
    about.trace.extend(other.trace);
}
