//! Flows from the command line. `worker/tests/flows` has the cases of single operators.

mod commands;
mod daily_revenue;
pub mod dimensions;
mod events;
mod files;
mod sql;
