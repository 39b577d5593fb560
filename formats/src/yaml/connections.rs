//! The file in which an operator names what a cluster's plans may reach.

use lockstep_plan::{Error, Result};

use super::reader::Reader;
use super::tree::Value;
use crate::Surroundings;

const EXAMPLE: &str = "exports: {location: /data/exports, read_only: true}";

/// A named location. It is not `Debug`, since the location may hold a password.
#[derive(Clone)]
pub struct Connection {
    pub name: String,
    /// A folder or a bucket's prefix with all that is in it, or one database.
    pub location: String,
    /// The connection cannot be a warehouse.
    pub read_only: bool,
}

pub fn parse_connections(file: &str, text: &str, around: Surroundings) -> Result<Vec<Connection>> {
    Reader::read(file, text, around, |reader, root| {
        let entries = reader.entries(root, EXAMPLE);
        let connections = entries.iter().filter_map(|(key, value)| {
            let name = reader.convert(key, |name| {
                if name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
                    return Ok(name.to_owned());
                }
                Err(Error::input(format!("`{name}` is not a name of letters, digits, `_` and `-`"))
                    .hint("for example: erp"))
            });
            if let Value::Text(_) = *value.value {
                let location = reader.location(value)?;
                return Some(Connection { name: name?, location, read_only: false });
            }
            let fields = reader.fields(value, &["location", "read_only"], EXAMPLE);
            let read_only = fields.get("read_only").and_then(|node| reader.flag(node));
            let missing = Error::input("the connection has no `location`").hint(EXAMPLE);
            let location = reader.accept(key, fields.get("location").ok_or(missing))?;
            let location = reader.location(location)?;
            Some(Connection { name: name?, location, read_only: read_only.unwrap_or_default() })
        });
        connections.collect()
    })
}
