//! Reads PostgreSQL over binary COPY. The PostgreSQL warehouse builds on the public modules.

pub mod catalog;
pub mod connection;
pub mod decode;
pub mod extract;
mod job;
mod rewrites;
mod settings;
mod source;
pub mod sql;
mod tls;

pub(crate) use source::{extract_requests, key_of, list_tables};
pub(crate) use sql::quoted;
