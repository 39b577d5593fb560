//! The conceptual model as BPMN 2.0 XML.
//!
//! Annotations go where every tool shows and keeps them: in `documentation` and in text annotations.

mod read;
mod write;

pub use read::read_bpmn;
pub use write::write_bpmn;

use crate::conceptual::{Gate, Moment};

const MOMENTS: [(&str, Moment); 5] = [
    ("startEvent", Moment::Start),
    ("intermediateCatchEvent", Moment::Catch),
    ("intermediateThrowEvent", Moment::Throw),
    ("boundaryEvent", Moment::Boundary),
    ("endEvent", Moment::End),
];

const GATES: [(&str, Gate); 5] = [
    ("exclusiveGateway", Gate::Exclusive),
    ("parallelGateway", Gate::Parallel),
    ("inclusiveGateway", Gate::Inclusive),
    ("complexGateway", Gate::Other),
    ("eventBasedGateway", Gate::Other),
];
