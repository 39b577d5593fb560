//! The conceptual model: a business process diagram, whether it is stored as BPMN or as XPDL.
//!
//! The model holds what is drawn, and the annotations as plain text. `translate` gives them a meaning.

pub mod annotation;
mod builder;
mod draw;
mod layout;
mod translate;
pub mod vocabulary;

pub use builder::ModelBuilder;
pub use draw::{TextWriter, draw};
pub use layout::ModelLayout;
pub use translate::translate;

#[derive(Default)]
pub struct Model {
    pub name: String,
    pub texts: Vec<String>,
    pub pools: Vec<Pool>,
    /// Each step comes after the sub-process that holds it.
    pub steps: Vec<FlowNode>,

    pub links: Vec<Link>,
}

/// A process.
#[derive(Default)]
pub struct Pool {
    pub name: String,
    pub texts: Vec<String>,
    pub line: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub pool: usize,
    /// The sub-process, if the container is not the pool itself.
    pub within: Option<usize>,
}

/// BPMN's term for any shape in a pool. Comments here call it a step, since a plan has nodes too.
#[derive(Clone, Default)]
pub struct FlowNode {
    pub name: String,
    pub kind: NodeType,
    pub scope: Container,
    pub texts: Vec<String>,
    pub repeat: Repeat,
    pub line: u32,
    /// Where the file drew the step: x, y, width and height.
    pub bounds: Option<[f64; 4]>,
}

#[derive(Clone, Default, PartialEq)]
pub enum NodeType {
    #[default]
    Task,
    Receive,
    SubProcess,
    /// Calls a pool of this model, or a process elsewhere.
    Call(Option<usize>),
    Event(EventType, EventTrigger),
    Gateway(Gateway),
    /// A data store or a data object.
    Store,
    Note,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EventType {
    Start,
    Catch,
    Throw,
    Boundary,
    End,
}

#[derive(Clone, PartialEq)]
pub enum EventTrigger {
    None,
    Message,
    /// A cycle, a duration or a date.
    Timer(String),
    Error,
    /// Continues at the catching event of this name.
    Link(String),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gateway {
    Exclusive,
    Parallel,
    Inclusive,
    Other,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Repeat {
    #[default]
    Once,
    /// A multi-instance step, and how many instances run at a time if it says so.
    Parallel(Option<u32>),
    Loop,
}

#[derive(Clone, Default)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub kind: LinkType,
    pub name: String,
    pub guard: Branching,
    /// The link's position among those that its source lists, and among those of its target. A tool
    /// keeps these when it moves elements about in the file.
    pub ranks: [Option<usize>; 2],
    pub texts: Vec<String>,
    pub line: u32,
}

/// A task takes its unnumbered inputs in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LinkType {
    #[default]
    Sequence,
    Message,
    Data,
    /// The link leads from a step to an event on its border.
    Boundary,
    Association,
}

#[derive(Clone, Default, PartialEq)]
pub enum Branching {
    #[default]
    Always,
    When(String),
    Otherwise,
}

impl NodeType {
    pub const START: Self = Self::Event(EventType::Start, EventTrigger::None);
    pub const END: Self = Self::Event(EventType::End, EventTrigger::None);

    pub fn message(event_type: EventType) -> Self {
        Self::Event(event_type, EventTrigger::Message)
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Task | Self::Receive | Self::Call(_) => "task",
            Self::SubProcess => "sub-process",
            Self::Event(..) => "event",
            Self::Gateway(_) => "gateway",
            Self::Store => "data store",
            Self::Note => "annotation",
        }
    }
}

impl Repeat {
    /// A count that is an expression, not a number, is left to the engine.
    pub fn parallel(count: Option<&str>) -> Self {
        Self::Parallel(count.and_then(|count| count.trim().parse().ok()).filter(|count| *count > 0))
    }
}

impl FlowNode {
    pub fn new(scope: Container, kind: NodeType, name: &str) -> Self {
        Self { name: name.to_owned(), kind, scope, ..Self::default() }
    }
}

impl Link {
    pub fn new(from: usize, to: usize, kind: LinkType) -> Self {
        Self { from, to, kind, ..Self::default() }
    }
}

impl Model {
    pub fn add_pool(&mut self, name: &str, text: String) -> Container {
        self.pools.push(Pool { name: name.to_owned(), texts: vec![text], line: 0 });
        Container { pool: self.pools.len() - 1, within: None }
    }

    pub fn add(&mut self, step: FlowNode) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn link(&mut self, from: usize, to: usize, kind: LinkType) -> usize {
        self.links.push(Link::new(from, to, kind));
        self.links.len() - 1
    }

    /// Adds a step that follows `from`.
    pub fn follow(&mut self, from: usize, kind: NodeType, name: &str) -> usize {
        let step = self.add(FlowNode::new(self.steps[from].scope, kind, name));
        self.link(from, step, LinkType::Sequence);
        step
    }

    /// Leads from one start event to all of `entries`, and gives that event. A lone message starts
    /// its process by itself.
    pub fn start(&mut self, entries: &[usize]) -> Option<usize> {
        let first = &mut self.steps[*entries.first()?];
        if entries.len() == 1 && first.kind == NodeType::message(EventType::Catch) {
            first.kind = NodeType::message(EventType::Start);
            return Some(entries[0]);
        }
        let start = FlowNode::new(first.scope, NodeType::START, "");
        let start = self.add(start);
        let fork = match entries.len() {
            1 => start,
            _ => self.follow(start, NodeType::Gateway(Gateway::Parallel), ""),
        };
        self.links.extend(entries.iter().map(|&entry| Link::new(fork, entry, LinkType::Sequence)));
        Some(start)
    }

    /// Shows `text` beside a step, unless it is empty.
    pub fn annotate(&mut self, step: usize, text: String) {
        if !text.is_empty() {
            let note = FlowNode::new(self.steps[step].scope, NodeType::Note, "");
            let note = self.add(FlowNode { texts: vec![text], ..note });
            self.link(note, step, LinkType::Association);
        }
    }
}

/// Returns all of an element's texts as one, unless that is empty.
pub fn joined(texts: &[String]) -> Option<String> {
    Some(texts.concat().trim_end().to_owned()).filter(|text| !text.is_empty())
}

/// Returns what a format's word stands for.
pub fn meaning<T: Copy>(words: &[(&str, T)], word: &str) -> Option<T> {
    words.iter().find(|(own, _)| *own == word).map(|(_, meaning)| *meaning)
}

/// Returns a format's first word for something.
pub fn word<T: PartialEq>(words: &[(&'static str, T)], meaning: T) -> &'static str {
    words.iter().find(|(_, own)| *own == meaning).map_or("", |(word, _)| word)
}
