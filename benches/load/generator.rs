//! A closed loop of clients, each with a connection of its own, that checks every reply.

use std::{
    cell::{Cell, RefCell},
    fmt,
    time::{Duration, Instant},
};

use axum::body::{Body, to_bytes};
use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::{Request, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const WARM_UP: Duration = Duration::from_secs(1);

pub struct Connection(http1::SendRequest<Body>);

impl Connection {
    pub async fn open(url: &str) -> Self {
        let stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Posts a body. The reply must be 2xx and hold `expected`.
    pub async fn post(
        &mut self,
        path: &str,
        header: Option<(&str, &str)>,
        body: String,
        expected: &str,
    ) -> Bytes {
        let request = Request::post(path).header("host", "127.0.0.1");
        let request = header.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        self.0.ready().await.unwrap();
        let (head, body) =
            self.0.send_request(request.body(body.into()).unwrap()).await.unwrap().into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await.unwrap();
        let text = str::from_utf8(&body).unwrap();
        assert!(head.status.is_success() && text.contains(expected), "{}: {text:.600}", head.status);
        body
    }

    /// Starts a run, and waits until it is at rest.
    pub async fn start(&mut self, body: String, expected: &str) -> Bytes {
        self.post("/runs?wait=60s", None, body, expected).await
    }
}

/// The id in a reply that shows a run.
pub fn run_id(reply: &[u8]) -> &str {
    str::from_utf8(reply).unwrap().split('"').nth(3).unwrap()
}

#[derive(Clone, Copy)]
pub enum Amount {
    /// After a warm-up.
    For(Duration),
    Count(u64),
}

/// Has `clients` clients, spread over `urls`, each do `work` again and again. It gets a number that never repeats.
pub async fn drive(
    urls: &[&str],
    clients: usize,
    amount: Amount,
    work: impl AsyncFn(&mut Connection, u64),
) -> Timings {
    let (from, until, count) = match amount {
        Amount::For(length) => (Instant::now() + WARM_UP, Some(Instant::now() + WARM_UP + length), u64::MAX),
        Amount::Count(count) => (Instant::now(), None, count),
    };
    let (begun, samples) = (Cell::new(0), RefCell::new(Vec::new()));
    let is_open = |at: Instant| until.is_none_or(|until| at < until);
    let client = async |url: &str| {
        let mut connection = Connection::open(url).await;
        while begun.get() < count && is_open(Instant::now()) {
            let began = Instant::now();
            work(&mut connection, begun.replace(begun.get() + 1)).await;
            let ended = Instant::now();
            samples.borrow_mut().extend((from <= ended && is_open(ended)).then_some(ended - began));
        }
    };
    urls.iter().cycle().take(clients).map(|url| client(url)).collect::<FuturesUnordered<_>>().count().await;
    Timings::new(samples.take(), until.unwrap_or_else(Instant::now) - from)
}

pub struct Timings {
    sorted: Vec<Duration>,
    pub length: Duration,
}

impl Timings {
    pub fn new(mut samples: Vec<Duration>, length: Duration) -> Self {
        samples.sort_unstable();
        Self { sorted: samples, length }
    }

    /// A second.
    pub fn rate(&self) -> f64 {
        self.sorted.len() as f64 / self.length.as_secs_f64()
    }

    pub fn percentile_ms(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() - 1) * percent / 100].as_secs_f64() * 1e3
    }
}

/// The cells "a second | p50 ms | p99 ms".
impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} | {:.1} | {:.1}", self.rate(), self.percentile_ms(50), self.percentile_ms(99))
    }
}
