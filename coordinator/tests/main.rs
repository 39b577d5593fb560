//! Tests of `lockstep-coordinator`, in one binary.
