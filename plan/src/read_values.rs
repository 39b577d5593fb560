//! The types of the settings that say how an export is shaped, and what is stored of it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::options::words;
use crate::setting_value::{is_not, single_values, text_of};
use crate::{Error, Result, RowLimit, Setting, SettingValue, ValueKind, parse_flag, unknown_name};

/// The key of a table that has none of its own. It tells equal rows apart.
pub const ROW_ID: &str = "_keyless_id";

/// Stands for a delivery's date in the name of a table's files.
pub const DATE_PLACEHOLDER: &str = "{date}";

single_values! {
    Delimiter: ValueKind::Text, &[",", ";", "|", "tab"], str::parse;
    SpecialCharacter: ValueKind::Text, &["none"], str::parse;
    DecimalMark: ValueKind::Word(Self::WORDS), &[], str::parse;
    NameStyle: ValueKind::Word(Self::WORDS), &[], str::parse;
    Missing: ValueKind::Word(Self::WORDS), &[], str::parse;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Header {
    /// The header is on this line. The first line is 1.
    Line(u64),
    /// The file has none, so its columns are numbered.
    Absent,
    /// The columns have these names, whether or not the file has a header.
    Names(Vec<String>),
}

impl SettingValue for Header {
    const KIND: ValueKind = ValueKind::List;
    const EXAMPLES: &[&str] = &["false", "1"];

    fn from_setting(value: &Setting) -> Result<Self> {
        let Some(text) = value.as_text() else {
            let names = Vec::from_setting(value)?;
            return Ok(if names.is_empty() { Self::Absent } else { Self::Names(names) });
        };
        Ok(match (text.parse(), parse_flag(text)) {
            (Ok(0), _) | (_, Ok(false)) => Self::Absent,
            (Ok(line), _) => Self::Line(line),
            (_, Ok(true)) => Self::Line(1),
            _ => Self::Names(vec![text.to_owned()]),
        })
    }

    fn to_setting(&self) -> Setting {
        match self {
            Self::Line(line) => line.to_string().into(),
            Self::Absent => "false".into(),
            Self::Names(names) => names.to_setting(),
        }
    }
}

/// The text between two fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delimiter(pub String);

impl Delimiter {
    /// The delimiter, if it is a single character.
    pub fn as_char(&self) -> Option<char> {
        self.0.parse().ok()
    }
}

impl From<char> for Delimiter {
    fn from(character: char) -> Self {
        Self(character.into())
    }
}

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "tab" | "\\t" => Ok('\t'.into()),
            "space" => Ok(' '.into()),
            _ if text.is_empty() || text.contains(['"', '\r', '\n']) => {
                Err(Error::input(format!("{text:?} cannot split fields"))
                    .hint("give text that holds no quote and no line end, such as ';' or tab"))
            }
            _ => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0 == "\t" { "tab" } else { &self.0 })
    }
}

/// An ASCII character that has a meaning in a file, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SpecialCharacter(pub Option<u8>);

impl From<SpecialCharacter> for String {
    fn from(character: SpecialCharacter) -> Self {
        character.to_string()
    }
}

impl TryFrom<String> for SpecialCharacter {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl FromStr for SpecialCharacter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"none" => Ok(Self(None)),
            b"space" => Ok(Self(Some(b' '))),
            &[byte] if byte == b' ' || byte.is_ascii_punctuation() => Ok(Self(Some(byte))),
            _ => Err(is_not(text, "one punctuation mark, or `none`", "none")),
        }
    }
}

impl fmt::Display for SpecialCharacter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("none"),
            Some(byte) => write!(f, "{}", char::from(byte)),
        }
    }
}

words! {
    /// The mark between a number's whole part and its fraction.
    #[derive(Default)]
    DecimalMark, "decimal mark" {
        #[default]
        Point = ".",
        Comma = ",",
    }
}

impl DecimalMark {
    pub fn byte(self) -> u8 {
        b".,"[self as usize]
    }

    #[must_use]
    pub fn other(self) -> Self {
        [Self::Comma, Self::Point][self as usize]
    }
}

/// The texts that stand for NULL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NullMarkers(pub Vec<String>);

impl NullMarkers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn matches(&self, text: impl AsRef<[u8]>) -> bool {
        self.0.iter().any(|marker| marker.as_bytes() == text.as_ref())
    }
}

impl SettingValue for NullMarkers {
    const KIND: ValueKind = ValueKind::List;

    fn from_setting(value: &Setting) -> Result<Self> {
        Vec::from_setting(value).map(Self)
    }

    fn to_setting(&self) -> Setting {
        if let [only] = &self.0[..] { only.as_str().into() } else { self.0.to_setting() }
    }

    fn overlay(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

/// The columns of fixed-width text from left to right, each with its number of characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Widths(pub Vec<(String, u64)>);

impl SettingValue for Widths {
    const KIND: ValueKind = ValueKind::Map;

    fn from_setting(value: &Setting) -> Result<Self> {
        let width = |(name, value): &(String, Setting)| match u64::from_setting(value)? {
            0 => Err(is_not("0", "a column's width", "12")),
            width => Ok((name.clone(), width)),
        };
        value.entries()?.iter().map(width).collect::<Result<_>>().map(Self)
    }

    fn to_setting(&self) -> Setting {
        Setting::Map(self.0.iter().map(|(name, width)| (name, width.to_string())).collect())
    }

    fn overlay(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

words! {
    /// How the source's column names are spelled in the warehouse.
    #[derive(Default)]
    NameStyle, "style of names" {
        #[default]
        Keep = "keep",
        SnakeCase = "snake_case",
    }
}

words! {
    /// What a run does if a table's export is not there.
    #[derive(Default)]
    Missing, "rule for a missing export" {
        #[default]
        Fail = "fail",
        Skip = "skip",
    }
}

/// Where a table's bad rows go, and how many there may be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BadRows {
    /// Without a table here, a bad row fails the run.
    pub to: Option<String>,
    pub max: Option<RowLimit>,
}

impl BadRows {
    pub fn limit(&self) -> RowLimit {
        self.max.unwrap_or(RowLimit::Percent(1.0))
    }
}

impl SettingValue for BadRows {
    const KIND: ValueKind = ValueKind::Map;

    fn from_setting(value: &Setting) -> Result<Self> {
        let mut rule = Self::default();
        for (name, value) in value.entries()? {
            match name.as_str() {
                "to" => rule.to = Some(text_of(value)?.to_owned()),
                "max" => rule.max = Option::from_setting(value)?,
                _ => {
                    let message = format!("`bad_rows` has no `{name}`");
                    return Err(unknown_name(message, name, ["to", "max"]));
                }
            }
        }
        Ok(rule)
    }

    fn to_setting(&self) -> Setting {
        let entries = [("to", self.to.to_setting()), ("max", self.max.to_setting())];
        Setting::Map(entries.into_iter().filter(|(_, it)| *it != Setting::Null).collect())
    }

    fn overlay(&mut self, later: Self) {
        *self = Self { to: later.to.or(self.to.take()), max: later.max.or(self.max) };
    }
}
