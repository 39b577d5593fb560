//! The conceptual model as XPDL. Versions 2.0 to 2.2 are read, and 2.1 is written.
//!
//! Annotations go in an element's description and in annotation artifacts.

mod read;
mod write;

pub use read::read_xpdl;
pub use write::write_xpdl;

use crate::conceptual::Gateway;

/// The words of 2.1 and later, and then those of 2.0.
const GATEWAYS: [(&str, Gateway); 7] = [
    ("Exclusive", Gateway::Exclusive),
    ("Parallel", Gateway::Parallel),
    ("Inclusive", Gateway::Inclusive),
    ("Complex", Gateway::Other),
    ("XOR", Gateway::Exclusive),
    ("AND", Gateway::Parallel),
    ("OR", Gateway::Inclusive),
];
