//! What an operator is, as data, and the mistakes in a node's settings that show without any rows.

use std::ops::RangeInclusive;

use itertools::Itertools;
use lockstep_output::RowFileOptions;
use lockstep_plan::{Error, Result, Setting, Settings, Shape, closest_name};
use lockstep_sources::source::TypedSource;
use lockstep_storage::Location;
use lockstep_warehouse::events::EventSelection;

use super::call::Call;
use super::relation::Relation;

pub struct Operator {
    pub name: &'static str,
    pub about: &'static str,
    pub inputs: RangeInclusive<usize>,
    pub settings: &'static [Parameter],
    pub outlets: Outlets,
    pub(super) shape: Shape,
    pub(super) role: Role,
    /// Its main output. It hands the others to [`Call::outlet`].
    pub(super) build: fn(&Call) -> Result<Relation>,
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    pub about: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    /// A table of the warehouse. It becomes the node's last input, as it will be after this run.
    Table,
    Flag,
    Count,
    /// The first is the default.
    Word(&'static [&'static str]),
    /// Of texts. One text is a list of one.
    List,
    /// From names to texts.
    Map,
    /// A map, or a list of names that each stand for themselves.
    ListOrMap,
    /// A list of lists of texts or nulls.
    Grid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlets {
    None,
    Rejected,
    /// One for each key of this setting.
    KeysOf(&'static str),
}

pub const REJECTED: &str = "rejected";

/// What an operator does beside turning inputs into outputs.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Plain,
    /// Inspection pins its rows, which become its first input.
    Source(fn(&Settings, &Site) -> Result<TypedSource>),
    /// It runs even if nothing reads its rows.
    Check,
    /// The commit writes its rows to a file.
    File(fn(&Settings) -> Result<Destination>),
    /// This helper, given the same settings and inputs, finds rows to add to its table.
    AddsMembers(&'static str),
}

/// Where a source is pinned.
pub(crate) struct Site<'a> {
    pub warehouse: &'a str,
    /// A scratch file that it may write.
    pub file: Location,
    /// Of a stream, the events to take; `None` for all.
    pub events: Option<EventSelection>,
}

pub(crate) struct Destination {
    pub file: RowFileOptions,
    pub replaces: bool,
}

impl Operator {
    /// One input, changed row by row. Each entry of the library starts from this.
    pub(super) const PLAIN: Self = Self {
        name: "",
        about: "",
        inputs: 1..=1,
        settings: &[],
        outlets: Outlets::None,
        shape: Shape::Map,
        role: Role::Plain,
        build: |call| Ok(call.input(0)),
    };

    pub(super) fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.settings.iter().find(|parameter| parameter.name == name)
    }

    pub(super) fn check(&self, settings: &Settings, inputs: usize) -> Result<()> {
        for (name, value) in &settings.0 {
            let known = self.settings.iter().map(|parameter| parameter.name);
            let unknown =
                || unknown(format!("`{}` has no setting `{name}`", self.name), name, known);
            self.parameter(name).ok_or_else(unknown)?.check(value)?;
        }
        let is_missing =
            |it: &&Parameter| settings.get(it.name).is_none_or(|it| *it == Setting::Null);
        if let Some(it) = self.settings.iter().filter(|it| it.required).find(is_missing) {
            return Err(Error::input(format!("`{}` needs the setting `{}`", self.name, it.name))
                .hint(format!("{}: {}", it.name, it.about)));
        }
        let takes = match (*self.inputs.start(), *self.inputs.end()) {
            _ if self.inputs.contains(&inputs) => return Ok(()),
            (0, 0) => "no input".to_owned(),
            (1, 1) => "one input".to_owned(),
            (least, usize::MAX) => format!("{least} or more inputs"),
            (least, most) => format!("{} inputs", (least..=most).join(" or ")),
        };
        Err(Error::input(format!("`{}` takes {takes}, and has {inputs}", self.name))
            .hint("`input:` names the nodes whose rows it gets"))
    }

    pub(super) fn check_outlet(&self, settings: &Settings, outlet: &str) -> Result<()> {
        let known = match self.outlets {
            Outlets::Rejected => vec![REJECTED],
            Outlets::KeysOf(setting) => match settings.get(setting) {
                Some(Setting::Map(map)) => map.0.iter().map(|(key, _)| key.as_str()).collect(),
                _ => Vec::new(),
            },
            Outlets::None => Vec::new(),
        };
        if known.contains(&outlet) {
            return Ok(());
        }
        Err(unknown(format!("it has no outlet `{outlet}`"), outlet, known.into_iter()))
    }
}

impl Parameter {
    pub(super) const fn required(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, kind, required: true, about }
    }

    pub(super) const fn optional(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, kind, required: false, about }
    }

    fn check(&self, value: &Setting) -> Result<()> {
        let is_cell = |it: &Setting| matches!(it, Setting::Text(_) | Setting::Null);
        let is_list = || value.items().iter().all(|item| item.as_text().is_some());
        let is_map =
            || matches!(value, Setting::Map(map) if map.0.iter().all(|(_, it)| is_cell(it)));
        let is_row = |row: &Setting| row.items().iter().all(is_cell);
        let text = value.as_text();
        let (fits, wanted) = match self.kind {
            _ if *value == Setting::Null => return Ok(()),
            Kind::Text | Kind::Table => (text.is_some(), "one value".to_owned()),
            Kind::Flag => (matches!(text, Some("true" | "false")), "true or false".to_owned()),
            Kind::Count => (
                text.is_some_and(|it| it.parse::<u32>().is_ok()),
                format!("a whole number up to {}", u32::MAX),
            ),
            Kind::Word(words) => (
                text.is_some_and(|it| words.contains(&it)),
                format!("one of: {}", words.join(", ")),
            ),
            Kind::List => (is_list(), "a list, as in [a, b]".to_owned()),
            Kind::Map => (is_map(), "a map, as in {a: b}".to_owned()),
            Kind::ListOrMap => (is_list() || is_map(), "a list or a map".to_owned()),
            Kind::Grid => (value.items().iter().all(is_row), "a list of rows".to_owned()),
        };
        if fits {
            return Ok(());
        }
        let Self { name, about, .. } = self;
        Err(Error::input(format!("`{name}` must be {wanted}")).hint(format!("{name}: {about}")))
    }
}

pub(super) fn unknown<'a>(
    message: String,
    typed: &str,
    mut known: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    Error::input(message).hint(match closest_name(typed, known.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.clone().next().is_none() => "remove it".to_owned(),
        None => format!("use one of: {}", known.by_ref().take(50).join(", ")),
    })
}
