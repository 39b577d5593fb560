//! Tests of `lockstep-sources`, in one binary.

mod csv;
mod files;
mod parquet;
mod staging;
mod typing;
