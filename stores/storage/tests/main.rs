//! Tests of `lockstep-storage`, in one binary.

mod batches;
mod snappy;
