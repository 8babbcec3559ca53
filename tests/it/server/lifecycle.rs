//! Starting and stopping.

use std::sync::Arc;

use axum::Json;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{GATE, JOB};
use crate::support::{
    database::{Database, on_both_stores},
    mock::Mock,
    server::Server,
    until,
    worker::{Crew, Desk},
};

on_both_stores!(a_stopping_server_waits_for_its_calls, a_stopping_server_leaves_a_workers_task_with_it);

async fn a_stopping_server_waits_for_its_calls(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_DRAIN", "10m")]).await;
    let go_ahead = Arc::new(Semaphore::new(0));
    let held = go_ahead.clone();
    let hook = Mock::start(move |_| {
        let held = held.clone();
        async move { held.acquire().await.map(|_| Json(json!({"status": "success"}))).unwrap() }
    })
    .await;
    server.put("/components/Work", json!({"url": hook.url()})).await.ok();
    server.publish(JOB).await;
    let waiting =
        tokio::spawn(server.request("POST", "/runs?wait=1h").body(json!({"pipeline": "job"})).send());
    hook.until_received(1).await;

    server.process.signal("TERM");
    until("it to stop being ready", async || server.get("/readyz").await.status == 503).await;
    server.get("/healthz").await.expect(200);
    let refusal = server.post("/runs", json!({"pipeline": "job"})).await;
    assert!(refusal.headers.contains_key("retry-after"));
    refusal.refused(503, "unavailable");
    go_ahead.add_permits(1);
    assert!(server.process.exited().await.success());
    let id = waiting.await.unwrap().id();

    server.restart().await;
    assert_eq!(server.run(&id).await["status"], "success");
    assert_eq!(hook.received().len(), 1);
}

async fn a_stopping_server_leaves_a_workers_task_with_it(database: &Database) {
    let mut server = Server::start_with(database, &[("WEIR_WORKER_GRACE", "10m")]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&server], [desk.component("Work")]);
    server.publish(JOB).await;
    let waiting =
        tokio::spawn(server.request("POST", "/runs?wait=1h").body(json!({"pipeline": "job"})).send());
    let call = desk.next().await;

    assert!(server.terminate().await.success());
    let unfinished = waiting.await.unwrap().expect(202);
    server.restart().await;
    call.pass();
    server.until_status(unfinished["id"].as_str().unwrap(), "success").await;
    assert!(desk.is_clear());
}

#[tokio::test]
async fn sqlite_serves_one_server_at_a_time() {
    let database = Database::sqlite();
    let mut first = Server::start(&database).await;
    first.publish(GATE).await;
    let id = first.begin("gate", json!({})).await;

    let mut second = Server::spawn(&database, &[]);
    assert!(!second.process.exited().await.success());
    assert!(second.process.log().contains("in use by another weir server"));
    assert_eq!(first.run(&id).await["status"], "blocked");

    first.kill();
    second.restart().await;
    second.post(&format!("/runs/{id}/resume"), json!({})).await.ok();
    second.until_status(&id, "success").await;
}
