//! weir runs pipelines, rule trees, state machines and saga flows durably.
//!
//! With `default-features = false` this crate is only the client and the worker SDK.

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod builtins;
#[cfg(feature = "server")]
mod calls;
#[cfg(feature = "server")]
mod catalogue;
#[cfg(feature = "server")]
pub mod cli;
pub mod client;
#[cfg(feature = "server")]
mod console;
#[cfg(feature = "server")]
pub mod definition;
#[cfg(feature = "server")]
mod engine;
#[cfg(feature = "server")]
mod expr;
pub mod model;
#[cfg(feature = "server")]
mod oidc;
#[cfg(feature = "server")]
mod platform;
#[cfg(feature = "server")]
mod runtime;
#[cfg(all(test, feature = "server"))]
mod seeds;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
pub mod service;
#[cfg(all(test, feature = "server"))]
mod simulator;
#[cfg(feature = "server")]
pub mod store;

#[cfg(feature = "server")]
pub use server::Server;
