//! Databases as sources, and the commands that need no plan.

mod mysql;
mod mysql_setups;
mod postgres;
mod postgres_setups;
mod references;
mod reloads;
pub mod sqlite;
mod unplanned;

use serde_json::Value;

use crate::support::Sandbox;

/// The first row of a query of the folder `warehouse`.
#[track_caller]
fn stored(sandbox: &Sandbox, sql: &str) -> Value {
    sandbox.json(&["query", "warehouse", sql])["rows"][0].clone()
}
