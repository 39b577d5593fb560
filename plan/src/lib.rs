//! What a run is made of, as plain data: the logical graph, its levels and its stages.
//!
//! Every other crate builds on this one, so it stays free of Arrow and Tokio.

mod about;
mod choice;
mod endpoint;
mod error;
mod flow;
mod graph;
mod handle;
mod levels;
mod names;
mod nesting;
mod objective;
mod options;
pub mod range;
mod setting;
mod stage;
mod tables;
mod validate;

pub use about::*;
pub use choice::*;
pub use endpoint::*;
pub use error::*;
pub use flow::*;
pub use graph::*;
pub use handle::*;
pub use levels::*;
pub use names::*;
pub use nesting::*;
pub use objective::*;
pub use options::*;
pub use setting::*;
pub use stage::*;
pub use tables::*;
pub use validate::*;
