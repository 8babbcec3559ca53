//! The integration tests, in one binary so that they link once. Run them with `scripts/test`.

mod server;
mod store;
mod support;
