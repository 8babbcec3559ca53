//! The vocabulary that every other module shares: ids, values, requests and views.

mod access;
mod actor;
mod audit;
mod component;
pub mod duration;
mod error;
mod history;
mod id;
pub mod json;
mod limits;
mod members;
mod name;
mod open_enum;
mod outcome;
mod pipeline;
pub mod proto;
mod request;
mod run;
mod schedule;
#[cfg(feature = "server")]
pub mod settings;
mod shared_limit;
mod time;
mod trace;
mod workspace;

pub use access::*;
pub use actor::*;
pub use audit::*;
pub use component::*;
pub use error::*;
pub use history::*;
pub use id::*;
pub use json::{Data, Map, Value};
pub use limits::*;
pub use members::*;
pub use name::*;
pub use outcome::*;
pub use pipeline::*;
pub use request::*;
pub use run::*;
pub use schedule::*;
pub use shared_limit::*;
pub use time::*;
pub use trace::*;
pub use workspace::*;
