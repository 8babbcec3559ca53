//! Any node answers any request.

use std::time::Duration;

use futures_util::{TryStreamExt, future::join_all};
use serde_json::json;
use weir::model::RunId;

use super::nodes;
use crate::support::{
    database::Database,
    patiently,
    rest::column,
    worker::{Crew, Desk, Journal, peak},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_live_run_is_watched_and_steered_through_another_node() {
    let database = Database::postgres().await;
    let [owner, other] = nodes(&database, &[]).await;
    let desk = Desk::default();
    let _worker = Crew::serving(&[&owner], [desk.component("Work")]);
    // A task in flight keeps the run with its owner.
    let busy = "
name: busy
pipeline:
  - {task: work, name: Work}
  - {task: approve, name: Pause}
  - {task: pay, name: Pause, params: {Event: paid}}";
    other.publish(busy).await;
    let id = owner.begin("busy", json!({})).await;
    let call = desk.next().await;
    let watched = other.client().watch(id.parse::<RunId>().unwrap(), 0).await.unwrap();
    let act = async |action: &str, body| other.post(&format!("/runs/{id}/{action}"), body).await;

    let resumed = act("resume", json!({"data": {"n": u64::MAX}})).await.ok();
    assert_eq!(resumed["tasks"]["approve"]["output"], json!({"n": u64::MAX}));
    act("resume", json!({})).await.refused(409, "not_blocked");
    assert_eq!(act("events", json!({"event": "lost"})).await.expect(409)["allowed"], json!(["paid"]));
    assert_eq!(
        act("events?wait=50ms", json!({"event": "paid"})).await.expect(202)["tasks"]["pay"]["status"],
        "success"
    );
    let waiting = tokio::spawn(other.request("GET", &format!("/runs/{id}?wait=1h")).send());
    assert_eq!(act("cancel", json!({})).await.ok()["status"], "cancelled");
    call.stopped().await;
    assert_eq!(waiting.await.unwrap().expect(200)["status"], "cancelled");

    let watched: Vec<_> = patiently("the stream to end", watched.try_collect()).await.unwrap();
    assert_eq!(json!(watched), json!(owner.list(&format!("/runs/{id}/history")).await));
    act("retry", json!({})).await.ok();
    desk.next().await.pass();
    owner.until_status(&id, "success").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn what_one_node_has_acknowledged_holds_on_the_next() {
    let database = Database::postgres().await;
    let nodes: [_; 2] = nodes(&database, &[]).await;
    for version in 1..=10 {
        let (publisher, starter) = (&nodes[version % 2], &nodes[(version + 1) % 2]);
        publisher
            .publish(&format!("{{name: p, pipeline: [{{task: a, name: Set, params: {{v: {version}}}}}]}}"))
            .await;
        let run = starter.post("/runs", json!({"pipeline": "p"})).await.ok();
        assert_eq!((&run["version"], &run["data"]["v"]), (&json!(version), &json!(version)));
    }
    nodes[0].delete("/pipelines/p").await.expect(204);
    nodes[1].post("/runs", json!({"pipeline": "p"})).await.refused(404, "not_found");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_contended_key_starts_one_run() {
    let database = Database::postgres().await;
    let nodes: [_; 3] = nodes(&database, &[]).await;
    nodes[0].publish("{name: gate, pipeline: [{task: wait, name: Pause}]}").await;
    let race = async |path: &str, key: Option<&str>, body: &serde_json::Value| {
        let send = nodes.iter().cycle().take(6).map(|node| {
            let request = node.request("POST", path).body(body);
            key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key)).send()
        });
        let mut replies = join_all(send).await;
        replies.sort_by_key(|reply| reply.status);
        (replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), replies)
    };
    for round in 0..10 {
        let key = format!("k{round}");
        let (statuses, replies) = race("/runs", Some(&key), &json!({"pipeline": "gate"})).await;
        assert_eq!(statuses, [200, 200, 200, 200, 200, 201]);
        assert!(replies.iter().all(|reply| reply.body["id"] == replies[0].body["id"]));
        let resume = format!("/runs/{}/resume", replies[0].body["id"].as_str().unwrap());
        assert_eq!(race(&resume, Some(&key), &json!({})).await.0, [200; 6]);

        let (statuses, replies) = race("/runs", None, &json!({"pipeline": "gate", "key": key})).await;
        assert_eq!(statuses, [201, 409, 409, 409, 409, 409]);
        assert!(replies[1..].iter().all(|reply| reply.body["run"] == replies[0].body["id"]));
        let resume = format!("/pipelines/gate/keys/{key}/resume");
        assert_eq!(race(&resume, None, &json!({})).await.0, [200, 409, 409, 409, 409, 409]);
    }
    assert_eq!(column(&nodes[1].list("/runs").await, "status"), json!(vec!["success"; 20]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_contended_lock_lets_one_run_through_at_a_time_in_order() {
    const RUNS: usize = 24;
    let database = Database::postgres().await;
    let nodes: [_; 3] = nodes(&database, &[]).await;
    let journal = Journal::default();
    let work = || journal.component("Work", Duration::from_millis(15));
    let _workers = nodes.each_ref().map(|node| Crew::serving(&[node], [work()]));
    nodes[0].publish("{name: till, lock: '${ 1 }', pipeline: [{task: work, name: Work}]}").await;

    let mut in_turn = Vec::new();
    for node in nodes.iter().cycle().take(RUNS) {
        in_turn.push(node.begin("till", json!({})).await);
    }
    join_all(nodes.iter().cycle().take(RUNS).map(|node| node.begin("till", json!({})))).await;
    nodes[0].until_ended("status=success", 2 * RUNS).await;
    let visits = journal.visits();
    assert_eq!((visits.len(), peak(&visits)), (2 * RUNS, 1));
    assert_eq!(visits[..RUNS].iter().map(|visit| visit.task.run_id.to_string()).collect::<Vec<_>>(), in_turn);
}
