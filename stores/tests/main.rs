//! Tests of `lockstep-stores`, in one binary.

mod csv;
mod events;
mod files;
mod parquet;
mod typing;
