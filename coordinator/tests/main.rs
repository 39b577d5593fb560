//! Tests of `lockstep-coordinator`, in one binary. The state stores are tested end to end, where
//! there is an etcd.

mod bench;
mod fixtures;
mod messages;
mod optimising;
#[path = "../../formats/tests/random_plan.rs"]
mod random_plan;
mod schedules;
mod scheduling;
mod simulation;
mod stored;
