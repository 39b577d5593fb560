//! What a run is made of, as plain data: the logical graph, its levels and its stages.
//!
//! Every other crate builds on this one, so it stays free of Arrow and Tokio.

mod choice;
mod error;
mod graph;
mod levels;
mod names;
mod options;
mod stage;
mod tables;
mod validate;

pub use choice::*;
pub use error::*;
pub use graph::*;
pub use levels::*;
pub use names::*;
pub use options::*;
pub use stage::*;
pub use tables::*;
pub use validate::*;
