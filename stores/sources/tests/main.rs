//! Tests of `lockstep-sources`, in one binary.

mod csv;
mod files;
mod parquet;
mod shapes;
mod staging;
mod typing;
