//! The conceptual model as XPDL. Versions 2.0 to 2.2 are read, and 2.1 is written.
//!
//! Annotations go in an element's description and in annotation artifacts.

mod read;
mod write;

pub use read::read_xpdl;
pub use write::write_xpdl;

use crate::conceptual::Gate;

/// The words of 2.1 and later, and then those of 2.0.
const GATES: [(&str, Gate); 7] = [
    ("Exclusive", Gate::Exclusive),
    ("Parallel", Gate::Parallel),
    ("Inclusive", Gate::Inclusive),
    ("Complex", Gate::Other),
    ("XOR", Gate::Exclusive),
    ("AND", Gate::Parallel),
    ("OR", Gate::Inclusive),
];
