//! How the console sees the fields that have no JSON form of their own. `build.rs` applies these.

use prost_types::{Duration, Timestamp};
use serde::{Serialize, Serializer};

fn milliseconds(seconds: i64, nanos: i32) -> f64 {
    seconds as f64 * 1e3 + f64::from(nanos) / 1e6
}

/// Writes milliseconds since 1970.
pub fn timestamp<S: Serializer>(time: &Option<Timestamp>, to: S) -> Result<S::Ok, S::Error> {
    time.map(|time| milliseconds(time.seconds, time.nanos)).serialize(to)
}

/// Writes milliseconds.
pub fn duration<S: Serializer>(length: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    length.map(|length| milliseconds(length.seconds, length.nanos)).serialize(to)
}

/// Writes an enum's value by its name.
pub fn word<E: TryFrom<i32> + Serialize, S: Serializer>(
    number: &i32,
    to: S,
) -> Result<S::Ok, S::Error> {
    E::try_from(*number).ok().serialize(to)
}
