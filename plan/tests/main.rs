//! Tests of `lockstep-plan`, in one binary.

mod endpoint;
mod graph;
mod levels;
