//! YAML as a tree whose nodes know their place.
//!
//! Every scalar stays text: `no`, `007` and `null` are names like any other. Depth, and size after
//! aliases are expanded, are bounded, so that no later step can run away.

use std::collections::HashMap;
use std::rc::Rc;

use lockstep_plan::Error;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span};

const MAX_DEPTH: usize = 32;
/// The limit on a tree's size: its bytes of text, with a few more for each node.
const MAX_WEIGHT: usize = 32 << 20;
const NODE_WEIGHT: usize = 16;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl From<Marker> for Position {
    fn from(marker: Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }
}

#[derive(Clone)]
pub struct Node {
    pub place: Position,
    pub value: Rc<Value>,
    /// The value was written without quotes.
    pub bare: bool,
    weight: usize,
    height: usize,
}

impl Node {
    pub fn new(place: Position, value: Value) -> Self {
        Self { place, value: Rc::new(value), bare: false, weight: 0, height: 0 }
    }

    pub fn as_text(&self) -> Option<&str> {
        match &*self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_text(&self) -> bool {
        self.as_text().is_some()
    }

    /// Where a value may be missing, a bare `null` says so.
    pub fn is_null(&self) -> bool {
        matches!(*self.value, Value::Empty)
            || self.bare && self.as_text().is_some_and(|text| text.eq_ignore_ascii_case("null"))
    }
}

pub enum Value {
    /// Nothing at all, or `~`.
    Empty,
    /// The key `<<`, without quotes.
    Merge,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

type Parsed<T> = Result<T, (Position, Error)>;

pub fn parse(text: &str) -> Parsed<Node> {
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut builder = Builder { parser, text, anchors: HashMap::new() };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            event => match builder.node(event, 0)? {
                node if matches!(*node.value, Value::Empty) => {}
                node if root.is_none() => root = Some(node),
                node => {
                    let error = Error::input("a second document starts here");
                    return Err((node.place, error.hint("keep one plan in a file")));
                }
            },
        }
    }
    Ok(root.unwrap_or(Node::new(Position { line: 1, column: 1 }, Value::Empty)))
}

struct Builder<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    text: &'a str,
    anchors: HashMap<usize, Node>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Parsed<(Event<'a>, Span)> {
        let event = self.parser.next_event().unwrap_or(Ok((Event::StreamEnd, Span::default())));
        event.map_err(|error| {
            let place = Position::from(*error.marker());
            let line = self.text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
            let hint = if line.contains('\u{a0}') {
                "replace the non-breaking space on this line by a plain one"
            } else if line.contains("${") {
                "between brackets or braces, put quotes round a ${VARIABLE}"
            } else if error.info().starts_with("':' may not precede") {
                "put a space after the colon"
            } else if line.trim_start_matches(' ').starts_with('\t') {
                "indent with spaces, not tabs"
            } else {
                "check the indentation, brackets and quotes here and just above"
            };
            (place, Error::input(format!("not valid YAML: {}", error.info())).hint(hint))
        })
    }

    fn node(&mut self, (event, span): (Event<'a>, Span), depth: usize) -> Parsed<Node> {
        let place = Position::from(span.start);
        let too_deep = || {
            let error = Error::input(format!("nested deeper than the limit of {MAX_DEPTH} levels"));
            Err((place, error.hint("check the brackets")))
        };
        if depth > MAX_DEPTH {
            return too_deep();
        }
        let (mut weight, mut height) = (NODE_WEIGHT, 0);
        let bare = matches!(event, Event::Scalar(_, ScalarStyle::Plain, ..));
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                weight += text.len();
                match (style, &*text) {
                    (ScalarStyle::Plain, "" | "~") => (Value::Empty, anchor),
                    (ScalarStyle::Plain, "<<") => (Value::Merge, anchor),
                    _ => (Value::Text(text.into_owned()), anchor),
                }
            }
            Event::SequenceStart(anchor, _) => {
                (Value::List(self.children(depth, &mut weight, &mut height)?), anchor)
            }
            Event::MappingStart(anchor, _) => {
                let mut nodes = self.children(depth, &mut weight, &mut height)?.into_iter();
                let entries = std::iter::from_fn(|| nodes.next().zip(nodes.next()));
                (Value::Map(rejoin_decimals(entries)), anchor)
            }
            Event::Alias(anchor) => {
                return match self.anchors.get(&anchor) {
                    Some(node) if depth + node.height > MAX_DEPTH => too_deep(),
                    Some(node) => Ok(node.clone()),
                    None => Err((place, Error::input("this alias lies inside its own anchor"))),
                };
            }
            _ => return Err((place, Error::input("not valid YAML: the text ends too soon"))),
        };
        let node = Node { place, value: Rc::new(value), bare, weight, height };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(
        &mut self,
        depth: usize,
        weight: &mut usize,
        height: &mut usize,
    ) -> Parsed<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            let event = self.next()?;
            if matches!(event.0, Event::SequenceEnd | Event::MappingEnd) {
                return Ok(children);
            }
            let place = Position::from(event.1.start);
            let child = self.node(event, depth + 1)?;
            *weight += child.weight;
            *height = (*height).max(child.height + 1);
            if *weight > MAX_WEIGHT {
                return Err((place, too_large()));
            }
            children.push(child);
        }
    }
}

/// Between braces, YAML ends an entry at the comma of `decimal(12,2)`.
fn rejoin_decimals(entries: impl Iterator<Item = (Node, Node)>) -> Vec<(Node, Node)> {
    let is_number = |text: &str| text.trim().parse::<u8>().is_ok();
    let mut joined = Vec::<(Node, Node)>::new();
    for (key, value) in entries {
        if let (Some((_, last)), Value::Empty) = (joined.last_mut(), &*value.value)
            && let (Some(start), Some(end)) = (last.as_text(), key.as_text())
            && start.split_once('(').is_some_and(|(_, precision)| is_number(precision))
            && end.strip_suffix(')').is_some_and(is_number)
        {
            last.value = Rc::new(Value::Text(format!("{start},{end}")));
        } else {
            joined.push((key, value));
        }
    }
    joined
}

/// Tells whether `node` stays within the size limit when it stands in `places` places.
pub fn fits(node: &Node, places: usize) -> bool {
    node.weight.saturating_mul(places) <= MAX_WEIGHT
}

pub fn too_large() -> Error {
    Error::input(format!(
        "written out in full, the plan passes the limit of {} MiB",
        MAX_WEIGHT >> 20
    ))
    .hint("repeat less through aliases and defaults, or split the plan")
}
