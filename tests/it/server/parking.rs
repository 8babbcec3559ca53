//! Runs that wait outside memory, and what wakes them.

use std::time::Duration;

use serde_json::json;
use sqlx::{Connection, PgConnection};
use weir::{client::worker::Worker, model::Time};

use super::{GATE, JOB};
use crate::support::{
    database::{Database, on_both_stores},
    rest::time,
    server::Server,
    until,
    worker::{Crew, Desk, echo},
};

on_both_stores!(a_parked_run_wakes_for_what_it_waits_for, a_full_server_makes_room_by_parking);

async fn a_parked_run_wakes_for_what_it_waits_for(database: &Database) {
    let mut server = Server::start(database).await;
    for definition in [
        GATE,
        JOB,
        "{name: nap, pipeline: [{task: nap, name: Wait, params: {WaitingTime: 7s}}]}",
        "{name: deadline, timeout: 7s, pipeline: [{task: wait, name: Pause}]}",
        "{name: instant, pipeline: [{task: only, name: Set}]}",
    ] {
        server.publish(definition).await;
    }
    // Far enough off that a run is parked until then.
    let start_at = Time::now() + Duration::from_secs(7);
    let later = server.post("/runs", json!({"pipeline": "instant", "start_at": start_at})).await.id();
    let distant = json!({"pipeline": "instant", "start_at": "2999-01-01T00:00:00Z"});
    let distant = server.post("/runs", distant).await.id();
    let begin = async |pipeline| server.begin(pipeline, json!({})).await;
    let (gate, job, nap, deadline) =
        (begin("gate").await, begin("job").await, begin("nap").await, begin("deadline").await);
    for id in [&gate, &job, &distant] {
        until("a run to be parked", async || database.is_parked(id).await).await;
    }

    server.restart().await;
    assert_eq!(server.post(&format!("/runs/{gate}/resume"), json!({})).await.ok()["status"], "success");
    let _worker = Crew::serving(&[&server], [echo("Work")]);
    server.until_status(&job, "success").await;
    assert!(time(&server.until_status(&later, "success").await["tasks"]["only"]["started_at"]) >= start_at);
    let nap = server.until_status(&nap, "success").await;
    assert!(time(&nap["finished_at"]).since(time(&nap["created_at"])) >= Duration::from_secs(7));
    assert_eq!(server.until_status(&deadline, "failure").await["error"]["code"], "run_timeout");
    assert_eq!(server.run(&distant).await["status"], "queued");
    assert!(database.is_parked(&distant).await);
}

async fn a_full_server_makes_room_by_parking(database: &Database) {
    let server = Server::start_with(database, &[("WEIR_LIMITS_MEMORY_BYTES", "100000")]).await;
    server.publish(GATE).await;
    let start = json!({"pipeline": "gate", "input": {"load": "x".repeat(100_000)}});
    let first = server.post("/runs", start.clone()).await.id();
    // A caller that waits for history keeps the run in memory, once the server has begun to serve it.
    let history = server.request("GET", &format!("/runs/{first}/history"));
    let watcher = history.header("Accept", "text/event-stream").stream().await;
    until("a start to be refused", async || {
        let reply = server.post("/runs?wait=1s", json!({"pipeline": "gate"})).await;
        reply.status == 429 && reply.headers.contains_key("retry-after")
    })
    .await;

    server.post("/runs", start.clone()).await.expect(201);

    drop(watcher);
    until("there to be room", async || server.post("/runs?wait=1s", start.clone()).await.status == 201).await;
    assert_eq!(server.post(&format!("/runs/{first}/cancel"), json!({})).await.ok()["status"], "cancelled");
}

#[tokio::test]
async fn a_run_that_waits_for_a_slot_does_not_keep_old_batches() {
    let database = Database::postgres().await;
    let server = Server::start(&database).await;
    let unattended = Desk::default();
    let _worker = Crew::start(Worker::new([server.url()]).slots(1).serve(unattended.component("Work")));
    until("the worker", async || server.list("/workers").await.len() == 1).await;
    server.publish(JOB).await;
    for _ in 0..3 {
        server.begin("job", json!({"n": 1})).await;
    }
    let sql = tokio::sync::Mutex::new(PgConnection::connect(database.url()).await.unwrap());
    until("the notes to be trimmed", async || {
        let notes = sqlx::query_scalar::<_, i64>("SELECT count(facts) FROM weir_batches");
        notes.fetch_one(&mut *sql.lock().await).await.unwrap() == 0
    })
    .await;
}
