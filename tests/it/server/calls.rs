//! What `Http` and webhooks keep of a reply, and what they send next.

use axum::{Json, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    database::{Database, on_both_stores},
    mock::Mock,
    server::Server,
};

on_both_stores!(only_its_task_shows_a_refusals_details, a_webhook_id_changes_once_the_receiver_has_answered);

const SECRET: &str = "p&ss word";

const BOOKING: &str = "
name: booking
listeners: [{on: [task_ended], name: Hear, params: {entry: '${ entry }', error: '${ run.error }'}}]
pipeline:
  - task: book
    name: Http
    params:
      Url: ${ url }
      Headers: {Content-Type: application/x-www-form-urlencoded}
      Body: {password: '${ secrets.PASS }'}
";

async fn with_a_key(database: &Database) -> Server {
    Server::start_with(database, &[("WEIR_SECRET_KEY", &"ab".repeat(32))]).await
}

async fn only_its_task_shows_a_refusals_details(database: &Database) {
    let mut server = with_a_key(database).await;
    let site =
        Mock::start(async |call| (StatusCode::CONFLICT, Json(json!({"form": call.body, SECRET: 1})))).await;
    let listener = Mock::start(async |_| Json(json!({"status": "success"}))).await;
    server.put("/components/Hear", json!({"url": listener.url()})).await.ok();
    server.put("/secrets/PASS", json!({"value": SECRET})).await.ok();
    server.publish(BOOKING).await;
    let id = server.begin("booking", json!({"url": site.url()})).await;
    server.until_status(&id, "failure").await;
    assert_eq!(site.received()[0].body, "password=p%26ss+word");

    server.restart().await;
    let run = server.run(&id).await;
    let details = json!({"Status": 409, "Body": {"form": "password=***", "***": 1}});
    assert_eq!(run["tasks"]["book"]["error"]["details"], details);
    let heard: Value = listener.until_received(1).await.into_iter().map(|call| call.body).collect();
    let history = server.list(&format!("/runs/{id}/history")).await;
    for shown in [run["error"].clone(), server.list("/runs").await.into(), history.into(), heard] {
        let shown = shown.to_string();
        assert!(shown.contains("http_409") && !shown.contains("details"), "{shown}");
    }
}

async fn a_webhook_id_changes_once_the_receiver_has_answered(database: &Database) {
    let mut server = with_a_key(database).await;
    let hook = Mock::start(async |call| match call.body["attempt"].as_u64().unwrap() {
        1 | 3 => StatusCode::BAD_GATEWAY.into_response(),
        2 => {
            Json(json!({"status": "failure", "error": {"code": "http_502", "details": "x"}})).into_response()
        }
        4 => Json(json!({"status": "blocked"})).into_response(),
        5 => Json(json!({"status": "failure", "retry": false})).into_response(),
        _ => Json(json!({"status": "success"})).into_response(),
    })
    .await;
    server.put("/components/Review", json!({"url": hook.url(), "secret": "a passphrase"})).await.ok();
    server.publish("{name: p, pipeline: [{task: a, name: Review, retry: {attempts: 4, delay: 1ms}}]}").await;
    let id = server.begin("p", json!({})).await;
    server.until_status(&id, "blocked").await;
    server.restart().await;
    server.post(&format!("/runs/{id}/resume"), json!({})).await.ok();
    server.until_status(&id, "failure").await;
    server.post(&format!("/runs/{id}/retry"), json!({})).await.ok();

    let calls = hook.until_received(6).await;
    let first_use = |header: &str| -> Vec<_> {
        let values: Vec<_> = calls[..6].iter().map(|call| &call.headers[header]).collect();
        values.iter().map(|value| values.iter().position(|other| other == value).unwrap()).collect()
    };
    assert_eq!(first_use("webhook-id"), [0, 0, 2, 2, 4, 5]);
    assert_eq!(first_use("idempotency-key"), [0; 6]);
}
