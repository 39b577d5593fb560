//! The conceptual model: a business process diagram, whether it is stored as BPMN or as XPDL.
//!
//! The model holds what is drawn, and the annotations as plain text. `translate` gives them a meaning.

pub mod annotation;
mod draw;
mod placing;
mod sketch;
mod translate;
pub mod vocabulary;

pub use draw::{Writer, draw};
pub use placing::Placing;
pub use sketch::Sketch;
pub use translate::translate;

#[derive(Default)]
pub struct Model {
    pub name: String,
    pub texts: Vec<String>,
    pub pools: Vec<Pool>,
    /// Each after the step that it lies within.
    pub steps: Vec<Step>,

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
pub struct Scope {
    pub pool: usize,
    /// A sub-process.
    pub within: Option<usize>,
}

/// Any shape in a pool.
#[derive(Clone, Default)]
pub struct Step {
    pub name: String,
    pub kind: Kind,
    pub scope: Scope,
    pub texts: Vec<String>,
    pub repeat: Repeat,
    pub line: u32,
    /// Where its file drew it: x, y, width and height.
    pub bounds: Option<[f64; 4]>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Kind {
    #[default]
    Task,
    Receive,
    SubProcess,
    /// Calls a pool of this model, or a process elsewhere.
    Call(Option<usize>),
    Event(Moment, Trigger),
    Gateway(Gate),
    /// A data store or a data object.
    Store,
    Note,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Start,
    Catch,
    Throw,
    Boundary,
    End,
}

#[derive(Clone, PartialEq)]
pub enum Trigger {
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
pub enum Gate {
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
    pub kind: Tie,
    pub name: String,
    pub guard: Guard,
    /// Its place among the links that its source lists, and among those of its target. A tool keeps
    /// these when it moves elements about in the file.
    pub ranks: [Option<usize>; 2],
    pub texts: Vec<String>,
    pub line: u32,
}

/// A task takes its unnumbered inputs in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tie {
    #[default]
    Sequence,
    Message,
    Data,
    /// From a step to an event on its border.
    Boundary,
    Association,
}

#[derive(Clone, Default, PartialEq)]
pub enum Guard {
    #[default]
    Always,
    When(String),
    Otherwise,
}

impl Kind {
    pub const START: Self = Self::Event(Moment::Start, Trigger::None);
    pub const END: Self = Self::Event(Moment::End, Trigger::None);

    pub fn message(moment: Moment) -> Self {
        Self::Event(moment, Trigger::Message)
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

impl Step {
    pub fn new(scope: Scope, kind: Kind, name: &str) -> Self {
        Self { name: name.to_owned(), kind, scope, ..Self::default() }
    }
}

impl Link {
    pub fn new(from: usize, to: usize, kind: Tie) -> Self {
        Self { from, to, kind, ..Self::default() }
    }
}

impl Model {
    pub fn add_pool(&mut self, name: &str, text: String) -> Scope {
        self.pools.push(Pool { name: name.to_owned(), texts: vec![text], line: 0 });
        Scope { pool: self.pools.len() - 1, within: None }
    }

    pub fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn link(&mut self, from: usize, to: usize, kind: Tie) -> usize {
        self.links.push(Link::new(from, to, kind));
        self.links.len() - 1
    }

    /// Adds a step that follows `from`.
    pub fn follow(&mut self, from: usize, kind: Kind, name: &str) -> usize {
        let step = self.add(Step::new(self.steps[from].scope, kind, name));
        self.link(from, step, Tie::Sequence);
        step
    }

    /// Leads from one start event to all of `entries`, and gives that event. A lone message starts
    /// its process by itself.
    pub fn start(&mut self, entries: &[usize]) -> Option<usize> {
        let first = &mut self.steps[*entries.first()?];
        if entries.len() == 1 && first.kind == Kind::message(Moment::Catch) {
            first.kind = Kind::message(Moment::Start);
            return Some(entries[0]);
        }
        let start = Step::new(first.scope, Kind::START, "");
        let start = self.add(start);
        let fork = match entries.len() {
            1 => start,
            _ => self.follow(start, Kind::Gateway(Gate::Parallel), ""),
        };
        self.links.extend(entries.iter().map(|&entry| Link::new(fork, entry, Tie::Sequence)));
        Some(start)
    }

    /// Shows `text` beside a step, unless it is empty.
    pub fn annotate(&mut self, step: usize, text: String) {
        if !text.is_empty() {
            let note = Step::new(self.steps[step].scope, Kind::Note, "");
            let note = self.add(Step { texts: vec![text], ..note });
            self.link(note, step, Tie::Association);
        }
    }
}

/// All of an element's texts as one, unless that is empty.
pub fn joined(texts: &[String]) -> Option<String> {
    Some(texts.concat().trim_end().to_owned()).filter(|text| !text.is_empty())
}

/// What a format's word stands for.
pub fn meaning<T: Copy>(words: &[(&str, T)], word: &str) -> Option<T> {
    words.iter().find(|(own, _)| *own == word).map(|(_, meaning)| *meaning)
}

/// A format's first word for something.
pub fn word<T: PartialEq>(words: &[(&'static str, T)], meaning: T) -> &'static str {
    words.iter().find(|(_, own)| *own == meaning).map_or("", |(word, _)| word)
}
