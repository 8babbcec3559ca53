//! One stream to one server, and the dialling of it.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming, transport::Endpoint};

use crate::{
    client::Credentials,
    model::{
        Code, Error, Outcome, Result,
        proto::{self, ServerMessage, WorkerMessage, workers_client::WorkersClient},
    },
};

const FIRST_DELAY: Duration = Duration::from_millis(50);
/// Short, because a worker must find a restarted server within the grace period.
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const WELCOME_TIMEOUT: Duration = Duration::from_secs(10);

/// Tries each server in turn, ever more slowly.
pub struct Dialer {
    endpoints: Vec<Endpoint>,
    current: usize,
    delay: Duration,
    credentials: Credentials,
    hello: proto::Hello,
}

impl Dialer {
    pub fn new(urls: &[String], credentials: Credentials, hello: proto::Hello) -> Result<Self> {
        if urls.is_empty() {
            return Err(Code::InvalidRequest.because("a worker needs the URL of a server"));
        }
        let endpoints = urls.iter().map(|url| credentials.endpoint(url)).collect::<Result<_>>()?;
        // Workers with the same list spread over its servers.
        Ok(Self {
            endpoints,
            current: fastrand::usize(..urls.len()),
            delay: Duration::ZERO,
            credentials,
            hello,
        })
    }

    /// The server that was dialled last.
    pub fn url(&self) -> String {
        self.endpoints[self.current].uri().to_string()
    }

    pub fn dial(&mut self, holding: Vec<Bytes>, draining: bool) -> BoxFuture<'static, Result<Link>> {
        self.current = (self.current + 1) % self.endpoints.len();
        let delay = self.delay.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.delay = (self.delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);

        let hello = proto::Hello { holding, ..self.hello.clone() };
        let greeting = WorkerMessage { hello: Some(hello), draining, ..WorkerMessage::default() };
        let open = Link::open(self.endpoints[self.current].clone(), self.credentials.clone(), greeting);
        async move {
            sleep(delay).await;
            let silent = |_| Code::Unavailable.because("the server does not answer");
            timeout(WELCOME_TIMEOUT, open).await.map_err(silent)?
        }
        .boxed()
    }

    pub fn reset_delay(&mut self) {
        self.delay = FIRST_DELAY;
    }
}

/// A stream on which the server has welcomed the worker.
pub struct Link {
    /// No later than when the server heard the hello.
    pub greeted_at: Instant,
    pub grace: Duration,
    outcome_bytes: u64,
    /// The orders that came with the welcome.
    first_orders: Option<Vec<proto::Order>>,
    up: mpsc::UnboundedSender<WorkerMessage>,
    down: Streaming<ServerMessage>,
}

impl Link {
    async fn open(endpoint: Endpoint, credentials: Credentials, greeting: WorkerMessage) -> Result<Self> {
        let channel = endpoint.connect().await.map_err(|error| Status::from_error(error.into()))?;
        // The server's own limits bound what it sends.
        let mut stub =
            WorkersClient::with_interceptor(channel, credentials).max_decoding_message_size(usize::MAX);
        let (up, outgoing) = mpsc::unbounded_channel();
        up.send(greeting).expect("the receiver is in scope");
        let greeted_at = Instant::now();
        let mut down = stub.connect(UnboundedReceiverStream::new(outgoing)).await?.into_inner();

        let ServerMessage { welcome, orders } = down.message().await?.ok_or_else(ended)?;
        let welcome = welcome.ok_or_else(|| Code::Internal.because("the server sent no welcome"))?;
        let (grace, outcome_bytes) = (welcome.grace()?, welcome.outcome_bytes);
        Ok(Self { greeted_at, grace, outcome_bytes, first_orders: Some(orders), up, down })
    }

    /// The next batch of orders. Safe to drop.
    pub async fn receive(&mut self) -> Result<Vec<proto::Order>> {
        match self.first_orders.take() {
            Some(orders) => Ok(orders),
            None => Ok(self.down.message().await?.ok_or_else(ended)?.orders),
        }
    }

    pub fn send(&self, message: WorkerMessage) {
        // If the stream has broken, `receive` says so.
        self.up.send(message).ok();
    }

    pub fn report(&self, mut reports: Vec<proto::Report>) {
        // An outcome too large for a message would break the stream on every delivery.
        for outcome in reports.iter_mut().filter_map(|report| report.outcome.as_mut()) {
            if let Err(failure) = outcome.check_size(self.outcome_bytes) {
                *outcome = Outcome::from(failure).into();
            }
        }
        for reports in proto::batches(reports) {
            self.send(WorkerMessage { reports, ..WorkerMessage::default() });
        }
    }
}

fn ended() -> Error {
    Code::Unavailable.because("the server ended the stream")
}
