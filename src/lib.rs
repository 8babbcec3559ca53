//! weir runs pipelines, rule trees, state machines and saga flows durably.
//!
//! With `default-features = false` this crate is only the client and the worker SDK.

pub mod model;
#[cfg(feature = "server")]
pub mod store;
