//! Reads sources; reads and commits warehouses.

mod csv;
mod damage;
pub mod databases;
mod delta;
pub mod discover;
pub mod events;
pub mod inputs;
mod int96;
pub mod output;
mod parallel;
pub mod parts;
mod postgres;
pub mod source;
pub mod storage;
mod text;
pub mod warehouse;
