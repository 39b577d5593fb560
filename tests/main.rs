//! End-to-end tests: the real binary against real servers, in one test binary.
