//! Tests of `lockstep-coordinator`, in one binary. The state stores are tested end to end, where
//! there is an etcd.

mod fixtures;
mod messages;
#[path = "../../formats/tests/random_plan.rs"]
mod random_plan;
mod scheduling;
mod simulation;
