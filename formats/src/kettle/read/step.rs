//! One step being translated: its options, its inputs, and the nodes that it adds.

use lockstep_plan::{Node, Operator, Setting, Settings, same_name};

use super::Document;
use super::design::Design;
use super::scope::Scope;
use super::setup::Setup;
use super::stream::{Field, Stream, names, quoted};
use crate::kettle::kind::Kind;
use crate::kettle::{Outcome, unsupported};

/// The column that holds a row's place, while a step needs it.
pub const ROW: &str = "_kettle_row";

pub struct Step<'a, 'b> {
    pub setup: Setup<'a>,
    pub document: &'a Document<'a>,
    pub design: &'b mut Design,
    /// By the name of the step that each comes from.
    pub inputs: Vec<(String, Stream)>,
    /// The steps that its hops lead to, but for the one that takes its errors.
    pub next: Vec<Setup<'a>>,
    pub has_error_hop: bool,
    /// Set by a step that chooses among the next steps: each one's name and rows.
    pub routes: Vec<(String, Stream)>,
    /// Set by a step that has rows for its error hop.
    pub rejected: Option<Stream>,
    pub notes: Vec<String>,
}

impl<'a> Step<'a, '_> {
    pub fn scope(&self) -> &'a Scope<'a> {
        &self.document.scope
    }

    /// A node, whose rows are described by `like`.
    pub fn node(&mut self, operator: Operator, inputs: &[&Stream], like: Stream) -> Stream {
        let mut node = Node::new("", operator);
        node.flow = self.document.flow.map(Into::into);
        node.spot = self.document.xml.spot(self.setup.tag);
        Stream { node: self.design.add(node, inputs), outlet: None, ..like }
    }

    /// An activity whose rows are like those of its first input.
    pub fn add(&mut self, op: &str, settings: Settings, inputs: &[&Stream]) -> Stream {
        let like = inputs.first().map(|&it| it.clone()).unwrap_or_default();
        self.make(op, settings, inputs, like)
    }

    /// The rows of every hop that no option has claimed.
    pub fn input(&mut self) -> Outcome<Stream> {
        let inputs = std::mem::take(&mut self.inputs);
        match &inputs.iter().map(|(_, stream)| stream).collect::<Vec<_>>()[..] {
            [] => unsupported!("no hop leads to it"),
            [only] => Ok((*only).clone()),
            all => self.union(all),
        }
    }

    /// The rows of the step that an option names.
    pub fn input_from(&mut self, name: &str) -> Outcome<Stream> {
        match self.inputs.iter().position(|(from, _)| from.eq_ignore_ascii_case(name)) {
            Some(place) => Ok(self.inputs.remove(place).1),
            None => unsupported!("no hop leads to it from `{name}`"),
        }
    }

    pub fn union(&mut self, streams: &[&Stream]) -> Outcome<Stream> {
        let like = same_layout(streams)?;
        Ok(self.make("union", Settings::default(), streams, like))
    }

    pub fn filter(&mut self, input: &Stream, condition: String) -> Stream {
        self.add("filter", one("where", condition), &[input])
    }

    /// Adds fields, each from its SQL.
    pub fn append(&mut self, input: &Stream, added: Vec<(Field, String)>) -> Stream {
        let mut like = input.clone();
        let set: Settings = added.into_iter().map(|(field, sql)| (like.push(field), sql)).collect();
        if set.0.is_empty() {
            return like;
        }
        self.make("function", one("set", set), &[input], like)
    }

    /// Keeps only these fields, each from its SQL.
    pub fn project(&mut self, input: &Stream, kept: Vec<(Field, String)>) -> Stream {
        let mut like = Stream { fields: Vec::new(), open: false, ..input.clone() };
        let columns: Settings = kept.into_iter().map(|(it, sql)| (like.push(it), sql)).collect();
        let is_plain = |name: &str| columns.text(name) == Some(&quoted(name));
        like.forget(|name| !is_plain(name));
        let columns = match like.fields.iter().all(|field| is_plain(&field.name)) {
            true if !input.open && names(&input.fields) == names(&like.fields) => return like,
            true => Setting::from(names(&like.fields)),
            false => columns.into(),
        };
        self.make("project", one("columns", columns), &[input], like)
    }

    pub fn drop(&mut self, input: &Stream, dropped: &[impl AsRef<str>]) -> Stream {
        let is_dropped = |name: &str| dropped.iter().any(|it| same_name(it.as_ref(), name));
        let mut like = input.clone();
        like.fields.retain(|field| !is_dropped(&field.name));
        like.forget(is_dropped);
        if dropped.is_empty() {
            return like;
        }
        let names: Vec<_> = dropped.iter().map(AsRef::as_ref).collect();
        self.make("project", one("drop", names), &[input], like)
    }

    /// Adds [`ROW`].
    pub fn number(&mut self, input: &Stream) -> Stream {
        let mut numbered = self.add("number", one("column", ROW), &[input]);
        numbered.push(Field::new(ROW, Kind::Integer));
        numbered
    }

    /// An activity whose rows are described by `like`.
    pub fn make(
        &mut self,
        op: &str,
        settings: Settings,
        inputs: &[&Stream],
        like: Stream,
    ) -> Stream {
        self.node(Operator::activity(op, settings), inputs, like)
    }
}

pub fn one(name: &str, value: impl Into<Setting>) -> Settings {
    Settings::default().with(name, value)
}

/// What streams have in common. Kettle mixes rows by position, so their fields must agree.
pub fn same_layout(streams: &[&Stream]) -> Outcome<Stream> {
    let mut known = streams.iter().filter(|stream| !stream.open);
    let Some(&first) = known.next() else { return Ok(Stream { open: true, ..Stream::default() }) };
    let mut fields = first.fields.clone();
    for other in known {
        if other.fields.len() != fields.len() {
            unsupported!("its inputs have different numbers of fields");
        }
        for (field, other) in fields.iter_mut().zip(&other.fields) {
            let is_unknown = [field.kind, other.kind].contains(&Kind::Unknown);
            let types_agree = is_unknown || field.kind.word() == other.kind.word();
            if !same_name(&field.name, &other.name) || !types_agree {
                unsupported!("its inputs differ at the field `{}`", field.name);
            }
            if field.kind != other.kind {
                field.kind = if is_unknown { Kind::Unknown } else { Kind::Timestamp };
            }
        }
    }
    Ok(Stream { fields, ..Stream::default() })
}
