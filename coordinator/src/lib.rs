//! Compiles plans into stages and schedules them on workers. It never touches table data.
//!
//! The [`scheduler`] decides, a [`state`] store keeps what it decided, and only then does the
//! leader act on it.

mod compile;
mod leader;
mod observe;
pub mod scheduler;
mod service;
pub mod state;

pub use leader::Coordinator;
pub use service::{Access, Redact};
