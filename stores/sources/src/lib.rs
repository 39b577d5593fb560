//! Reads snapshots from files and databases, and gives their columns types.

mod csv;
pub mod databases;
pub mod discover;
pub mod inputs;
pub mod postgres;
pub mod source;
pub mod text;
