//! The integration tests, in one binary so that they link once. Run them with `scripts/test`.

mod access;
mod cli;
mod operating;
mod server;
mod store;
mod support;
