//! Reads sources; reads and commits warehouses.

pub mod storage;
