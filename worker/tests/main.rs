//! Tests of `lockstep-worker`, in one binary.
