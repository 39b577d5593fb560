//! Tests of `lockstep-stores`, in one binary.

mod csv;
mod files;
mod parquet;
mod typing;
