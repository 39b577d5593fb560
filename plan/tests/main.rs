//! Tests of `lockstep-plan`, in one binary.
