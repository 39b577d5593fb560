//! Tests of `lockstep-stores`, in one binary.
