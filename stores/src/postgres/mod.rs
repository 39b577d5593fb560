//! PostgreSQL, as a source and as a warehouse, over binary COPY.

mod catalog;
mod connection;
mod decode;
mod extract;
mod job;
mod rewrites;
mod settings;
mod source;
mod sql;
mod tls;
mod warehouse;

pub(crate) use source::{extract_requests, key_of, list_tables};
pub(crate) use sql::quoted;
pub(crate) use warehouse::{EventTable, PostgresWarehouse};
