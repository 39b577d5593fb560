//! Settings as a plan file holds them. Every single value is text, so that each plan format holds them whole.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const MAX_SETTING_DEPTH: usize = 8;

pub fn settings_too_deep() -> Error {
    Error::input(format!("a setting is nested deeper than the limit of {MAX_SETTING_DEPTH} levels"))
        .hint("check the brackets")
}

/// What a setting of a table or an operator may hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueKind {
    Text,
    /// A warehouse table. Its rows after this run commits become the node's last input.
    Table,
    Flag,
    Count,
    /// One of these words. An operator's default is the first.
    Word(&'static [&'static str]),
    /// A list of texts. One text is a list of one.
    List,
    /// A map from names to texts.
    Map,
    /// A map, or a list of names that each stand for themselves.
    ListOrMap,
    /// A list of lists of texts or nulls.
    Grid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Null,
    Text(String),
    List(Vec<Setting>),
    Map(Settings),
}

/// Settings in the order in which they were written. No name repeats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub Vec<(String, Setting)>);

impl Settings {
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_text()
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Setting>) {
        let (name, value) = (name.into(), value.into());
        match self.0.iter_mut().find(|(own, _)| *own == name) {
            Some((_, own)) => *own = value,
            None => self.0.push((name, value)),
        }
    }

    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Setting>) -> Self {
        self.set(name, value);
        self
    }
}

impl Setting {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> Result<&[(String, Setting)]> {
        let Self::Map(Settings(entries)) = self else {
            return Err(Error::input("expected a mapping"));
        };
        Ok(entries)
    }

    /// A list's items. A single value counts as a list of one.
    pub fn items(&self) -> &[Setting] {
        match self {
            Self::Null => &[],
            Self::List(items) => items,
            Self::Text(_) | Self::Map(_) => std::slice::from_ref(self),
        }
    }
}

impl From<String> for Setting {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Setting {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Settings> for Setting {
    fn from(settings: Settings) -> Self {
        Self::Map(settings)
    }
}

impl<T: Into<Setting>> From<Vec<T>> for Setting {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Setting>> From<Option<T>> for Setting {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<N: Into<String>, V: Into<Setting>> FromIterator<(N, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::default(), |all, (name, value)| all.with(name, value))
    }
}
