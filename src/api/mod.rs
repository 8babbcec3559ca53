//! REST and gRPC on one port. Both only translate to and from the [`Service`].

mod connection;
mod gate;
mod grpc;
mod linger;
mod rest;
mod server;
mod tls;

pub use server::Server;

use crate::{
    model::{Code, Error},
    service::Service,
};

/// A limit on the size of a request, and the setting that it comes from.
#[derive(Clone, Copy, Debug)]
struct SizeLimit {
    setting: &'static str,
    bytes: usize,
}

impl SizeLimit {
    fn request(service: &Service) -> Self {
        Self { setting: "limits.request_bytes", bytes: service.settings().limits.request_bytes }
    }

    fn definition(service: &Service) -> Self {
        Self { setting: "limits.definition_bytes", bytes: service.settings().limits.definition_bytes }
    }

    fn check(self, size: u64) -> Result<(), Error> {
        let Self { setting, bytes } = self;
        if size <= bytes as u64 {
            return Ok(());
        }
        Err(Code::LimitExceeded
            .because(format!("the request has at least {size} bytes, and {setting} is {bytes}")))
    }
}
