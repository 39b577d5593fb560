//! Tests of `lockstep-diff`, in one binary.
