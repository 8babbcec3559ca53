//! HTTP/1 and HTTP/2 connections, each request going to REST or gRPC by its content type.

use std::{
    future::pending,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use axum::{
    Router,
    http::{Request, Version, header::CONTENT_TYPE},
};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::Service;

use super::linger::Lingering;

/// It also ends idle HTTP/1 connections, so it is above the minute for which load balancers reuse them.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 8 << 20;
/// Each caller that waits for a run takes one, and a gRPC client has a single connection.
const STREAMS_PER_CONNECTION: u32 = 4096;
/// How long a closing connection has to finish its replies.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connections {
    rest: Router,
    grpc: Router,
    http: Builder<TokioExecutor>,
    open: TaskTracker,
    closing: CancellationToken,
}

impl Connections {
    pub fn new(rest: Router, grpc: Router) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            // Callers may give up on all of their calls at once.
            .max_pending_accept_reset_streams(STREAMS_PER_CONNECTION as usize);
        Self { rest, grpc, http, open: TaskTracker::new(), closing: CancellationToken::new() }
    }

    pub fn serve(&self, stream: TcpStream) {
        let (rest, grpc, http) = (self.rest.clone(), self.grpc.clone(), self.http.clone());
        // A token of its own, since every poll locks it.
        let closing = self.closing.child_token();
        self.open.spawn(async move {
            // It fails only on a socket that has closed already.
            stream.set_nodelay(true).ok();
            let used = AtomicBool::new(false);
            let route = service_fn(|request: Request<Incoming>| {
                used.store(true, Ordering::Relaxed);
                let router = if is_grpc(&request) { &grpc } else { &rest };
                router.clone().call(request.map(Lingering::new))
            });
            // hyper's header timeout starts only once the first bytes have shown it HTTP/1.
            let never_used = async {
                sleep(HEADER_TIMEOUT).await;
                if used.load(Ordering::Relaxed) {
                    pending().await
                }
            };
            let mut connection = pin!(http.serve_connection(TokioIo::new(stream), route));
            tokio::select! {
                biased;
                ended = &mut connection => {
                    return ended.unwrap_or_else(|error| tracing::debug!(%error, "a connection broke"));
                }
                () = closing.cancelled() => {}
                () = never_used => {}
            }
            connection.as_mut().graceful_shutdown();
            timeout(CLOSE_TIMEOUT, connection).await.ok();
        });
    }

    pub async fn close(self) {
        self.closing.cancel();
        self.open.close();
        self.open.wait().await;
    }
}

fn is_grpc(request: &Request<Incoming>) -> bool {
    request.version() == Version::HTTP_2
        && request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}
