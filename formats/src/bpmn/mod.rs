//! The conceptual model as BPMN 2.0 XML.
//!
//! Annotations go where every tool shows and keeps them: in `documentation` and in text annotations.

mod read;
mod write;

pub use read::read_bpmn;
pub use write::write_bpmn;

use crate::conceptual::{EventType, Gateway};

const EVENT_TYPES: [(&str, EventType); 5] = [
    ("startEvent", EventType::Start),
    ("intermediateCatchEvent", EventType::Catch),
    ("intermediateThrowEvent", EventType::Throw),
    ("boundaryEvent", EventType::Boundary),
    ("endEvent", EventType::End),
];

const GATEWAYS: [(&str, Gateway); 5] = [
    ("exclusiveGateway", Gateway::Exclusive),
    ("parallelGateway", Gateway::Parallel),
    ("inclusiveGateway", Gateway::Inclusive),
    ("complexGateway", Gateway::Other),
    ("eventBasedGateway", Gateway::Other),
];
