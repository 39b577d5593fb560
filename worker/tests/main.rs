//! Tests of `lockstep-worker`, in one binary.

mod stages;
mod engine;
mod flows;
