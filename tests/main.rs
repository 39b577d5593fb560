//! End-to-end tests: the real binary against real servers, in one test binary.

mod levels;
mod support;
