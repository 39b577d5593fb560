//! Tests of `lockstep-diff`, in one binary.

mod agreement;
mod duplicates;
mod harness;
mod hashes;
mod random;
mod values;
mod window;
