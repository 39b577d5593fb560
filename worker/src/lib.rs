//! Runs stages on DataFusion.

pub mod engine;
pub mod flows;
pub mod service;
pub mod sql;
pub mod stages;
mod sums;
