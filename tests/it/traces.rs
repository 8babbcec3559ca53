//! Spans, as a collector on loopback gets them.

use std::sync::Arc;

use axum::{Json, Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{
    database::{Database, on_both_stores},
    mock::{Mock, Received},
    server::Server,
    until_some,
};

const TRACE: &str = "a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1";
const CALLER: &str = "b2b2b2b2b2b2b2b2";
const CARD: &str = "made-up-card-7731";
const ORDER: &str = "
name: order
sensitive: [card]
pipeline:
  - {task: charge, name: Charge, params: {card: '${ card }'}, retry: {attempts: 2, delay: 1ms}}
  - {task: approve, name: Pause, depends: charge}
";
const QUICK: &str = "{name: quick, pipeline: [{task: fail, name: Fail, params: {Code: refused}}]}";

#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<Span>>>);

impl Spans {
    fn add(&self, request: ExportTraceServiceRequest) {
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
    }

    async fn until(&self, count: usize) -> Vec<Span> {
        until_some("spans", async || Some(self.0.lock().clone()).filter(|all| all.len() >= count)).await
    }
}

#[tonic::async_trait]
impl TraceService for Spans {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        self.add(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

/// Takes both HTTP and gRPC. Gives its URL.
async fn collector() -> (String, Spans, AbortOnDropHandle<std::io::Result<()>>) {
    let (listener, spans) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Spans::default());
    let (url, over_http) = (format!("http://{}", listener.local_addr().unwrap()), spans.clone());
    let receive = async move |body: Bytes| over_http.add(Message::decode(body).unwrap());
    let router = Router::new()
        .route("/v1/traces", post(receive))
        .fallback_service(TraceServiceServer::new(spans.clone()));
    (url, spans, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())))
}

async fn exporting(database: &Database, url: &str, protocol: &str) -> Server {
    let key = "5e".repeat(32);
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_BSP_SCHEDULE_DELAY", "20"),
        ("WEIR_SECRET_KEY", key.as_str()),
    ];
    Server::start_with(database, &variables).await
}

async fn start(server: &Server, pipeline: &str, flags: &str) -> String {
    let request =
        server.request("POST", "/runs").header("traceparent", &format!("00-{TRACE}-{CALLER}-{flags}"));
    request.body(json!({"pipeline": pipeline, "input": {"card": CARD}})).send().await.id()
}

async fn a_run_is_one_trace_across_a_restart(database: &Database) {
    let (url, spans, _collector) = collector().await;
    let mut server = exporting(database, &url, "http/protobuf").await;
    let charge = Mock::start(async |call: Received| match call.body["attempt"].as_u64() {
        Some(1) => {
            Json(json!({"status": "failure", "error": {"code": format!("bad {CARD}"), "message": CARD}}))
        }
        _ => Json(json!({"status": "success"})),
    })
    .await;
    server.put("/components/Charge", json!({"url": charge.url()})).await.expect(201);
    server.publish(ORDER).await;
    let id = start(&server, "order", "01").await;
    spans.until(2).await;
    server.restart().await;
    server.post(&format!("/runs/{id}/resume"), json!({})).await.ok();

    let all = spans.until(4).await;
    assert_eq!(
        all.iter().map(|span| &span.name).collect::<Vec<_>>(),
        ["charge", "charge", "approve", "order"]
    );
    let (run, attempts) = all.split_last().unwrap();
    assert!(all.iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    assert_eq!(hex::encode(&run.parent_span_id), CALLER);
    for attempt in attempts {
        assert_eq!(attempt.parent_span_id, run.span_id);
        assert!(run.start_time_unix_nano <= attempt.start_time_unix_nano);
        assert!(attempt.end_time_unix_nano <= run.end_time_unix_nano);
    }
    for (call, span) in charge.until_received(2).await.iter().zip(attempts) {
        assert_eq!(call.headers["traceparent"], format!("00-{TRACE}-{}-01", hex::encode(&span.span_id)));
    }
    assert_ne!(attempts[0].span_id, attempts[1].span_id);
    assert_eq!(attempts[0].status.as_ref().unwrap().message, "bad ***");
    assert!(!format!("{all:?}").contains(CARD));
}

on_both_stores!(a_run_is_one_trace_across_a_restart);

#[tokio::test]
async fn grpc_gets_sampled_runs_and_a_retry_has_a_span_of_its_own() {
    let ((url, spans, _collector), database) = (collector().await, Database::sqlite());
    let server = exporting(&database, &url, "grpc").await;
    server.publish(QUICK).await;
    start(&server, "quick", "00").await;
    let id = server.begin("quick", json!({})).await;
    server.post(&format!("/runs/{id}/retry"), json!({})).await.ok();
    let all = spans.until(4).await;
    assert_eq!(all.iter().map(|span| &span.name).collect::<Vec<_>>(), ["fail", "quick", "fail", "quick"]);
    assert!(all.iter().all(|span| span.trace_id == all[0].trace_id && hex::encode(&span.trace_id) != TRACE));
    assert!(all[1].parent_span_id.is_empty());
    assert_eq!((&all[2].parent_span_id, &all[3].parent_span_id), (&all[3].span_id, &all[1].span_id));
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_nothing_up() {
    let (silent, database) = (Mock::start(|_| std::future::pending::<()>()).await, Database::sqlite());
    let mut server = exporting(&database, silent.url(), "http/json").await;
    server.publish(QUICK).await;
    start(&server, "quick", "01").await;
    let sent = silent.until_received(1).await.remove(0).body;
    assert_eq!(sent["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"], TRACE);
    server.until_status(&start(&server, "quick", "01").await, "failure").await;
    assert!(server.terminate().await.success());
}
