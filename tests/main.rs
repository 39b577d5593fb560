//! End-to-end tests: the real binary against real servers, in one test binary.

mod cluster;
mod databases;
mod diff;
mod levels;
mod postgres;
mod run_command;
mod s3;
mod support;
mod warehouse;
