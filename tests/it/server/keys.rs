//! Business keys and idempotency keys.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::GATE;
use crate::support::{
    database::{Database, on_both_stores},
    rest::Reply,
    server::Server,
};

on_both_stores!(
    a_start_is_made_once_for_as_long_as_its_run_lasts,
    a_repeated_event_is_taken_once,
    one_unfinished_run_has_a_business_key,
    a_retry_that_ends_at_once_needs_its_key_too,
);

async fn post_once(server: &Server, path: &str, body: Value) -> Reply {
    server.request("POST", path).header("Idempotency-Key", "once").body(body).send().await
}

async fn a_start_is_made_once_for_as_long_as_its_run_lasts(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish(GATE).await;
    let start = json!({"pipeline": "gate", "input": {"a": 1, "b": 2}});
    let replies = join_all((0..10).map(|_| post_once(&server, "/runs", start.clone()))).await;
    let id = replies[0].body["id"].as_str().unwrap();
    assert!(replies.iter().all(|reply| reply.body["id"] == id), "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);

    server.post(&format!("/runs/{id}/resume"), json!({})).await.ok();
    server.restart().await;
    let reordered = json!({"input": {"b": 2, "a": 1}, "pipeline": "gate"});
    let repeat = post_once(&server, "/runs", reordered).await.expect(200);
    assert_eq!((&repeat["id"], &repeat["status"]), (&json!(id), &json!("success")));
    post_once(&server, "/runs", json!({"pipeline": "gate"})).await.refused(409, "idempotency_conflict");

    server.delete(&format!("/runs/{id}")).await.expect(204);
    let second = post_once(&server, "/runs", start.clone()).await.expect(201);
    assert_ne!(second["id"], id);

    let second = format!("/runs/{}", second["id"].as_str().unwrap());
    server.post(&format!("{second}/cancel?wait=60s"), json!({})).await.ok();
    server.delete(&format!("{second}?force=yes")).await.refused(422, "invalid_request");
    server.delete(&format!("{second}?force=true")).await.expect(204);
    post_once(&server, "/runs", start).await.expect(201);
}

async fn a_repeated_event_is_taken_once(database: &Database) {
    let mut server = Server::start(database).await;
    let instalments = "
name: instalments
pipeline:
  - {task: first, name: Pause, params: {Event: paid}}
  - {task: second, name: Pause, depends: first, params: {Event: paid}}";
    server.publish(instalments).await;
    let path = format!("/runs/{}/events", server.begin("instalments", json!({})).await);
    let paid = |cents: u32| json!({"event": "paid", "data": {"cents": cents}});
    post_once(&server, &path, paid(5)).await.ok();

    server.restart().await;
    assert_eq!(post_once(&server, &path, paid(5)).await.ok()["waiting"][0]["task"], "second");
    post_once(&server, &path, paid(6)).await.refused(409, "idempotency_conflict");
    assert_eq!(server.post(&path, paid(7)).await.ok()["status"], "success");
    post_once(&server, &path, paid(5)).await.expect(200);
    server.post(&path, paid(8)).await.refused(409, "run_ended");
}

async fn one_unfinished_run_has_a_business_key(database: &Database) {
    let mut server = Server::start(database).await;
    server.publish(GATE).await;
    let (start, by_key) =
        (json!({"pipeline": "gate", "key": "A/17 ü"}), "/pipelines/gate/keys/A%2F17%20%C3%BC");
    server.get(by_key).await.refused(404, "not_found");
    let first = server.post("/runs", start.clone()).await.id();

    server.restart().await;
    assert!(server.post("/runs", start.clone()).await.refused(409, "key_in_use").contains(&first));
    assert_eq!(server.post(&format!("{by_key}/cancel"), json!({})).await.id(), first);
    let second = server.post("/runs", start).await.id();
    let retry = async || server.post(&format!("/runs/{first}/retry"), json!({})).await;
    assert!(retry().await.refused(409, "key_in_use").contains(&second));
    assert_eq!(server.run(&first).await["status"], "cancelled");

    server.post(&format!("{by_key}/resume"), json!({})).await.ok();
    assert_eq!(server.get(by_key).await.id(), second);
    assert_eq!(retry().await.ok()["status"], "blocked");
    assert_eq!(server.get(by_key).await.id(), first);
}

async fn a_retry_that_ends_at_once_needs_its_key_too(database: &Database) {
    let server = Server::start(database).await;
    server.publish("{name: p, pipeline: [{task: wait, name: Pause, when: waits}]}").await;
    // Lists keep a key that starts with a zero byte apart from the keys of series.
    let start =
        async |input| server.post("/runs", json!({"pipeline": "p", "key": "\0k", "input": input})).await.id();
    let (failed, _blocked) = (start(json!({})).await, start(json!({"waits": true})).await);
    let retry = server.post(&format!("/runs/{failed}/retry"), json!({"data": {"waits": false}})).await;
    retry.refused(409, "key_in_use");
    assert_eq!(server.list("/runs?key=%00k").await.len(), 2);
}
