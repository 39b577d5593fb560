//! Business requirements: views, the events that feed them, their rules and their service levels.
//!
//! A file of them is read into tasks that already have their annotations, and then drawn as the
//! scheduler, extract, fact and load flows of the conceptual model.

mod flows;
mod read;
mod rules;

use std::path::Path;

use lockstep_plan::{About, Result};

use crate::Surroundings;
use crate::conceptual::Model;
use crate::yaml::reader::Reader;
use crate::yaml::tree::{self, Value};

struct Requirements {
    name: String,
    /// The annotation of the whole model.
    head: String,
    schedule: Option<String>,
    service_levels: About,
    /// Each process with its steps, in order.
    processes: Vec<(String, Vec<String>)>,
    events: Vec<Event>,
    dimensions: Vec<Task>,
    views: Vec<View>,
}

#[derive(Default)]
struct Task {
    label: String,
    text: String,
    line: u32,
    /// The task's second input.
    store: Option<Box<Task>>,
}

struct Event {
    /// A process, and one of its steps.
    raised_by: Option<(usize, usize)>,
    extract: Task,
    /// The tasks that make a hypercube of the events.
    gather: Vec<Task>,
}

struct View {
    name: String,
    event: usize,
    about: About,
    rules: Vec<Rule>,
    roll_up: Option<Task>,
    load: Task,
}

enum Rule {
    /// The rows that meet the condition are kept, or else they are dropped.
    Test {
        gateway: Task,
        condition: String,
        keeps: bool,
    },
    Always(Task),
    When {
        condition: String,
        task: Task,
        otherwise: Option<Task>,
    },
}

/// Requirements are YAML, as a plan is, and only they have `views` at the top.
pub fn are_requirements(text: &str) -> bool {
    let has_views = |root: tree::Node| match &*root.value {
        Value::Map(entries) => entries.iter().any(|(key, _)| key.as_text() == Some("views")),
        _ => false,
    };
    text.contains("views") && tree::parse(text).is_ok_and(has_views)
}

/// The model's paths are relative to `folder`.
pub fn read_requirements(
    file: &str,
    text: &str,
    around: Surroundings,
    folder: &Path,
) -> Result<Model> {
    let requirements =
        Reader::read(file, text, around, |reader, root| read::read(reader, root, folder))?;
    flows::draw(requirements).map_err(|error| error.within(file))
}
