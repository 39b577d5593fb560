//! Flows: the library of operators, and what turns a graph of them into DataFusion queries.
//!
//! An operator is an entry of the [`catalogue`]: its settings as data, and a function from its
//! inputs to a logical plan. Everything else here is the same for all operators.

mod build;
mod call;
pub mod catalogue;
mod codec;
mod date_patterns;
mod errors;
mod expression;
mod functions;
mod graph;
mod meter;
mod operators;
mod query;
mod relations;
mod rows;
mod scan;
mod survey;
mod types;
mod write;

pub(crate) use self::build::Saved;
pub(crate) use self::catalogue::{Destination, Site};
pub(crate) use self::functions::Strict;
pub(crate) use self::graph::{Graph, Step, Table, port_named};
pub(crate) use self::query::{Query, equip};
pub(crate) use self::survey::{Outline, Survey};
pub(crate) use self::types::{resolve_part, resolve_plan};
