//! Plans as xLM, the logical model of Wilkinson, Simitsis, Castellanos and Dayal.
//!
//! A file is mapped to the tree of a YAML plan, so both formats have one meaning and one set of
//! errors.

mod read;
mod write;

pub use read::parse_plan;
pub use write::write_xlm;

/// The elements for a YAML plan's settings about itself, and the element for each of their items.
const LISTS: [(&str, &str, &str); 3] = [
    ("objectives", "properties", "property"),
    ("notes", "notes", "note"),
    ("trace", "trace", "step"),
];
const MAPS: [(&str, &str); 2] = [("resources", "resources"), ("layout", "features")];
