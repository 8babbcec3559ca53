//! A whole server, for `weir serve` and for programs that embed one.

use std::{io, pin::pin};

use anyhow::{Context, Result, ensure};
use axum::serve::Listener;
use futures_util::FutureExt;
use secrecy::ExposeSecret;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    api::{connection::Connections, grpc, rest, tls},
    client::worker::Worker,
    console,
    model::settings::Settings,
    service::Service,
    store,
};

/// Connections that may wait to be accepted, as when every worker returns after a restart.
const BACKLOG: u32 = 4096;

pub struct Server {
    listener: TcpListener,
    service: Service,
    connections: Connections,
    hosted: JoinSet<()>,
    stopping: CancellationToken,
}

impl Server {
    /// Binds the port, opens the database and takes up the runs that are due.
    pub async fn start(mut settings: Settings) -> Result<Self> {
        ensure!(
            settings.token.is_some() || settings.open || settings.listen.ip().to_canonical().is_loopback(),
            "{} is not a loopback address, and without a token anyone who reaches it could run anything; \
             set WEIR_TOKEN, or WEIR_OPEN=true if the network is trusted",
            settings.listen
        );
        let tls = tls::acceptor(&settings.tls)?;
        // The port comes first: holding it shows that an earlier server at this address is gone.
        let listener = bind(&settings).with_context(|| format!("cannot listen on {}", settings.listen))?;
        settings.listen = listener.local_addr()?;
        let store = store::open(settings.database.expose_secret()).await?;
        let service = Service::start(settings, store).await?;
        let pages_and_rest = rest::router(&service)?.merge(console::router(&service));
        let connections = Connections::new(service.clone(), pages_and_rest, grpc::router(&service)?, tls);
        Ok(Self {
            listener,
            service,
            connections,
            hosted: JoinSet::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Every operation of the API, with no network in between.
    pub fn service(&self) -> &Service {
        &self.service
    }

    pub fn url(&self) -> String {
        let settings = self.service.settings();
        format!("{}://{}", settings.scheme(), settings.listen)
    }

    /// Runs a worker's components inside this process. They serve the whole cluster, as any worker's do.
    pub fn host(&mut self, worker: Worker) {
        let itself = ("this process".to_owned(), grpc::in_process(self.service.clone()));
        let work = worker.work_for(vec![itself], self.stopping.clone().cancelled_owned());
        self.hosted.spawn(work.map(|ended| {
            ended.unwrap_or_else(
                |error| tracing::error!(%error, "the components in this process cannot be served"),
            )
        }));
    }

    /// Serves until `shutdown` completes, then hands its runs over and closes every connection.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) {
        let Self { mut listener, service, connections, hosted, stopping } = self;
        // Callers that arrive while the service stops are told so, and workers still deliver outcomes.
        let mut stopped = pin!(async {
            shutdown.await;
            stopping.cancel();
            timeout(service.settings().drain.0, hosted.join_all()).await.ok();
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
    }
}

fn bind(settings: &Settings) -> io::Result<TcpListener> {
    let socket = if settings.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(settings.listen)?;
    socket.listen(BACKLOG)
}
