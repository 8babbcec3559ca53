//! A scope for tests.
