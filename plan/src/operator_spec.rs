//! What an operator is, as data, and the mistakes in a node's settings that show without any rows.

use std::ops::RangeInclusive;

use crate::{Error, Result, Setting, Settings, Shape, ValueKind, unknown_name};

/// The outlet for the rows that an operator does not pass on.
pub const REJECTED: &str = "rejected";

pub struct OperatorSpec {
    pub name: &'static str,
    pub about: &'static str,
    pub inputs: RangeInclusive<usize>,
    pub settings: &'static [OperatorSetting],
    pub outlets: Outlets,
    pub shape: Shape,
    /// The operator works on one row at a time, and keeps every column that it gets.
    pub adds_columns: bool,
}

pub struct OperatorSetting {
    pub name: &'static str,
    pub kind: ValueKind,
    pub required: bool,
    pub about: &'static str,
}

/// An operator's outputs beside its main one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlets {
    None,
    Rejected,
    /// One for each key of this setting.
    KeysOf(&'static str),
}

impl OperatorSpec {
    /// An operator with one input, which it changes row by row.
    pub const DEFAULT: Self = Self {
        name: "",
        about: "",
        inputs: 1..=1,
        settings: &[],
        outlets: Outlets::None,
        shape: Shape::Map,
        adds_columns: false,
    };

    pub fn setting(&self, name: &str) -> Option<&OperatorSetting> {
        self.settings.iter().find(|setting| setting.name == name)
    }

    pub fn check(&self, settings: &Settings, inputs: usize) -> Result<()> {
        for (name, value) in &settings.0 {
            let known = self.settings.iter().map(|setting| setting.name);
            let unknown =
                || unknown_name(format!("`{}` has no setting `{name}`", self.name), name, known);
            self.setting(name).ok_or_else(unknown)?.check(value)?;
        }
        let is_missing =
            |it: &&OperatorSetting| settings.get(it.name).is_none_or(|it| *it == Setting::Null);
        if let Some(it) = self.settings.iter().filter(|it| it.required).find(is_missing) {
            return Err(Error::input(format!("`{}` needs the setting `{}`", self.name, it.name))
                .hint(format!("{}: {}", it.name, it.about)));
        }
        let takes = match (*self.inputs.start(), *self.inputs.end()) {
            _ if self.inputs.contains(&inputs) => return Ok(()),
            (0, 0) => "no input".to_owned(),
            (1, 1) => "one input".to_owned(),
            (least, most) if least == most => format!("{least} inputs"),
            (least, usize::MAX) => format!("{least} or more inputs"),
            (least, most) => format!("{least} or {most} inputs"),
        };
        Err(Error::input(format!("`{}` takes {takes}, and has {inputs}", self.name))
            .hint("`input:` names the nodes whose rows it gets"))
    }

    pub fn check_outlet(&self, settings: &Settings, outlet: &str) -> Result<()> {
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
        Err(unknown_name(format!("it has no outlet `{outlet}`"), outlet, known))
    }
}

impl OperatorSetting {
    fn check(&self, value: &Setting) -> Result<()> {
        let is_cell = |it: &Setting| matches!(it, Setting::Text(_) | Setting::Null);
        let is_list = || value.items().iter().all(|item| item.as_text().is_some());
        let is_map =
            || matches!(value, Setting::Map(map) if map.0.iter().all(|(_, it)| is_cell(it)));
        let is_row = |row: &Setting| row.items().iter().all(is_cell);
        let text = value.as_text();
        let (fits, wanted) = match self.kind {
            _ if *value == Setting::Null => return Ok(()),
            ValueKind::Text | ValueKind::Table => (text.is_some(), "one value".to_owned()),
            ValueKind::Flag => (matches!(text, Some("true" | "false")), "true or false".to_owned()),
            ValueKind::Count => (
                text.is_some_and(|it| it.parse::<u32>().is_ok()),
                format!("a whole number up to {}", u32::MAX),
            ),
            ValueKind::Word(words) => (
                text.is_some_and(|it| words.contains(&it)),
                format!("one of: {}", words.join(", ")),
            ),
            ValueKind::List => (is_list(), "a list, as in [a, b]".to_owned()),
            ValueKind::Map => (is_map(), "a map, as in {a: b}".to_owned()),
            ValueKind::ListOrMap => (is_list() || is_map(), "a list or a map".to_owned()),
            ValueKind::Grid => (value.items().iter().all(is_row), "a list of rows".to_owned()),
        };
        if fits {
            return Ok(());
        }
        let Self { name, about, .. } = self;
        Err(Error::input(format!("`{name}` must be {wanted}")).hint(format!("{name}: {about}")))
    }
}
