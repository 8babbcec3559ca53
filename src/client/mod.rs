//! The Rust client and the worker SDK. Both speak gRPC, and build without the `server` feature.

mod credentials;
mod orchestrator;
pub mod worker;

pub use credentials::Credentials;
pub use orchestrator::Client;
