//! Tests of `lockstep-plan`, in one binary.

mod graph;
mod levels;
