//! Tests of `lockstep-worker`, in one binary.

mod engine;
mod flows;
mod stages;
