//! Runs stages on DataFusion.

pub mod engine;
pub mod sql;
pub mod stages;
