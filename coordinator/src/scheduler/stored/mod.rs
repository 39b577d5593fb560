//! The format of the coordinator's stored records, which is defined here and nowhere else.
//!
//! A record is one line of JSON. If it holds a plan, the public API's `Plan` message follows that
//! line. Format 1 differs only in having the plan inside the JSON. Each record shows which kind it
//! is, so old records are read until they are replaced, and no kill can leave them half migrated.

mod json;
mod plan_v1;
mod schema;

use lockstep_plan::{Error, Plan, Result, check_format};
use lockstep_proto::v1;
use prost::Message;
use serde_json::Value;

pub use self::json::Stored;
use self::json::member;

pub const VERSION: u32 = 2;

/// `what` names the thing that has this version.
pub fn check_version(what: &str, version: u32) -> Result<()> {
    check_format(what, "version", version.into(), VERSION)
}

pub fn encode(record: &impl Stored) -> Vec<u8> {
    record.to_json().to_string().into_bytes()
}

pub fn decode<T: Stored>(bytes: &[u8]) -> Result<T> {
    T::from_json(&serde_json::from_slice(bytes).map_err(Error::input)?)
}

/// The record states its version, since the journal keeps it in a file of its own.
pub fn encode_with_plan(record: &impl Stored, plan: &Plan) -> Vec<u8> {
    let mut json = record.to_json();
    json["version"] = VERSION.into();
    [format!("{json}\n").into_bytes(), v1::Plan::from(plan.clone()).encode_to_vec()].concat()
}

pub fn decode_with_plan<T: Stored>(bytes: &[u8]) -> Result<(T, Plan)> {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let json: Value =
        serde_json::from_slice(parts.next().unwrap_or(bytes)).map_err(Error::input)?;
    check_version("the record", member::<Option<u32>>(&json, "version")?.unwrap_or(1))?;
    let plan = match parts.next() {
        Some(message) => v1::Plan::decode(message).map_err(Error::input)?,
        None => plan_v1::plan(&json.get("request").unwrap_or(&json)["plan"])?,
    };
    Ok((T::from_json(&json)?, plan.try_into()?))
}
