//! A web server on loopback, for webhooks and `Http` tasks to call.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, Uri},
    response::IntoResponse,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::until_some;

#[derive(Clone, Debug)]
pub struct Received {
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    /// A string, if it is not JSON. For a webhook, the task.
    pub body: Value,
}

pub struct Mock {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Mock {
    /// `answer` gives anything that axum can send, such as `Json(outcome)` or a status.
    pub async fn start<Answer>(answer: impl Fn(Received) -> Answer + Clone + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output: IntoResponse> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::<Mutex<Vec<_>>>::default();
        let record = received.clone();
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap, text: String| {
            let body = serde_json::from_str(&text).unwrap_or(text.into());
            let request = Received { path: uri.to_string(), headers, body };
            record.lock().push(request.clone());
            let answer = answer(request);
            async move { answer.await.into_response() }
        });
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, received, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().clone()
    }

    /// Waits for at least `count` requests, and gives all so far.
    pub async fn until_received(&self, count: usize) -> Vec<Received> {
        let what = format!("{count} requests to the mock");
        until_some(&what, async || Some(self.received()).filter(|all| all.len() >= count)).await
    }
}
