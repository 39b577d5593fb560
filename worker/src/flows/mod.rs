//! Flows: the library of operators, and what turns a graph of them into DataFusion queries.
//!
//! An operator is its definition in `lockstep_plan::Op`, and a function from its inputs to a
//! logical plan. Everything else here is the same for all operators.

mod algebra;
mod analysis;
mod build;
mod call;
mod catalogue;
mod codec;
mod column_list;
mod distributed;
mod erased;
mod errors;
mod expression;
mod graph;
mod lineage;
mod links;
mod meter;
mod operators;
mod query;
mod relation;
mod scan;
mod session;
mod step;
mod write;

pub(crate) use self::analysis::{FlowAnalysis, Outline};
pub(crate) use self::build::SavedOutput;
pub(crate) use self::catalogue::{Destination, Site};
pub(crate) use self::graph::{FlowGraph, TargetTable, port_named};
pub(crate) use self::lineage::{fact_stream_columns, stream_columns};
pub(crate) use self::links::KeyTrail;
pub(crate) use self::query::FlowQuery;
pub(crate) use self::step::FlowStep;
