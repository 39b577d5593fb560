//! Plans as YAML. Reading reports every mistake at once, each with its line and column.

mod connections;
mod plan;
mod reader;
mod table;
mod tree;
mod variables;
mod write;

pub use connections::{Connection, parse_connections};
pub use plan::parse_plan;
pub use write::write_yaml;
