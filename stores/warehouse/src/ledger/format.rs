//! How a ledger entry is stored. The names in this file are the format, and never change.
//!
//! Each type here describes a working type to serde, so a working field that is renamed or added
//! fails to compile here instead of changing the format. [`LoadLog`], [`ExportRecord`],
//! [`RecordIndex`] and [`ConsumedEvents`] exist only to be stored.
//!
//! Format 2 adds what tables remember, and `base`. An entry with a `base` holds the members in
//! [`CARRIED`] as merge patches of that earlier entry's, which is a checkpoint and has no base itself.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use lockstep_plan::{Counts, Error, Result, check_format};
use lockstep_sources::source::LearnedFormat;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::entry::{
    Action, Entry, LastLoad, ReadState, ReadStates, RecordedReference, TableRun, TableState,
};
use super::index::RecordIndex;
use super::link::VersionLink;
use super::load_log::LoadLog;
use super::merge_patch;
use crate::encoded::{Encoded, kind};
use crate::erased_keys::ErasedKeys;
use crate::events::ConsumedEvents;
use crate::export_record::ExportRecord;
use crate::layout::Layout;
use crate::renames::Renames;

const FORMAT: u32 = 2;
/// The members that pass from entry to entry.
const CARRIED: [&str; 5] = ["tables", "reads", "events", "erased", "renames"];
/// The member that an erasure has until every copy of its rows has gone.
pub const UNFINISHED: &str = "unfinished";
/// A checkpoint is due once the patches since the last one are about this many times its size.
const PATCHES_PER_CHECKPOINT: u64 = 8;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Entry")]
struct StoredEntry {
    number: u64,
    run: String,
    plan: String,
    time: DateTime<Utc>,
    action: Action,
    loads: Vec<TableRun>,
    tables: BTreeMap<String, TableState>,
    #[serde(default)]
    reads: BTreeMap<String, ReadStates>,
    #[serde(default)]
    events: BTreeMap<String, ConsumedEvents>,
    #[serde(default)]
    erased: BTreeMap<String, Vec<ErasedKeys>>,
    #[serde(default)]
    renames: BTreeMap<String, Renames>,
    #[serde(default, rename = "unfinished", skip_serializing_if = "std::ops::Not::not")]
    is_unfinished: bool,
    #[serde(default)]
    detail: Encoded<kind::Detail>,
    #[serde(skip)]
    checkpoint: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Action", tag = "kind", rename_all = "snake_case")]
enum StoredAction {
    Load { as_of: DateTime<Utc> },
    Undo { entry: u64, run: String },
    Remove { entry: u64, run: String },
    Erase,
    Abort,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TableRun")]
struct StoredTableRun {
    table: String,
    input: String,
    #[serde(with = "StoredCounts")]
    counts: Counts,
    notes: Vec<String>,
    detail: Encoded<kind::Detail>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Counts")]
struct StoredCounts {
    inserted: u64,
    updated: u64,
    deleted: u64,
    unchanged: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TableState")]
struct StoredTableState {
    layout: Layout,
    columns: Vec<String>,
    as_of: Option<DateTime<Utc>>,
    next_surrogate: u64,
    #[serde(default)]
    detail: Encoded<kind::Detail>,
    last_load: Option<LastLoad>,
    #[serde(default)]
    loads: LoadLog,
    #[serde(default)]
    reading: LearnedFormat,
    #[serde(default)]
    export: ExportRecord,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    index: Option<RecordIndex>,
    #[serde(default)]
    references: Vec<RecordedReference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    links: Vec<VersionLink>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Layout")]
struct StoredLayout {
    key: Vec<String>,
    versioned: bool,
    soft_deletes: bool,
    previous: Vec<String>,
    surrogate_key: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LastLoad")]
struct StoredLastLoad {
    plan: String,
    input: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RecordedReference")]
struct StoredReference {
    plan: String,
    columns: Vec<String>,
    parent: String,
    parent_columns: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ReadState")]
struct StoredReadState {
    reading: LearnedFormat,
    export: ExportRecord,
}

macro_rules! stored_as {
    ($($working:ty => $stored:ty),*) => {$(
        impl Serialize for $working {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$stored>::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $working {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$stored>::deserialize(deserializer)
            }
        }
    )*};
}

stored_as!(
    Action => StoredAction, TableRun => StoredTableRun, TableState => StoredTableState,
    Layout => StoredLayout, LastLoad => StoredLastLoad, RecordedReference => StoredReference,
    ReadState => StoredReadState
);

/// Gives the place that errors name for an entry's number, and its JSON if it exists.
type Fetch<'a> = &'a dyn Fn(u64) -> Result<(String, Option<Vec<u8>>)>;

impl Entry {
    pub fn read(number: u64, fetch: Fetch) -> Result<Option<Self>> {
        let (place, Some(json)) = fetch(number)? else { return Ok(None) };
        let mut value = parse(&place, &json)?;
        let base = value["base"].as_u64();
        if let Some(base) = base {
            let mut base = checkpoint(base, fetch)?;
            for name in CARRIED {
                let patch = value.get_mut(name).map_or(Value::Object(Map::new()), Value::take);
                value[name] = merge_patch::apply(base[name].take(), patch);
            }
        }
        let entry = StoredEntry::deserialize(value).map_err(|error| damaged(&place, error))?;
        Ok(Some(Self { checkpoint: base.or(Some(number)), ..entry }))
    }

    pub fn encode(&self, fetch: Fetch) -> Result<String> {
        let mut value =
            StoredEntry::serialize(self, serde_json::value::Serializer).map_err(Error::bug)?;
        merge_patch::drop_nulls(&mut value);
        value["format"] = FORMAT.into();
        if let Some(number) = self.checkpoint {
            let base = checkpoint(number, fetch)?;
            let patches = CARRIED.map(|name| merge_patch::diff(&base[name], &value[name]));
            let size = |part: &Value| part.to_string().len() as u64;
            let whole: u64 = CARRIED.iter().map(|name| size(&value[name])).sum();
            let patched = patches.iter().map(size).sum::<u64>() * (self.number - number);
            if patched < PATCHES_PER_CHECKPOINT * whole {
                CARRIED.into_iter().zip(patches).for_each(|(name, patch)| value[name] = patch);
                value["base"] = number.into();
            }
        }
        Ok(value.to_string())
    }
}

/// The stored entry `json` after `edit`, unless that leaves it as it is.
pub fn edit_entry(place: &str, json: &[u8], edit: &dyn Fn(&mut Value)) -> Result<Option<String>> {
    let stored = parse(place, json)?;
    let mut edited = stored.clone();
    edit(&mut edited);
    Ok((edited != stored).then(|| edited.to_string()))
}

fn checkpoint(number: u64, fetch: Fetch) -> Result<Value> {
    match fetch(number)? {
        (place, Some(json)) => parse(&place, &json),
        (place, None) => Err(damaged(&place, "it is missing, and later entries build on it")),
    }
}

fn parse(place: &str, json: &[u8]) -> Result<Value> {
    let value: Value = serde_json::from_slice(json).map_err(|error| damaged(place, error))?;
    let format = value["format"].as_u64().ok_or_else(|| damaged(place, "it has no format"))?;
    check_format(place, "ledger format", format, FORMAT).map(|()| value)
}

fn damaged(place: &str, why: impl std::fmt::Display) -> Error {
    Error::input(format!("{place} is not a ledger entry: {why}")).hint("restore it from a backup")
}
