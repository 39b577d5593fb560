//! Tests of `lockstep-plan`, in one binary.

mod endpoint;
mod error;
mod graph;
mod levels;
