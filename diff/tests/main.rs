//! Tests of `lockstep-diff`, in one binary.

mod agreement;
mod duplicates;
mod harness;
mod hashes;
mod random;
mod text;
mod values;
mod window;
