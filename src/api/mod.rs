//! REST and gRPC on one port. Both only translate to and from the [`Service`].

mod connection;
mod grpc;
mod linger;
mod rest;

use std::{io, pin::pin};

use axum::serve::Listener;
use tokio::net::TcpListener;

use self::connection::Connections;
use crate::{
    model::{Code, Error},
    service::Service,
};

/// Serves until `shutdown` completes, then shuts the service down and closes every connection.
pub async fn serve(
    mut listener: TcpListener,
    service: Service,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let connections = Connections::new(rest::router(&service)?, grpc::router(&service)?);
    // Callers that arrive while the service stops are told so, and workers still deliver outcomes.
    let mut stopped = pin!(async {
        shutdown.await;
        service.shut_down().await;
    });
    loop {
        tokio::select! {
            () = &mut stopped => break,
            // Unlike tokio's own, this `accept` waits out errors such as having no descriptor left.
            (stream, _) = Listener::accept(&mut listener) => connections.serve(stream),
        }
    }
    drop(listener);
    connections.close().await;
    Ok(())
}

/// The token of an `Authorization` header.
fn bearer(authorization: &[u8]) -> Option<&str> {
    let (scheme, token) = str::from_utf8(authorization).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_scheme_gives_a_token() {
        assert_eq!(bearer(b"Bearer abc"), Some("abc"));
        assert_eq!(bearer(b"bearer  abc "), Some("abc"));
        assert_eq!([bearer(b"Basic abc"), bearer(b"abc"), bearer(b"Bearer \xff")], [None; 3]);
    }
}
