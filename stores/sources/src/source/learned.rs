//! What a load learned about how a snapshot is read. The ledger keeps it for the next load.

use std::collections::BTreeMap;

use lockstep_plan::{DecimalMark, NullMarkers, Result, fold_name};
use serde::{Deserialize, Serialize};

use super::lasting_settings::LastingSettings;
use super::mask::Mask;
use crate::text::DateOrder;

/// The ledger stores this, so its serialized names must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LearnedFormat {
    /// The last NULL markers that a load was given. They still hold in columns that are not text.
    #[serde(skip_serializing_if = "NullMarkers::is_empty")]
    pub(super) null_markers: NullMarkers,
    /// Identifies the key that masked columns were hashed with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mask_check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) date_format: Option<String>,
    #[serde(skip_serializing_if = "LastingSettings::is_empty")]
    pub settings: LastingSettings,
    /// The decimal mark that all of the file's numbers had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) decimal_comma: Option<bool>,
    /// The columns, by folded name. A column of which nothing is known is left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) columns: BTreeMap<String, LearnedColumn>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LearnedColumn {
    /// The name of the type that it was read as, where no table stores the column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_as: Option<String>,
    /// The name of the type that the source gave it, if the source has types.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day_first: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_comma: Option<bool>,
    /// The column's type was declared, so `007` was a number.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub declared: bool,
    /// Its numbers have had spaces between thousands, or a trailing minus.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub loose: bool,
    /// It has no name, or some record has lacked it, so an export may leave it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

impl LearnedFormat {
    /// Whether a flow's read has given this column.
    pub fn has_column(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    /// What a source's value is stored as in a column of text. A mask's hash stands for itself.
    pub fn stored_text(&self, column: &str, value: &str) -> Result<String> {
        let is_masked = self.column(column).is_some_and(|it| it.masked);
        match self.mask_check.as_deref().filter(|_| is_masked && !Mask::is_hash(value)) {
            Some(check) => Ok(Mask::with_check(check)?.hash(value)),
            None => Ok(value.to_owned()),
        }
    }

    pub fn date_format(&self) -> Option<&str> {
        self.date_format.as_deref()
    }

    pub fn rename_column(&mut self, old: &str, new: &str) {
        let known = self.columns.remove(&fold_name(old));
        self.columns.extend(known.map(|column| (fold_name(new), column)));
    }

    /// The folded names of the columns of which something is known.
    pub fn column_names(&self) -> Vec<String> {
        self.columns.keys().cloned().collect()
    }

    pub(super) fn is_optional(&self, name: &str) -> bool {
        self.column(name).is_some_and(|column| column.optional)
    }

    pub(super) fn column(&self, name: &str) -> Option<&LearnedColumn> {
        self.columns.get(&fold_name(name))
    }

    pub(super) fn mark(&self) -> Option<DecimalMark> {
        self.decimal_comma.map(mark)
    }
}

impl LearnedColumn {
    pub fn mark(&self) -> Option<DecimalMark> {
        self.decimal_comma.map(mark)
    }

    pub fn date_order(&self) -> Option<DateOrder> {
        self.day_first.map(|it| if it { DateOrder::DayFirst } else { DateOrder::MonthFirst })
    }
}

fn mark(is_comma: bool) -> DecimalMark {
    if is_comma { DecimalMark::Comma } else { DecimalMark::Point }
}

/// What a load knows about its table from earlier loads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PriorLoad {
    pub reading: LearnedFormat,
    pub stored_types: StoredTypes,
    /// Bad rows are set aside, and are no error.
    pub sets_aside: bool,
}

/// What a load may do about the types of the stored columns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StoredTypes {
    /// Lockstep made the table, so it may convert them.
    Convertible,
    /// The types stay, and a value that does not fit its column's type is refused.
    Fixed,
    /// The types stay, and the warehouse parses and judges what Lockstep cannot read.
    Parsed,
}
