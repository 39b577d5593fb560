//! Tests of `lockstep-formats`, in one binary.
